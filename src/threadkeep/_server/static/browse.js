// The lists of users and sessions. The server filters and pages them.

import { address, get, newestOnly } from "./api.js";
import { $, debounced, element, fill, note, roving } from "./dom.js";
import { erase } from "./erase.js";
import { day, messageCount, number, t } from "./language.js";
import { link, on, state } from "./state.js";

const PAGE = 100;

export const title = (info) => (typeof info.metadata.title === "string" && info.metadata.title) || info.id;

function list(route, { scope, row, pinned, current }) {
  const section = $(`#${route}`);
  const [filter, rows] = [$("input", section), $(".rows", section)];
  const [settle, signal] = [roving(rows, "a"), newestOnly()];

  function highlight() {
    for (const each of rows.querySelectorAll("a")) each.ariaCurrent = each.hash === current() ? "true" : null;
    settle($("[aria-current]", rows));
  }

  async function load(offset = 0) {
    const page = await get(route, { ...scope(), contains: filter.value, offset, limit: PAGE }, signal());
    const added = page[route].map(row);
    const earlier = offset ? [...rows.querySelectorAll("a")] : pinned();
    const next = offset + added.length;
    const more = next < page.total && element("button.quiet.pager", { onclick: () => load(next) }, t("showMore"));
    fill(rows, earlier, added, more, !earlier.length && !added.length && note(t("none")));
    $(".count", section).textContent = number(page.total);
    if (offset) added[0]?.focus();
    highlight();
  }

  filter.addEventListener("input", debounced(load));
  on("session", highlight);
  return { load: () => load(), filter };
}

const users = list("users", {
  scope: () => ({}),
  row: (user) => element("a", { href: link(user), title: user }, element("bdi", {}, user)),
  pinned: () => [element("a.dim", { href: link(null) }, t("anonymous"))],
  current: () => link(state.user),
});

const sessions = list("sessions", {
  scope: () => ({ user: state.user }),
  row: (info) =>
    element(
      "a",
      { href: link(info.user, info.id), title: info.id },
      element("bdi", {}, title(info)),
      element("small", {}, `${day(info.updated_at)} · ${messageCount(info.messages)}`),
    ),
  pinned: () => [],
  current: () => link(state.user, state.session),
});

on("user erased language", users.load);
on("user", () => {
  sessions.filter.value = "";
  $("#user-actions").hidden = state.user === null;
  $("#export-user").href = address("export", { user: state.user });
});
on("user erased language", sessions.load);
$("#erase-user").onclick = () => erase("askUser", state.user, {});
