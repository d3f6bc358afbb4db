// The one record of what the page shows. It lives in the address, so it can be linked to and Back works.

import { cancelled, get, getSetup, newestOnly } from "./api.js";
import { emit, on } from "./events.js";
import { showDatesIn, t } from "./language.js";
import { announce } from "./status.js";

/** What is typed or chosen in the forms, under the ids of their fields. None of it follows to another user. */
export const PROMPT_FIELDS = "question budget system recall alone now timezone provider format more".split(" ");
export const SEARCH_FIELDS = ["query", "within"];
const FIELDS = [...PROMPT_FIELDS, ...SEARCH_FIELDS];

const CLOSED = {
  open: false, // Whether anyone's data is shown.
  user: null, // Null is anonymous.
  space: null, // That of the prompt's session. What is known is seen from it too.
  session: null, // The one in the transcript.
  prompt: null, // The session that the prompt is built for. It stays put when a jump leads to another.
  message: null, // The chosen entry. With 0 the transcript is at its start, and with null at its end.
  reply: null, // The entry of the prompt's session whose record is shown in place of a preview.
  tab: null,
  notice: null, // The words that stand in place of a transcript.
  ...Object.fromEntries(FIELDS.map((name) => [name, null])),
};
const LARGEST_PAGE = 1000;

/** Only this module changes it. */
export const view = { ...CLOSED };
/** What the store said of the view when it was last followed. */
export const found = { setup: null, spaces: [], session: null };

const nextSignal = newestOnly();
const untold = new Set(); // The events of a `follow` that a later one cut short are still due.
let followed = null;

export const addressed = () => new URLSearchParams(location.hash.slice(1));

