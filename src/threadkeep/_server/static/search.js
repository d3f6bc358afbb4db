// Search in all of a user's spaces, in what the view's space sees, or in its session.

import { cancelled, newestOnly, post } from "./api.js";
import { $, action, disclosure, element, fill, note, onSubmit, setStale } from "./dom.js";
import { on } from "./events.js";
import { hitCard } from "./hit.js";
import { number, t } from "./language.js";
import { scoreLegend } from "./score.js";
import { SEARCH_FIELDS, bind, found, view } from "./view.js";

const [FIRST, MOST] = [30, 1000];

const results = $("#hits");
const [nextSignal, keep] = [newestOnly(), bind(SEARCH_FIELDS)];
const within = () => (view.user === null ? "session" : view.within); // An anonymous session stands alone.

/** The server searches one space at a time, each with what is in none. */
function scopes() {
  if (within() === "session") return [{ session: view.session }];
  return (within() || !found.spaces.length ? [view.space] : found.spaces).map((space) => ({ space }));
}

async function search(limit = FIRST) {
  const [{ user, query, now, timezone }, signal] = [view, nextSignal()];
  if (!view.open || !query?.trim()) return show();
  if (within() === "session" && !view.session) return show(note(t("chooseSession")));
  setStale(true, results);
  const ask = (scope) => post("search", { query, user, ...scope, now, timezone, limit, snippets: true }, signal);
  const answers = await Promise.all(scopes().map(ask)).catch((error) => {
    if (!cancelled(error)) show();
    throw error;
  });
  const all = answers.flatMap(({ hits, snippets }) => hits.map((hit, n) => [hit.id, { hit, ...snippets[n] }]));
  const best = [...new Map(all).values()].sort((a, b) => b.hit.score - a.hit.score);
  const cards = (wanted) => best.flatMap(({ hit, exact, pieces }) => (exact === wanted ? hitCard(hit, pieces) : []));
  const [exact, related] = [cards(true), cards(false)];
  const mayBeMore = answers.some(({ hits }) => hits.length === limit);
  const more = mayBeMore && limit < MOST && action(t("showMore"), () => search(Math.min(4 * limit, MOST)));
  show(
    best.length && element("p.hint", {}, t(mayBeMore ? "bestHits" : "allHits", { count: number(best.length) }), more),
    best.length && scoreLegend("search-legend"),
    exact.length ? exact : note(t(related.length ? "noExactMatch" : "noMatch")),
    related.length && disclosure("related", t("related", { count: number(related.length) }), () => related),
  );
}

const show = (...content) => setStale(false, fill(results, content));

onSubmit($("#search-form"), () => keep("sought"));
$("#within").onchange = () => keep("sought");
on("user", () => {
  $("#within").hidden = view.user === null;
  show();
});
on("space session sought moment fresh language", (changes) => {
  const isOnlyAJump = changes.every((name) => ["address", "session", "place"].includes(name));
  if (within() === "session" || !isOnlyAJump) search();
});
