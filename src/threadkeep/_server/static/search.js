// Search in a user's messages, or in one session.

import { newestOnly, now, post } from "./api.js";
import { $, fill, note, onSubmit } from "./dom.js";
import { t } from "./language.js";
import { hitCard } from "./message.js";
import { on, state } from "./state.js";

const LIMIT = 30;

const [query, here, results] = [$("#query"), $("#search-here"), $("#hits")];
const nextSignal = newestOnly();

async function search() {
  const signal = nextSignal();
  const session = here.checked || state.user === null ? state.session : null;
  if (!query.value.trim()) return fill(results);
  if (state.user === null && !session) return fill(results, note(t("chooseSession")));
  const request = { query: query.value, user: state.user, session, limit: LIMIT, now: now() };
  const { hits } = await post("search", request, signal);
  fill(results, hits.length ? hits.map(hitCard) : note(t("noMatch")));
}

onSubmit($("#search-form"), search);
here.onchange = search;
on("user", () => {
  fill(results);
  here.checked = here.disabled = state.user === null; // An anonymous session stands alone.
});
on("session erased language", search);
