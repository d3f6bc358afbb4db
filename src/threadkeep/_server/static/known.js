// What is known about the user, with its sources and its controls: facts, standing wishes and statements.

import { heading } from "./account.js";
import { get, newestOnly, post } from "./api.js";
import { spaceMark } from "./browse.js";
import { $, action, badge, disclosure, element, fill, note, onSubmit, submitOnEnter } from "./dom.js";
import { erase, eraseMessage } from "./erase.js";
import { on } from "./events.js";
import { day, number, t } from "./language.js";
import { announce } from "./status.js";
import { folded, start } from "./text.js";
import { showSource } from "./transcript.js";
import { found, mayChange, refresh, view } from "./view.js";

const PAGE = 50;
const LONGEST_FACT = 10_000;
const GROUPS = ["remembered", "danger", "wish", "self", "people", "habit", "plan", "work", "learned"];

const [form, list, where] = [$("#fact-form"), $("#known-list"), $("#fact-space")];
const nextSignal = newestOnly();
let pages = 1; // Of statements.
let toFocus = null; // A selector, for after the next load.

const isLearned = (fact) => fact.sources.length > 0;
const groupOf = ([{ fact }]) => (GROUPS.includes(fact.kind) ? fact.kind : isLearned(fact) ? "learned" : "remembered");
const idOf = ({ id, start }) => `statement-${id}-${start}`;

async function load() {
  const [{ user, space }, signal] = [view, nextSignal()];
  describeForm();
  if (user === null) return fill(list, view.open && note(t("anonymousFacts")));
  const read = (_, page) => get("profile", { user, space, offset: page * PAGE, limit: PAGE }, signal);
  const answers = await Promise.all(Array.from({ length: pages }, read));
  const [{ facts, wishes: standing, total, paused }, said] = [answers[0], answers.flatMap((each) => each.statements)];
  const wishes = [...standing, ...said.filter(({ kind, dismissed }) => kind === "wish" && dismissed)];
  const statements = said.filter((each) => !wishes.some((wish) => idOf(wish) === idOf(each)));
  const showMore = () => {
    pages += 1;
    toFocus = `#statements .card:nth-of-type(${statements.length + 1}) button`;
    load();
  };
  const more = said.length < total && action(t("showMore"), showMore, "quiet.pager");
  const count = total - said.length + statements.length;
  const section = (id, cards, hint, size = cards.length) =>
    size && element("section", { id }, heading(id, size), hint && element("p.hint", {}, t(hint)), cards);
  const group = (name) => section(`facts_${name}`, facts.filter((each) => groupOf(each) === name).map(factCard));
  showPause(paused);
  fill(
    list,
    found.spaces.length && element("p.hint", {}, t(space ? "seenFromSpace" : "seenFromNoSpace", { space })),
    GROUPS.map(group),
    section("wishes", wishes.map(statementCard), "wishesHint"),
    section("statements", [statements.map(statementCard), more], "statementsHint", count),
    !facts.length && !wishes.length && !total && note(t("nothingKnown")),
  );
  if (toFocus) $(toFocus)?.focus();
  toFocus = null;
}

function describeForm() {
  const [{ user, space }, chosen] = [view, where.value];
  form.hidden = user === null || !mayChange(space);
  if (form.hidden) return;
  $("label", form).textContent = t("newFact", { user });
  const places = [mayChange(null) && ["everywhere", ""], space && ["onlyInSpace", space]].filter(Boolean);
  fill(where, places.map(([words, value]) => new Option(t(words, { space }), value, false, value === chosen)));
}

function showPause(paused) {
  const { user } = view;
  const toggle = () => post(paused ? "resume" : "pause", { user }).then(() => refreshAndFocus("#pause button"));
  $("#paused").hidden = !paused;
  fill(
    $("#pause"),
    badge(paused ? "clipped" : "facts", t(paused ? "paused" : "memoryOn")),
    mayChange(null) && element("button", { onclick: toggle }, t(paused ? "resume" : "pause")),
    element("p.hint", {}, t("pauseHint")),
  );
}

/** A card's buttons are named by their words, and those that are false are left out. */
function controls(space, buttons) {
  const made = Object.entries(buttons).map(([words, act]) => act && action(t(words), act, `link.${words}`));
  return mayChange(space) && element("span.controls", {}, made);
}

/** Dismiss, or Undo. `what` names a fact, or words in a message. */
function dismissal(what, dismissed, card) {
  const { user } = view;
  const set = async (undo) => {
    await post("dismiss", { user, ...what, undo }).catch(explainConflict);
    await refreshAndFocus(`#${card} .${undo ? "dismiss" : "undo"}`);
    announce(t(undo ? "restored" : "dismissedDone"), !undo && action(t("undo"), () => set(true)));
  };
  return { [dismissed ? "undo" : "dismiss"]: () => set(dismissed) };
}

function explainConflict(error) {
  throw error.status === 409 ? Object.assign(error, { message: t("conflict") }) : error;
}

