// One message, and one hit, as elements. Media is named and never loaded.

import { element, fill } from "./dom.js";
import { day, number, signalName, t } from "./language.js";
import { emit } from "./state.js";

const LONGEST = 1500;
const REASONS = 4;

export const score = (hit) => (hit.score < 0.005 ? "<0.01" : hit.score.toFixed(2));

export function textOf({ content, refusal }) {
  const parts = Array.isArray(content) ? content.map((p) => (p.type === "text" ? p.text : `[${p.type}]`)) : [content];
  return [...parts, refusal].filter((part) => part && typeof part === "string").join("\n");
}

/** A long text shows its start until asked, so that one huge tool result cannot slow the page. */
export function folded(name, text) {
  const block = element(name, { dir: "auto" }, text.slice(0, LONGEST));
  if (text.length > LONGEST) {
    const label = t("showAll", { count: number(text.length) });
    const onclick = () => fill(block, text).closest("article")?.focus({ preventScroll: true });
    block.append("… ", element("button.link", { onclick }, label));
  }
  return block;
}

export function body(message) {
  const text = textOf(message);
  const reasoning = message.reasoning_content ?? message.reasoning;
  const calls = (message.tool_calls ?? []).map((call) =>
    call.type === "custom"
      ? `${call.custom.name}(${call.custom.input})`
      : `${call.function.name}(${call.function.arguments})`,
  );
  return [
    typeof reasoning === "string" &&
      element("details", {}, element("summary", {}, t("reasoning")), folded("p.text.dim", reasoning)),
    text && folded(message.role === "tool" ? "p.text.code" : "p.text", text),
    ...calls.map((call) => folded("p.text.code", call)),
  ].filter(Boolean);
}

/** The signals that raised a hit's score the most, and if `expandable` a button that shows them all. */
export function reasons(hit, expandable = false) {
  const all = Object.entries(hit.reasons).filter(([name]) => name !== "base");
  const chip = ([name, share]) => {
    const signed = `${share < 0 ? "−" : "+"}${Math.abs(share).toFixed(1)}`;
    return element("span", { title: name }, signalName(name), element("b", {}, signed));
  };
  const chips = all.sort((a, b) => b[1] - a[1]).map(chip);
  const onclick = () => fill(row, chips).closest("article").focus();
  const more = expandable && chips.length > REASONS && element("button.link", { onclick }, t("allReasons"));
  const row = element("span.reasons", {}, chips.slice(0, REASONS), more);
  return row;
}

export function hitCard(hit) {
  const meter = element("span.meter");
  meter.style.setProperty("--share", hit.score);
  const source = [hit.session, hit.speaker, day(hit.at), hit.excerpt && t("excerpt")].filter(Boolean).join(" · ");
  return element(
    "button.card.hit",
    { onclick: () => emit("jump", hit) },
    element(
      "span.meta",
      {},
      element("bdi.source", {}, source),
      meter,
      element("b.score", { title: t("score") }, score(hit)),
    ),
    element("span.text", { dir: "auto" }, hit.text.slice(0, LONGEST)),
    reasons(hit),
  );
}
