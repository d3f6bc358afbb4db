// The transcript: a sliding stretch of the view's session.

import { download, get, newestOnly } from "./api.js";
import { title } from "./browse.js";
import { $, action, element, fill, note, roving } from "./dom.js";
import { erase, eraseMessage } from "./erase.js";
import { emit, on } from "./events.js";
import { messageCount, minute, number, t } from "./language.js";
import { explainChosen, marker } from "./marks.js";
import { body, callsOf, labelled, speaker } from "./message.js";
import { announce } from "./status.js";
import { foldSteps, unfolded } from "./steps.js";
import { copyable, json, reveal, start } from "./text.js";
import { amend, found, go, jump, leaveFor, link, mayChange, view } from "./view.js";

const PAGE = 60;
const [MOST_SHOWN, MOST] = [4 * PAGE, 20 * PAGE]; // The second counts folded steps too.
const SHOWN = "article:not([hidden])";
const [START, END] = [0, null]; // As the view's `message` has them.

const [scroller, list, earlier, later] = ["#transcript", "#entries", "#earlier", "#later"].map((id) => $(id));
const [settle, nextSignal] = [roving(list, SHOWN), newestOnly()];
const entryOf = new WeakMap();
const articles = (which = "article") => [...list.querySelectorAll(which)];
let signal;
let sought = null; // The words to mark in the message that a jump leads to.
let busy = false;

async function read(range) {
  const query = { user: view.user, session: view.session, limit: PAGE, superseded: true, readable: true, ...range };
  const { entries, readable, more } = await get("messages", query, signal);
  return { rows: entries.map((entry, n) => row(entry, readable[n])), more };
}

export function showSource(source, phrase) {
  sought = phrase && { id: source.id, phrase };
  return jump(source);
}

async function showRecord(id) {
  const changes = { reply: id, message: id, tab: "prompt" };
  if (view.session === view.prompt) {
    history.pushState(null, "", location.hash);
    amend(changes);
  } else await go(link({ ...view, ...changes, prompt: view.session }));
  $("#past").scrollIntoView({ block: "nearest" });
}

/** `readable` is the server's form of the entry's message, if that differs. */
function row(entry, readable) {
  const [{ id, at, metadata, record }, { session }, message] = [entry, view, readable ?? entry.message];
  const askToErase = () => eraseMessage({ id, session });
  const saw = record ? [t("whatItSaw"), "link.saw"] : [t("recordless"), "link.saw.dim"];
  const stored = element("div");
  const toggleStored = () => fill(stored, !stored.hasChildNodes() && copyable(json(entry)));
  const article = element(
    "article",
    { id: `entry-${id}` },
    element(
      "header.meta",
      {},
      speaker(message),
      element("span.source", {}, `${minute(at)} · #${id}`),
      mayChange(found.session.space) && action(t("erase"), askToErase, "link.danger.tool"),
      action("JSON", toggleStored, "link.tool"),
      message.role === "assistant" && action(saw[0], () => showRecord(id), saw[1]),
      element("span.marks"),
    ),
    element("div.explanation", { role: "status" }),
    message.role === "tool" && element("div.answers"),
    body(message, readable?.markdown),
    Object.keys(metadata).length && labelled("metadata", JSON.stringify(metadata), "span.text.code.dim"),
    stored,
    element("footer"),
  );
  article.dataset.role = message.role;
  entryOf.set(article, { ...entry, message });
  return article;
}

/** Ids may be used again in later turns, so a result answers the nearest call before it. */
function tieResults() {
  const calls = new Map();
  for (const article of articles()) {
    const { message } = entryOf.get(article);
    for (const { id, text } of callsOf(message)) calls.set(id, start(text, 120));
    if (message.role !== "tool") continue;
    const id = message.tool_call_id;
    fill($(".answers", article), labelled("resultOf", calls.get(id) ?? "", "span.text.code.dim", id));
  }
}

function mark() {
  const markOne = marker();
  for (const article of articles()) markOne(article, entryOf.get(article));
  const keepStop = () => settle($(`${SHOWN}[tabindex='0']`, list));
  foldSteps(list, (article) => entryOf.get(article), keepStop);
  keepStop();
  explainChosen();
}

/** Shows the session's start, its end, or the stretch around the entry whose id is `place`, and gives that article. */
async function show(place) {
  signal = nextSignal();
  describe();
  if (!view.session) return null;
  const nothing = { rows: [], more: false };
  const [before, after] = await Promise.all([
    place === START ? nothing : read({ before: place }),
    place === END ? nothing : read({ after: Math.max(place - 1, 0) }),
  ]);
  const rows = [...before.rows, ...after.rows];
  fill(list, rows.length ? rows : note(t("empty")));
  [earlier.hidden, later.hidden] = [!before.more, !after.more];
  tieResults();
  mark();
  const target = after.rows.find((each) => !each.hidden) ?? articles(SHOWN).at(-1);
  settle(target);
  if (place === END) scroller.scrollTop = scroller.scrollHeight;
  else if (target) scroller.scrollTop = target.offsetTop - scroller.clientHeight / 3;
  watchEnds();
  return target;
}