const marks = (item, dismissed) => [
  item.private && badge("summary", t("private"), t("privateHint")),
  item.by_assistant && badge("tools", t("byAssistant")),
  item.about && badge("system", t("about", item)),
  item.speaker && badge("system", item.speaker),
  item.space && spaceMark(item.space),
  dismissed ? badge("left", t("dismissed")) : item.superseded_at && badge("left", t("superseded")),
];

/** `history` is a fact, and then the wordings that it superseded. */
function factCard(history) {
  const [current, ...older] = history;
  const id = `fact-${current.fact.id}`;
  const earlier = () => older.map((each) => element("div.version", {}, version(each, [each])));
  const label = t("history", { count: number(older.length) });
  const card = element("div.card.fact", { id });
  return fill(card, version(current, history, card), older.length && disclosure(`${id}-history`, label, earlier));
}

/** Erasing it erases all of `erased`, the oldest first, so that a failure leaves no old wording out of sight. */
function version({ fact, evidence, dismissed }, erased, card) {
  const { id, key, space, superseded_at: ended } = fact;
  const askToErase = () =>
    erase({
      question: erased.length > 1 ? "askFactAndHistory" : "askFact",
      subject: erased.map((each) => each.fact.text).join("\n"),
      warning: isLearned(fact) ? "eraseLearnedWarning" : "eraseFactWarning",
      scopes: erased.toReversed().map((each) => ({ fact: each.fact.id })),
      next: () => refreshAndFocus("#fact-text"),
    });
  return [
    folded(ended ? "p.text.dim" : "p.text", fact.text),
    evidence.map((words) => element("blockquote", {}, element("q", {}, start(words.text)), source(words))),
    element(
      "div.meta",
      {},
      key && badge("facts", key),
      marks(fact, dismissed),
      element("span.source", {}, period(fact)),
      controls(space, {
        edit: !ended && (() => edit(card, fact, isLearned(fact), { key, replaces: id })),
        ...(isLearned(fact) && (dismissed || !ended) && dismissal({ fact: id }, dismissed, `fact-${id}`)),
        erase: askToErase,
      }),
    ),
  ];
}

function period({ at, superseded_at: superseded, expires_at: expires }) {
  if (superseded) return `${day(at)} – ${day(superseded)}`;
  return expires ? `${day(at)} · ${t("until", { day: day(expires) })}` : day(at);
}

function source(words) {
  const label = `${day(words.at)} · ${words.session}`;
  const isBeyondToken = found.setup.grant?.space && found.setup.grant.space !== words.space;
  return isBeyondToken ? element("small", {}, label) : action(label, () => showSource(words, words.text), "link.origin");
}

function statementCard(statement) {
  const { id, space, kind, text, dismissed } = statement;
  const card = element("div.card.statement", { id: idOf(statement) });
  return fill(
    card,
    folded(dismissed ? "p.text.dim" : "p.text", text),
    element(
      "div.meta",
      {},
      badge("recall", t(`kind_${kind}`)),
      marks(statement, dismissed),
      element("span.source", {}, source(statement)),
      controls(space, {
        correct: !dismissed && (() => edit(card, statement, true, { corrects: id, quote: text })),
        ...dismissal({ message: id, text }, dismissed, card.id),
        erase: () => eraseMessage(statement, "eraseStatementWarning"),
      }),
    ),
  );
}

/** Turns `card` into a form, which is saved in one call with `fields`. With `wasSaid`, it rests on the user's words. */
function edit(card, { text, speaker, space }, wasSaid, fields) {
  // A remembered fact has no speaker, so its text has to say whose it is.
  const [{ user }, wording, shown] = [view, speaker ? `${speaker}: ${text}` : text, [...card.children]];
  const field = element("textarea", { value: wording, required: true, maxLength: LONGEST_FACT });
  field.ariaLabel = t("factText");
  const close = () => $(".controls button", fill(card, shown)).focus();
  const buttons = [action(t("cancel"), close, "quiet"), element("button.primary", {}, t("save"))];
  const hint = wasSaid && element("p.hint", {}, t("editHint"));
  const editor = element("form", {}, field, hint, element("div.actions", {}, buttons));
  editor.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && close());
  const save = async () => {
    if (field.value === wording) return close();
    const saved = await post("facts", { user, space, text: field.value, ...fields }).catch(explainConflict);
    await refreshAndFocus(`#fact-${saved.id} .edit`);
  };
  fill(card, onSubmit(editor, save, true));
  submitOnEnter(field).focus();
}

function refreshAndFocus(selector) {
  toFocus = selector;
  return refresh();
}

async function remember() {
  const [text, key] = [$("#fact-text").value, $("#fact-key").value || null];
  await post("facts", { user: view.user, space: where.value || null, text, key });
  form.reset();
  await refresh();
}

submitOnEnter($("#fact-text"));
onSubmit(form, remember, true);
on("space", () => {
  form.reset();
  pages = 1;
  $("#paused").hidden = true;
  fill($("#pause"));
  fill(list);
});
on("space moment fresh language", load);
