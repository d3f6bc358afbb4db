// What is known about the user, with its sources: facts, standing wishes and statements.

import { heading } from "./account.js";
import { get, newestOnly, post } from "./api.js";
import { spaceMark } from "./browse.js";
import { $, action, disclosure, element, fill, note, onSubmit, submitOnEnter } from "./dom.js";
import { erase } from "./erase.js";
import { on } from "./events.js";
import { day, number, t } from "./language.js";
import { score } from "./score.js";
import { folded, start } from "./text.js";
import { showSource } from "./transcript.js";
import { mayChange, refresh, view } from "./view.js";

const PAGE = 50;
const LIKELY = 0.5;
const LONGEST_FACT = 10_000;

const [form, list] = [$("#fact-form"), $("#known-list")];
const nextSignal = newestOnly();
let histories = []; // Of the facts that are listed.
let toFocus = null; // A selector, for after the next load.

async function load() {
  const [{ user, space }, signal] = [view, nextSignal()];
  form.hidden = user === null || !mayChange(space);
  if (user === null) return fill(list, view.open && note(t("anonymousFacts")));
  $("label", form).textContent = t(space ? "newFactInSpace" : "newFact", { user, space });
  const read = (offset) => get("profile", { user, space, offset, limit: PAGE }, signal);
  const { facts, wishes, statements, total } = await read(0);
  histories = facts;
  const isLearned = ([{ fact }]) => fact.sources.length > 0;
  const section = (words, cards, count = cards.length) =>
    count && element("section", { id: words }, heading(words, count), element("p.hint", {}, t(`${words}Hint`)), cards);
  fill(
    list,
    section("remembered", facts.filter((history) => !isLearned(history)).map(factCard)),
    section("learned", facts.filter(isLearned).map(factCard)),
    section("wishes", wishes.map(statementCard)),
    section("statements", statementPages(statements, total, read), total),
    !facts.length && !wishes.length && !total && note(t("nothingKnown")),
  );
  if (toFocus) $(toFocus)?.focus();
  toFocus = null;
}

/** The cards of one page, and a button that the next page takes the place of. */
function statementPages(statements, total, read, offset = 0) {
  const next = offset + statements.length;
  const showMore = async () => {
    const page = await read(next);
    const added = statementPages(page.statements, page.total, read, next);
    more.replaceWith(...added);
    added[0]?.querySelector("button")?.focus();
  };
  const more = action(t("showMore"), showMore, "quiet.pager");
  return [...statements.map(statementCard), ...(next < total ? [more] : [])];
}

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
function version({ fact, evidence }, erased, card) {
  const askToErase = () =>
    erase({
      question: erased.length > 1 ? "askFactAndHistory" : "askFact",
      subject: erased.map((each) => each.fact.text).join("\n"),
      warning: "eraseFactWarning",
      scopes: erased.toReversed().map((each) => ({ fact: each.fact.id })),
      next: () => refreshAndFocus("#fact-text"),
    });
  const editButton = !fact.superseded_at && action(t("edit"), () => editFact(fact, card));
  return [
    element(
      "div.meta",
      {},
      fact.key && element("bdi.mark.facts", {}, fact.key),
      fact.speaker && element("bdi.mark.system", {}, fact.speaker),
      fact.space && spaceMark(fact.space),
      element("span.source", {}, period(fact)),
      fact.superseded_at && element("span.mark.superseded", {}, t("superseded")),
      mayChange(fact.space) && [editButton, action(t("erase"), askToErase, "link.danger")],
    ),
    folded(fact.superseded_at ? "p.text.dim" : "p.text", fact.text),
    evidence.map((words) => element("blockquote", {}, element("q", {}, start(words.text)), source(words))),
  ];
}

function period({ at, superseded_at: superseded, expires_at: expires }) {
  if (superseded) return `${day(at)} – ${day(superseded)}`;
  return expires ? `${day(at)} · ${t("until", { day: day(expires) })}` : day(at);
}

const source = (words) =>
  action(`${day(words.at)} · ${words.session}`, () => showSource(words, words.text), "link.origin");

function statementCard(statement) {
  const { id, session, space, kind, text } = statement;
  const scopes = [{ session, message: id }];
  const askToErase = () => erase({ question: "askMessage", subject: text, warning: "eraseStatementWarning", scopes });
  const correct = () => edit(card, statement, "correctHint", (wording) => correctStatement(statement, wording));
  const card = element(
    "div.card.statement",
    {},
    element(
      "div.meta",
      {},
      element("span.mark.recall", {}, t(`kind_${kind}`)),
      statement.score < LIKELY && element("span.mark.left", {}, t("unsure", { score: score(statement) })),
      statement.speaker && element("bdi.mark.system", {}, statement.speaker),
      space && spaceMark(space),
      element("span.source", {}, source(statement)),
      mayChange(space) && [action(t("correct"), correct), action(t("erase"), askToErase, "link.danger")],
    ),
    folded("p.text", text),
  );
  return card;
}

const correctStatement = (statement, wording) => remember({ ...wording, corrects: statement.id });

function editFact(fact, card) {
  const [{ user }, isLearned] = [view, fact.sources.length > 0];
  const hint = isLearned ? "editLearnedHint" : fact.key && "editKeyedHint";
  edit(card, fact, hint, async (wording) => {
    // A key supersedes by itself. A learned fact is forgotten, or its messages would bring the old wording back.
    const saved = await remember({ ...wording, key: fact.key, replaces: fact.key || isLearned ? null : fact.id });
    if (isLearned) await post("forget", { user, fact: fact.id });
    return saved;
  });
}

/** Turns `card` into a form. `save` is given the new text with its owner, and gives the fact that it made. */
function edit(card, { text, speaker, space }, hint, save) {
  // A remembered fact has no speaker, so its text has to say whose it is.
  const [{ user }, wording, shown] = [view, speaker ? `${speaker}: ${text}` : text, [...card.children]];
  const field = element("textarea", { value: wording, required: true, maxLength: LONGEST_FACT });
  field.ariaLabel = t("factText");
  const close = () => $("button", fill(card, shown)).focus();
  const buttons = [
    element("button", { type: "button", onclick: close }, t("cancel")),
    element("button.primary", {}, t("save")),
  ];
  const editor = element(
    "form",
    {},
    field,
    hint && element("p.hint", {}, t(hint)),
    element("div.actions", {}, buttons),
  );
  editor.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && close());
  onSubmit(editor, async () => {
    if (field.value === wording) return close();
    const saved = await save({ user, space, text: field.value });
    await refreshAndFocus(`#fact-${saved.id} button`);
  });
  fill(card, editor);
  submitOnEnter(field).focus();
}

const remember = (fact) => post("facts", fact);

function refreshAndFocus(selector) {
  toFocus = selector;
  return refresh();
}

submitOnEnter($("#fact-text"));
onSubmit(form, async () => {
  await remember({
    user: view.user,
    space: view.space,
    text: $("#fact-text").value,
    key: $("#fact-key").value || null,
  });
  form.reset();
  await refresh();
});
on("space", () => {
  form.reset();
  fill(list);
});
on("space moment fresh language", load);