const hashOf = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null))}`;

/** The address of `place`, with the view's tab and forms. What it leaves out is chosen on arrival. */
export function link(place) {
  const { user, space, session, prompt, message, reply } = place;
  const names = user === view.user || "open" in place ? ["tab", ...FIELDS] : ["tab"];
  const kept = Object.fromEntries(names.map((name) => [name, (name in place ? place : view)[name]]));
  const owner = user === null ? { anonymous: "" } : { user };
  return hashOf({ ...owner, space, session, prompt: prompt === session ? null : prompt, message, reply, ...kept });
}

// With no session to tell by, an empty `space` says that none was chosen.
const linkTo = (place) => link({ ...place, space: place.space ?? (place.session ? null : "") });

export function go(address, ...events) {
  if (address !== location.hash) history.pushState(null, "", address);
  return follow("place", ...events);
}

/** Shows a message in its own session, marked for the same prompt unless it is a shared user's. */
export async function jump({ id, session, user = view.user }) {
  const { grant } = found.setup;
  // A scoped token may recall from sessions that it cannot read.
  const isBeyond = grant && (user !== grant.user || !(await get("sessions", { user, session })).total);
  if (isBeyond) return announce(t("beyondToken"));
  return go(link(user === view.user ? { ...view, session, message: id } : { user, session, message: id }));
}

/** Changes what needs nothing from the store, such as the chosen message or a form's field. */
export function amend(changes, ...events) {
  const wasFollowed = followed === location.hash;
  history.replaceState(null, "", hashOf({ ...Object.fromEntries(addressed()), ...changes }));
  if (wasFollowed) followed = location.hash;
  settle({ ...view, ...changes }, events);
}

/** Keeps the fields with these ids in step with the address. Gives a function that puts their values into it. */
export function bind(names) {
  const [fields, shown] = [names.map((name) => document.getElementById(name)), {}];
  const valueOf = (field) => (field.type === "checkbox" ? field.checked && "1" : field.value) || null;
  on("address", (changes) => {
    // One that has not changed is left alone, since someone may be typing in it.
    for (const field of fields.filter(({ id }) => view[id] !== shown[id] || changes.includes("user"))) {
      const value = (shown[field.id] = view[field.id]) ?? "";
      if (field.options && ![...field.options].some((each) => each.value === value)) field.add(new Option(value));
      field[field.type === "checkbox" ? "checked" : "value"] = value;
    }
  });
  return (...events) => {
    for (const field of fields) if (!field.validity.patternMismatch) shown[field.id] = valueOf(field);
    amend(shown, ...events);
  };
}

/** Leaves an address whose data is gone, with no way back to it. */
export function leaveFor(address) {
  history.replaceState(null, "", address);
  return follow("place", "fresh");
}

export const refresh = () => follow("fresh");

export async function follow(...events) {
  const asked = addressed();
  for (const name of events) untold.add(name);
  try {
    const [place, said] = await resolve(asked, nextSignal());
    for (const name of [...FIELDS, "tab"]) place[name] = addressed().get(name) || null; // They may be newer than `asked`.
    if (place.open && place.notice !== "noSession") history.replaceState(null, "", linkTo(place));
    followed = location.hash;
    Object.assign(found, said);
    settle(place, [...untold]);
    untold.clear();
  } catch (error) {
    // What is on the page must not pass for what another address names.
    if (!cancelled(error) && location.hash !== followed) settle({ ...CLOSED, notice: "notOpened" }, []);
    throw error;
  }
}

function settle(place, events) {
  const differs = (...fields) => fields.some((field) => place[field] !== view[field]);
  const changes = {
    user: differs("open", "user"),
    space: differs("open", "user", "space"),
    session: differs("open", "user", "session"),
    moment: differs("now", "timezone"),
    asked: differs("reply", ...PROMPT_FIELDS),
    sought: differs(...SEARCH_FIELDS),
    tab: differs("tab"),
    place: differs("open", "user", "session", "prompt", "notice"),
  };
  Object.assign(view, place);
  if (changes.moment) showDatesIn(view.timezone);
  emit("address", ...events, ...Object.keys(changes).filter((name) => changes[name]));
}

/** In place of what the address leaves out: the first user, and their latest session. Nothing else stands in. */
async function resolve(asked, signal) {
  const named = (field) => asked.get(field) || null;
  const setup = await getSetup(signal);
  const entry = (field) => (/^\d{1,15}$/.test(asked.get(field)) ? Number(asked.get(field)) : null);
  const closed = (notice) => [
    { ...CLOSED, notice },
    { setup, spaces: [], session: null },
  ];
  if (asked.has("erased")) return closed("erasedUser");

  const isChosen = named("user") || named("session") || asked.has("anonymous");
  const first = async () => (await get("users", { limit: 1 }, signal)).users[0] ?? null;
  const user = named("user") ?? setup.grant?.user ?? (isChosen ? null : await first());
  const sessions = async (query) => (await get("sessions", { user, ...query }, signal)).sessions;
  const [[latest], { spaces }] = await Promise.all([
    sessions({ limit: 1 }),
    user === null ? { spaces: [] } : get("spaces", { user }, signal),
  ]);
  if (!latest && user === null && !isChosen) return closed("emptyStore");
  if (!latest && user !== null && !spaces.length && !setup.grant) {
    const { facts } = await get("facts", { user, superseded: true, limit: 1 }, signal);
    if (!facts.length) return closed("noUser");
  }

  let space = named("space") ?? setup.grant?.space ?? null;
  let session = latest;
  if (named("session")) [session] = await sessions({ session: named("session") });
  else if (asked.has("space") && latest?.space !== space) {
    session = (await sessions({ space, limit: LARGEST_PAGE })).find((each) => each.space === space);
  }
  const prompt = (session && named("prompt") && (await sessions({ session: named("prompt") }))[0]) || session;
  if (prompt) ({ space } = prompt);
  const place = { ...CLOSED, open: true, user, space, session: session?.id ?? null, prompt: prompt?.id ?? null };
  if (!session) place.notice = named("session") ? "noSession" : "noSessions";
  else Object.assign(place, { message: entry("message"), reply: entry("reply") });
  return [place, { setup, spaces, session }];
}

/** Whether the caller's token may change what is in `space`. */
export function mayChange(space) {
  const { grant } = found.setup;
  return !grant || (!grant.read_only && (grant.space === null || grant.space === space));
}
