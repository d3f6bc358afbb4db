// Asking for a prompt: a preview from the form, which changes nothing in the store, or a past reply's record.

import { awaitAccount, showAccount } from "./account.js";
import { cancelled, get, newestOnly, parse, post } from "./api.js";
import { $, debounced, element, fill, note, onSubmit, submitOnEnter } from "./dom.js";
import { on } from "./events.js";
import { number, t } from "./language.js";
import { prompt, setPrompt } from "./prompt.js";
import { PROMPT_FIELDS, amend, bind, found, view } from "./view.js";

const [form, budget, slider, more] = ["#preview-form", "#budget", "#budget-slider", "#more"].map((id) => $(id));
const [nextSignal, keep] = [newestOnly(), bind(PROMPT_FIELDS)];
const numberIn = (field) => (field.value === "" ? null : field.valueAsNumber);
const warning = (text) => element("p.warning", {}, text);
// A record leaves out what is empty.
const EMPTY = { tokens: 0, parts: {}, window: [], clipped: [], stubbed: [], pinned: [], degraded: [] };

async function load() {
  const [{ reply }, signal] = [view, nextSignal()];
  [form.hidden, $("#past").hidden] = [Boolean(reply), !reply];
  $("#past h2").textContent = t("replySaw", { reply });
  if (!view.prompt) return withdraw(note(t("chooseSession")));
  try {
    setPrompt(await (reply ? recorded(reply, signal) : preview(signal)));
    showAccount();
  } catch (error) {
    if (cancelled(error)) return;
    if (reply && error.status === 404) return withdraw(element("p.card", {}, t("noRecord")));
    withdraw(warning(error.needed ? t("budgetTooSmall", { needed: number(error.needed) }) : error.message));
  }
}

async function recorded(reply, signal) {
  const { record, ...named } = await get("turn", { user: view.user, session: view.prompt, message: reply }, signal);
  return { reply, context: { ...EMPTY, ...record, ...named } };
}

async function preview(signal) {
  const others = otherFields();
  more.setCustomValidity(others ? "" : t("badFields"));
  const invalid = $(":invalid", form);
  if (invalid) throw new Error(t(invalid.dataset.problem));
  const { user, prompt: session, question, system, alone, provider, format, now, timezone } = view;
  const sizes = { budget: numberIn(budget), recall: numberIn($("#recall")) };
  const fields = { question: question?.trim() ? question : null, ...sizes, system, provider, format };
  const place = { user, session, now, timezone, preview: true };
  const request = given({ ...others, ...given({ ...fields, session_only: alone && true }), ...place });
  const context = await post("context", request, signal);
  slider.value = Math.log2(context.budget);
  slider.ariaValueText = number(context.budget);
  return { request, context };
}

const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));

/** Null if they are not a JSON object. */
function otherFields() {
  try {
    const fields = parse(more.value.trim() || "{}");
    return fields?.constructor === Object ? fields : null;
  } catch {
    return null;
  }
}

function withdraw(instead) {
  setPrompt();
  showAccount(instead);
}

/** The present as the browser's clock has it, with its offset. */
function clock() {
  const east = -new Date().getTimezoneOffset();
  const reading = new Date(Date.now() + east * 60_000).toISOString().slice(0, 19);
  const offset = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  return `${reading}${east < 0 ? "-" : "+"}${offset}`;
}

function offer(select, names) {
  const chosen = select.value;
  const options = [...new Set([...names, chosen])].filter(Boolean).map((name) => new Option(name));
  fill(select, new Option(t("serversChoice"), ""), options).value = chosen;
}

let isTyped = false;
function ask() {
  isTyped = false;
  keep("asked");
}
const askIfTyped = () => isTyped && ask();
const soon = debounced(askIfTyped, 250);

slider.addEventListener("input", () => (budget.value = Number((2 ** slider.value).toPrecision(2))));
form.addEventListener("input", (event) => {
  isTyped = true;
  nextSignal();
  awaitAccount();
  if (!event.isComposing) soon();
});
form.addEventListener("compositionend", soon);
form.addEventListener("focusout", askIfTyped); // Before a link is followed, so that it has what was typed.
$("#format").onchange = ask;
$("#my-clock").onclick = () => amend({ now: clock(), timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
$("#to-preview").onclick = () => {
  amend({ reply: null });
  $("#question").focus();
};
onSubmit(form, ask);
submitOnEnter($("#question"));

on("user language", () => {
  budget.placeholder = found.setup?.budget ?? "";
  offer($("#provider"), found.setup?.providers ?? []);
  offer($("#timezone"), ["UTC", ...Intl.supportedValuesOf("timeZone")]);
});
let shownFor;
on("address", () => {
  const wanted = JSON.stringify([view.user, view.prompt, view.reply]);
  if (wanted !== shownFor) withdraw();
  shownFor = wanted;
});
on("fresh grown", () => prompt.request && setPrompt()); // Until the next one, a new message would seem left out.
on("asked fresh", () => awaitAccount());
on("place asked fresh grown language", load);
