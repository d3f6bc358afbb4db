// Runs of tool steps in the transcript, each folded behind one line.

import { badge, element, fill } from "./dom.js";
import { number, t } from "./language.js";
import { callsOf } from "./message.js";

const SHORTEST_RUN = 4; // In messages.
const MOST_NAMES = 3;

/** The ids of the entries whose runs are open. */
export const unfolded = new Set();

/** `entryOf` gives an article's entry. `toggled` is called when a run is opened or closed. */
export function foldSteps(list, entryOf, toggled) {
  const runs = [[]];
  for (const article of list.querySelectorAll("article")) {
    const { message } = entryOf(article);
    if (message.role === "tool" || callsOf(message).length) runs.at(-1).push(article);
    else runs.push([]);
  }
  const unused = new Set(list.querySelectorAll(".steps"));
  for (const run of runs) {
    const entries = run.map(entryOf);
    const isOpen = run.length < SHORTEST_RUN || entries.some(({ id }) => unfolded.has(id));
    for (const article of run) article.hidden = !isOpen;
    if (run.length < SHORTEST_RUN) continue;
    const before = run[0].previousElementSibling;
    const line = unused.delete(before) ? before : list.insertBefore(element("button.steps"), run[0]);
    line.ariaExpanded = isOpen;
    line.onclick = () => {
      for (const { id } of entries) unfolded[isOpen ? "delete" : "add"](id);
      foldSteps(list, entryOf, toggled);
      toggled();
    };
    fill(line, summary(run, entries.flatMap(({ message }) => callsOf(message))));
  }
  for (const line of unused) line.remove();
}

function summary(run, calls) {
  const tally = (values) => [...Map.groupBy(values.filter(Boolean), (value) => value)];
  const names = tally(calls.map(({ name }) => name)).map(([name, all]) => `${name} ×${number(all.length)}`);
  return [
    element("b", {}, t("toolSteps", { count: number(calls.length) })),
    element("span.source.code", {}, names.slice(0, MOST_NAMES).join(", "), names.length > MOST_NAMES && " …"),
    tally(run.map(({ dataset }) => dataset.fate)).map(([fate, all]) => badge(fate, `${t(fate)} ${number(all.length)}`)),
  ];
}