async function arrive() {
  const { message } = view;
  unfolded.add(message);
  const target = await show(message);
  if (!message || !view.session) return;
  if (target?.id !== `entry-${message}`) return announce(t("noMessage"));
  target.focus();
  if (sought?.id === message) reveal(target, sought.phrase)?.scrollIntoView({ block: "center" });
}

/** Reads the same stretch again. */
async function reload() {
  const focused = document.activeElement.closest("article");
  const isAtEnd = later.hidden && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2;
  const anchor = focused ?? (isAtEnd ? null : onScreen());
  const target = await show(entryOf.get(anchor)?.id ?? END);
  if (focused) target?.focus({ preventScroll: true });
}

function describe() {
  const info = view.session && found.session;
  $("#session-head").hidden = scroller.hidden = !info;
  $("#elsewhere").hidden = view.session === view.prompt;
  $("#elsewhere span").textContent = info ? t("elsewhere", { session: view.prompt }) : "";
  $("#session-name").textContent = info ? title(info) : "";
  if (!info) return;
  const size = [messageCount(info.messages), t("tokens", { count: number(info.tokens) })];
  $("#session-size").textContent = [...size, ...(info.space ? [t("inSpace", info)] : [])].join(" · ");
  $("#erase-session").hidden = !mayChange(info.space);
}

/** Adds a page at one end and drops from the other. */
async function extend(pager) {
  if (busy || pager.hidden) return;
  const up = pager === earlier;
  const edge = articles().at(up ? 0 : -1);
  const { id } = entryOf.get(edge);
  busy = true;
  const page = await read(up ? { before: id } : { after: id }).finally(() => (busy = false));
  if (!edge.isConnected) return;
  if (document.activeElement === pager) edge.focus({ preventScroll: true });
  keepingPlace(articles(SHOWN).at(up ? 0 : -1), () => {
    list[up ? "prepend" : "append"](...page.rows);
    pager.hidden = !page.more;
    mark();
    const all = up ? articles() : articles().reverse();
    while (all.length > MOST || articles(SHOWN).length > MOST_SHOWN) {
      all.pop().remove();
      (up ? later : earlier).hidden = false;
    }
    tieResults();
    mark();
  });
  settle(edge.hidden ? null : edge);
  watchEnds();
  if (!up && !page.more) emit("grown");
}

function keepingPlace(anchor, change) {
  const top = anchor?.getBoundingClientRect().top;
  change();
  if (anchor?.checkVisibility()) scroller.scrollTop += anchor.getBoundingClientRect().top - top;
}

const onScreen = () =>
  articles(SHOWN).find((each) => each.offsetTop + each.offsetHeight > scroller.scrollTop + scroller.clientHeight / 3);

const nearEnd = new IntersectionObserver(
  // A full list grows only by a click, since with its steps folded both of its ends may be in sight.
  (changes) => changes.forEach((change) => change.isIntersecting && articles().length < MOST && extend(change.target)),
  { root: scroller, rootMargin: "400px" },
);
/** Afresh, since a page of folded steps leaves a pager where it was. */
function watchEnds() {
  nearEnd.disconnect();
  for (const pager of [earlier, later]) nearEnd.observe(pager);
}
for (const pager of [earlier, later]) pager.onclick = () => extend(pager);
$("#export-session").onclick = () => download({ user: view.user, session: view.session });
$("#oldest").onclick = () => go(link({ ...view, message: START }));
$("#newest").onclick = () => go(link({ ...view, message: END }), "fresh");
$("#back").onclick = () => go(link({ user: view.user, session: view.prompt, reply: view.reply }));
$("#stay").onclick = () => go(link({ user: view.user, session: view.session, message: view.message }));
$("#erase-session").onclick = () => {
  const { user, session, prompt } = view;
  const next = () => leaveFor(link({ user, session: prompt === session ? null : prompt }));
  erase({ question: "askSession", subject: title(found.session), scopes: [{ session }], next });
};

on("session", () => {
  // At once: a click on what is left of another user's transcript would act within the new user.
  fill(list);
  unfolded.clear();
  earlier.hidden = later.hidden = true;
});
on("place moment fresh language", (changes) => (changes.includes("place") ? arrive() : reload()));
on("prompt", () => keepingPlace(onScreen(), mark));
