// How the panes hear of a change.

const listeners = [];

/**
 * "user", "space", "session", "moment" and "tab": that part of the view changed. "address": any part may have.
 * "asked": the prompt's form or the chosen reply changed. "sought": the search did. "place": the reader went somewhere.
 * "fresh": the store may have changed. "grown": the transcript was read to its end.
 * "prompt": there is a new prompt, or another message was chosen. "language": it was switched.
 */
export function emit(...names) {
  for (const [wanted, listener] of listeners) if (names.some((name) => wanted.includes(name))) listener(names);
}

/** `listener` is called once for each `emit` that has any of the names, and is given all that it has. */
export const on = (names, listener) => listeners.push([names.split(" "), listener]);
