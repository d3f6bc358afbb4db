// The transcript: a sliding stretch of one session, with each message marked by its fate in the preview.

import { address, get, newestOnly } from "./api.js";
import { title } from "./browse.js";
import { $, element, fill, note, roving } from "./dom.js";
import { erase } from "./erase.js";
import { messageCount, minute, number, t } from "./language.js";
import { body, reasons, score, textOf } from "./message.js";
import { on, state } from "./state.js";

const PAGE = 60;
const MOST = 4 * PAGE;

const [scroller, list, earlier, later] = ["#transcript", "#entries", "#earlier", "#later"].map((id) => $(id));
const [settle, nextSignal] = [roving(list, "article"), newestOnly()];
const entryOf = new WeakMap();
let shown = null; // The session on view. After a jump it may differ from the one that the prompt is for.
let signal;
let busy = false;

const read = (session, range) =>
  get("messages", { user: state.user, session, limit: PAGE, superseded: true, ...range }, signal);

function row(entry, session) {
  const { id, at, message } = entry;
  const onclick = () => erase("askMessage", textOf(message) || `#${id}`, { session, message: id });
  const article = element(
    "article",
    { id: `entry-${id}` },
    element(
      "header.meta",
      {},
      element("bdi.speaker", {}, message.name ? `${message.role} · ${message.name}` : message.role),
      element("span.source", {}, `${minute(at)} · #${id}`),
      element("button.link.danger", { onclick }, t("erase")),
      element("span.marks"),
    ),
    body(message),
    element("footer"),
  );
  entryOf.set(article, entry);
  return article;
}

function mark() {
  const { context } = state;
  const [sent, clipped] = [new Set(context?.window), new Set(context?.clipped)];
  const hits = new Map(context?.recalled.map((hit) => [hit.id, hit]));
  const summarisedThrough = shown === state.session ? (context?.summarized_through ?? 0) : 0;
  const fates = ({ id, superseded }) => {
    if (superseded) return ["superseded"];
    if (!context) return [];
    if (clipped.has(id)) return ["clipped"];
    if (sent.has(id)) return ["sent"];
    const found = [hits.has(id) && "recalled", id <= summarisedThrough && "summarised"].filter(Boolean);
    return found.length ? found : ["left"];
  };
  for (const article of list.querySelectorAll("article")) {
    const entry = entryOf.get(article);
    const [found, hit] = [fates(entry), hits.get(entry.id)];
    const label = (fate) => (fate === "recalled" ? `${t(fate)} ${score(hit)}` : t(fate));
    article.dataset.fate = found[0] ?? "";
    fill($(".marks", article), found.map((fate) => element(`span.mark.${fate}`, {}, label(fate))));
    fill($("footer", article), hit && reasons(hit, true));
  }
  settle($("article[tabindex='0']", list));
}

/** Shows the start of `session`, its end, or the stretch around the entry whose id is `place`. */
async function show(session, place = "end") {
  signal = nextSignal();
  const nothing = { entries: [], more: false };
  const [before, after, listed] = await Promise.all([
    session && place !== "start" ? read(session, place === "end" ? {} : { before: place }) : nothing,
    session && place !== "end" ? read(session, { after: place === "start" ? 0 : place - 1 }) : nothing,
    session && get("sessions", { user: state.user, session }, signal),
  ]);
  shown = session;
  const rows = [...before.entries, ...after.entries].map((entry) => row(entry, session));
  fill(list, rows.length ? rows : note(t("empty")));
  [earlier.hidden, later.hidden] = [!before.more, !after.more];
  describe(listed?.sessions[0]);
  mark();
  const target = { start: rows[0], end: rows.at(-1) }[place] ?? rows[before.entries.length] ?? rows.at(-1);
  settle(target);
  if (place === "end") scroller.scrollTop = scroller.scrollHeight;
  else if (target) scroller.scrollTop = target.offsetTop - scroller.clientHeight / 3;
  return target;
}

function describe(info) {
  $("#session-head").hidden = !info;
  $("#elsewhere").hidden = shown === state.session;
  $("#elsewhere span").textContent = t("elsewhere", { session: state.session });
  if (!info) return;
  $("#session-name").textContent = title(info);
  $("#session-size").textContent = `${messageCount(info.messages)} · ${t("tokens", { count: number(info.tokens) })}`;
  $("#export-session").href = address("export", { user: info.user, session: info.id });
  $("#erase-session").onclick = () => erase("askSession", title(info), { session: info.id });
}

/** Adds a page at one end and drops from the other. */
async function extend(pager) {
  if (busy || pager.hidden) return;
  const up = pager === earlier;
  const edge = up ? list.firstElementChild : list.lastElementChild;
  const { id } = entryOf.get(edge);
  busy = true;
  const page = await read(shown, up ? { before: id } : { after: id }).finally(() => (busy = false));
  if (!edge.isConnected) return;
  if (document.activeElement === pager) edge.focus({ preventScroll: true });
  keepingPlace(edge, () => {
    list[up ? "prepend" : "append"](...page.entries.map((entry) => row(entry, shown)));
    pager.hidden = !page.more;
    while (list.children.length > MOST) {
      (up ? list.lastElementChild : list.firstElementChild).remove();
      (up ? later : earlier).hidden = false;
    }
    mark();
  });
  settle(edge);
}

function keepingPlace(anchor, change) {
  const { top } = anchor.getBoundingClientRect();
  change();
  scroller.scrollTop += anchor.getBoundingClientRect().top - top;
}

const onScreen = () =>
  [...list.children].find((each) => each.offsetTop >= scroller.scrollTop + scroller.clientHeight / 3);

const nearEnd = new IntersectionObserver(
  (changes) => changes.forEach((change) => change.isIntersecting && extend(change.target)),
  { root: scroller, rootMargin: "400px" },
);
for (const pager of [earlier, later]) {
  pager.onclick = () => extend(pager);
  nearEnd.observe(pager);
}
$("#oldest").onclick = () => show(shown, "start");
$("#newest").onclick = () => show(shown);
$("#elsewhere button").onclick = async () => (await show(state.session))?.focus();

on("session", () => {
  // At once: a click on what is left of another user's transcript would act within the new user.
  fill(list);
  earlier.hidden = later.hidden = $("#session-head").hidden = true;
  show(state.session);
});
on("context", () => {
  const anchor = onScreen();
  anchor ? keepingPlace(anchor, mark) : mark();
});
on("language", () => show(shown, entryOf.get(onScreen())?.id));
on("jump", async (hit) => (await show(hit.session, hit.id))?.focus());
on("erased", async ({ session, message }) => {
  if (message) (await show(session, message))?.focus();
  else if (session && session !== state.session) show(state.session);
});
