// The fate of a transcript's messages in the prompt, and the server's reason for the chosen one.

import { newestOnly, post } from "./api.js";
import { $, action, badge, element, fill } from "./dom.js";
import { number, t, verdict } from "./language.js";
import { prompt } from "./prompt.js";
import { reasons, score } from "./score.js";
import { amend, view } from "./view.js";

const nextSignal = newestOnly();

/** Gives a function that marks an entry's article. */
export function marker() {
  const { context, request, reply } = prompt;
  const [sent, clipped, stubbed] = ["window", "clipped", "stubbed"].map((field) => new Set(context?.[field]));
  const hits = new Map(context?.recalled.map((hit) => [hit.id, hit]));
  const summarisedThrough = view.session === view.prompt ? (context?.summarized_through ?? 0) : 0;

  function fates({ id, superseded }) {
    if (id === reply) return ["thisReply"];
    if (superseded && !sent.has(id) && !hits.has(id)) return ["superseded"];
    if (!context || (reply && id > reply)) return [];
    const inWindow = stubbed.has(id) ? "stubbed" : clipped.has(id) ? "clipped" : sent.has(id) && "sent";
    const found = [inWindow, hits.has(id) && "recalled", !inWindow && id <= summarisedThrough && "summarised"];
    return found.some(Boolean) ? found.filter(Boolean) : ["left"];
  }

  return (article, entry) => {
    const [found, hit] = [fates(entry), hits.get(entry.id)];
    const label = (fate) => (fate === "recalled" ? `${t(fate)} ${score(hit)}` : t(fate));
    const marks = [...(entry.pinned ? ["pinned"] : []), ...found];
    const choose = () => {
      article.focus({ preventScroll: true });
      amend({ message: entry.id }, "prompt");
    };
    article.dataset.fate = found[0] ?? "";
    article.ariaCurrent = entry.id === view.message ? "true" : null;
    fill(
      $(".marks", article),
      request && !hit && found[0] !== "sent" && action(t("askWhy"), choose),
      marks.map((fate) => badge(fate, label(fate))),
    );
    fill($(".explanation", article));
    fill($("footer", article), hit && reasons(hit, true));
  };
}

/** Says on the chosen message, if it is on the page, what decided its fate. */
export async function explainChosen() {
  const [article, signal] = [$(`#entry-${view.message}`), nextSignal()];
  if (!article || !prompt.request || ["sent", "recalled"].includes(article.dataset.fate)) return;
  const found = await post("explain", { ...prompt.request, message: view.message }, signal);
  const values = found.rank && { rank: number(found.rank), candidates: number(found.candidates), score: score(found) };
  const byRecall = [verdict(found.verdict), values && [t("ranked", values), reasons(found, true)]];
  const causes = found.cut ? [verdict(found.cut), element("span.hint", {}, byRecall)] : byRecall;
  fill($(".explanation", article), element("p.verdict", {}, causes));
}
