// A score, and the signals behind it.

import { action, disclosure, element, fill } from "./dom.js";
import { signalName, t } from "./language.js";

const REASONS = 4;

export const score = (hit) => (hit.score < 0.005 ? "<0.01" : hit.score.toFixed(2));

/** The signals that raised a hit's score the most, and if `expandable` a button that shows them all. */
export function reasons(hit, expandable = false) {
  const all = Object.entries(hit.reasons).filter(([name]) => name !== "base");
  const chip = ([name, share]) => {
    const signed = `${share < 0 ? "−" : "+"}${Math.abs(share).toFixed(1)}`;
    return element("span", { title: name }, signalName(name), element("b", {}, signed));
  };
  const chips = all.sort((a, b) => b[1] - a[1]).map(chip);
  const onclick = () => fill(row, chips).closest("article").focus();
  const more = expandable && chips.length > REASONS && action(t("allReasons"), onclick);
  const row = element("span.reasons", {}, chips.slice(0, REASONS), more);
  return row;
}

export const scoreLegend = (id) => disclosure(id, t("readScores"), () => element("p.hint", {}, t("scoresHint")));
