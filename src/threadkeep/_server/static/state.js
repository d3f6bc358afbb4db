// What the panes share, and the events by which they tell each other of a change.

export const state = {
  user: null, // Null is anonymous.
  session: null, // The one that the prompt is built for.
  context: null, // The latest preview.
};

const events = new EventTarget();

/**
 * "user" and "session": another one was chosen. "context": a new preview. "jump": show a hit in the transcript.
 * "facts": they were changed. "erased": with what was passed to `forget`. "language": it was switched.
 */
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export function on(names, listener) {
  for (const name of names.split(" ")) events.addEventListener(name, (event) => listener(event.detail));
}

/** The choice lives in the address, so that it can be linked to and the Back button works. */
export function link(user, session) {
  const query = new URLSearchParams(user === null ? { anonymous: "" } : { user });
  if (session) query.set("session", session);
  return `#${query}`;
}
