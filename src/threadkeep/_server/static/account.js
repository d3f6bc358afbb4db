// What went into a prompt and why: a preview, or the record of a past reply.

import { $, action, badge, disclosure, element, fill, setStale } from "./dom.js";
import { hitCard } from "./hit.js";
import { number, t, why, zone } from "./language.js";
import { body, speaker } from "./message.js";
import { prompt } from "./prompt.js";
import { scoreLegend } from "./score.js";
import { copyable, folded, json } from "./text.js";
import { showSource } from "./transcript.js";
import { amend, view } from "./view.js";

const PARTS = ["system", "tools", "facts", "summary", "window", "recall"];
const MOST_HITS = 200;
const MOST_MESSAGES = 200;
const MOST_IDS = 40;

export const heading = (words, count) => element("h2", {}, t(words), count && element("span.count", {}, number(count)));

/** Each of `names` that `counts` has, as a figure with its label. */
export function figures(counts, names) {
  const figure = (name) => element("div", {}, element("dt", {}, t(name)), element("dd", {}, number(counts[name])));
  return element("dl.figures", {}, names.filter((name) => Number.isFinite(counts[name])).map(figure));
}

export const awaitAccount = (isStale = true) => setStale(isStale, $("#usage"), $("#account"), $("#request"));

/** With no prompt, shows `instead`. */
export function showAccount(instead) {
  const { request, reply, context } = prompt;
  awaitAccount(false);
  fill($("#usage"), context ? usage(context, reply) : instead);
  fill($("#account"), context && account(context, reply));
  $("#exact").hidden = !request;
  showRequest();
}

function showRequest() {
  const { request, context } = prompt;
  const asJson = $("#as-json").ariaPressed === "true";
  $("#format").hidden = !asJson;
  if (!request) return fill($("#request"));
  const asAsked = () => disclosure("as-asked", t("asAsked"), () => copyable(json(request)));
  fill($("#request"), asJson ? [copyable(json(context.request)), asAsked()] : asText(context.messages));
}

/** Word for word, with no Markdown rendered. Of a long prompt, the middle waits for a click. */
function asText(messages, most = MOST_MESSAGES) {
  const card = (message) => {
    const made = element("div.card.said", {}, speaker(message), body(message));
    made.dataset.role = message.role;
    return made;
  };
  if (messages.length <= most) return messages.map(card);
  const more = action(t("showMore"), () => fill($("#request"), asText(messages, 4 * most)), "quiet.pager");
  return [card(messages[0]), more, messages.slice(1 - most).map(card)];
}

for (const chosen of $("#views").children) {
  chosen.onclick = () => {
    for (const each of $("#views").children) each.ariaPressed = each === chosen;
    showRequest();
  };
}

function usage(context, reply) {
  const sizes = PARTS.map((part) => [part, context.parts[part] ?? 0]).filter(([part, size]) => size || part !== "tools");
  if (!reply) sizes.push(["free", context.budget - context.tokens]);
  const segment = ([part, tokens]) => {
    const made = element(`span.${part}`, { title: `${t(part)} ${number(tokens)}` });
    made.style.flexGrow = tokens;
    return made;
  };
  const key = ([part, tokens]) => element(`li.${part}`, {}, t(part), element("b", {}, number(tokens)));
  const warnings = context.degraded.map((problem) => t("degraded", { problem }));
  if (context.clipped.includes(null)) warnings.push(t("questionClipped"));
  if (context.gone) warnings.push(t("gone", { count: number(context.gone) }));
  const counts = { sent: number(context.window.length), left: number(context.left_out), budget: number(context.budget) };
  const byProvider = () => figures(context.usage, ["input_tokens", "cached_tokens", "output_tokens"]);
  return [
    !reply && scope(),
    element(
      "p.total",
      {},
      element("strong", {}, number(context.tokens)),
      element("span", {}, t(reply ? "inThePrompt" : "ofBudget", counts)),
      element("small", {}, t(reply ? "inWindow" : "kept", counts)),
    ),
    element("div.bar", { ariaHidden: "true" }, sizes.filter(([, tokens]) => tokens > 0).map(segment)),
    element("ul.legend", {}, sizes.map(key)),
    warnings.map((warning) => element("p.warning", {}, warning)),
    reply && [heading("byProvider"), context.usage ? byProvider() : element("p.hint", {}, t("noUsage"))],
  ];
}

function scope() {
  const { prompt: session, space, now, timezone } = view;
  const moment = now ? t("atMoment", { now }) : t(prompt.request.question ? "atPresent" : "atLastQuestion");
  const dates = timezone ? t("datesIn", { zone: timezone }) : !now && t("serversZone");
  const parts = [t("forSession", { session }), space && t("inSpace", { space }), moment, dates];
  const useZone = !timezone && !now && action(t("useZone", { zone: zone() }), () => amend({ timezone: zone() }));
  return element("p.dim.scope", {}, parts.filter(Boolean).join(" · "), useZone);
}

function account(context, reply) {
  const hits = context.recalled.toSorted((a, b) => b.score - a.score);
  const need = badge(hits.length ? "recalled" : "left", t(`need_${context.need ?? "unjudged"}`));
  const [cut, through] = [context.clipped.filter((id) => id !== null), context.summarized_through];
  return [
    heading("recall", hits.length),
    element("p", { id: "why" }, need, " ", reply ? context.need && t("judged") : why(context.why)),
    hits.length && scoreLegend("recall-legend"),
    hits.slice(0, MOST_HITS).map((hit) => hitCard(hit)),
    context.facts.length && [heading("facts", context.facts.length), context.facts.map(factCard)],
    through && [heading("summary"), folded("p.card.text", context.summary ?? t("summaryThrough", { through }))],
    reply && entries("window", context.window),
    entries("pinned", context.pinned),
    entries("stubs", context.stubbed),
    context.missing_steps && element("p.dim", {}, t("missingSteps", { count: number(context.missing_steps) })),
    entries("clipped", cut),
  ];
}

function entries(words, ids) {
  const button = (id) => action(`#${id}`, () => showSource({ id, session: view.prompt }));
  const buttons = [ids.length > MOST_IDS && "… ", ids.slice(-MOST_IDS).map(button)];
  return ids.length && [heading(words, ids.length), element("p.ids", { id: `${words}-entries` }, buttons)];
}

function factCard({ text, speaker: name, shared_by: sharer }) {
  return folded("p.card.text", [sharer, name, text].filter(Boolean).join(": "));
}
