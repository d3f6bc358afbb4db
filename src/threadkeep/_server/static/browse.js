// Whose data is shown, and the lists of users, spaces and sessions. The server filters and pages the long ones.

import { download, get, newestOnly } from "./api.js";
import { $, action, badge, debounced, element, fill, note, roving } from "./dom.js";
import { erase } from "./erase.js";
import { on } from "./events.js";
import { day, messageCount, number, t, zone } from "./language.js";
import { found, go, leaveFor, link, mayChange, refresh, view } from "./view.js";

const PAGE = 100;

const placeOf = new WeakMap();

export const title = (info) => (typeof info.metadata.title === "string" && info.metadata.title) || info.id;

function anchor(name, place, ...children) {
  const made = element(name, { title: place.session ?? place.user ?? "" }, children);
  placeOf.set(made, place);
  return made;
}

function list(route, { scope, row, pinned, isCurrent, current }) {
  const section = $(`#${route}`);
  const [filter, rows] = [$("input", section), $(".rows", section)];
  const [settle, nextSignal] = [roving(rows, "a"), newestOnly()];
  const links = () => [...rows.querySelectorAll("a")];
  let loaded = 0;

  /** What is open is listed even if it lies beyond the pages that are loaded. */
  function highlight() {
    $(".beyond", rows)?.remove();
    if (loaded && !filter.value && current() && !links().some((each) => isCurrent(placeOf.get(each)))) {
      rows.prepend(row(current()));
      rows.firstChild.classList.add("beyond");
    }
    for (const each of links()) {
      each.href = link(placeOf.get(each));
      each.ariaCurrent = view.open && isCurrent(placeOf.get(each)) ? "true" : null;
    }
    settle($("[aria-current]", rows));
  }

  function scrollToCurrent() {
    const chosen = $("[aria-current]", rows);
    if (!chosen) return;
    const [inner, outer] = [chosen.getBoundingClientRect(), rows.getBoundingClientRect()];
    rows.scrollTop += Math.min(inner.top - outer.top, 0) + Math.max(inner.bottom - outer.bottom, 0);
  }

  async function load(offset = 0) {
    const [query, signal] = [scope(), nextSignal()];
    const page = query && (await get(route, { ...query, contains: filter.value, offset, limit: PAGE }, signal));
    const [added, focused] = [page?.[route].map(row) ?? [], links().find((each) => each === document.activeElement)];
    const earlier = offset ? links() : pinned();
    loaded = offset + added.length;
    const more = loaded < page?.total && action(t("showMore"), () => load(loaded), "quiet.pager");
    fill(rows, earlier, added, more, page && !earlier.length && !added.length && note(t("none")));
    $(".count", section).textContent = page ? number(page.total) : "";
    highlight();
    if (!offset) scrollToCurrent();
    (offset ? added[0] : links().find((each) => each.href === focused?.href))?.focus();
  }

  filter.addEventListener("input", debounced(load));
  on("address", highlight);
  on("place", scrollToCurrent);
  return { load: () => load(), filter, rows };
}

const users = list("users", {
  scope: () => ({}),
  row: (user) => anchor("a", { user }, element("bdi", {}, user)),
  pinned: () => (found.setup?.grant ? [] : [anchor("a.dim", { user: null }, t("anonymous"))]),
  isCurrent: ({ user }) => user === view.user,
  current: () => view.user,
});

const sessions = list("sessions", {
  scope: () => (view.open ? { user: view.user } : null),
  row: (info) =>
    anchor(
      "a",
      { user: info.user, session: info.id },
      element("span.meta", {}, element("bdi.name", {}, title(info)), info.space && spaceMark(info.space)),
      element("small", {}, `${day(info.updated_at)} · ${messageCount(info.messages)}`),
    ),
  pinned: () => [],
  isCurrent: ({ session }) => session === view.session,
  current: () => view.session && found.session,
});

export const spaceMark = (space) => badge("space", space, t("space"));

function describe() {
  const { open, user, space } = view;
  const isNarrowed = Boolean(found.setup?.grant?.space);
  $("#zone").textContent = t("datesIn", { zone: zone() });
  $("#sign-out").hidden = !found.setup?.has_token;
  document.body.classList.toggle("closed", !open);
  fill($("#whose"), open && [element("bdi", {}, user ?? t("anonymous")), space && spaceMark(space)]);

  const spaces = [...new Set([...found.spaces, space])].filter(Boolean);
  $("#spaces").hidden = !open || !spaces.length;
  const options = spaces.map((name) => new Option(name, name));
  fill($("#space"), !isNarrowed && new Option(t("noSpace"), ""), options).value = space ?? "";
  $("#space-actions").hidden = !space;
  $("#erase-space").hidden = !open || !mayChange(space);

  $("#user-actions").hidden = !open || user === null || isNarrowed;
  $("#erase-user").hidden = !open || !mayChange(null);
}

on("user", () => {
  sessions.filter.value = "";
  fill(sessions.rows);
});
on("space place moment fresh language", describe);
on("fresh language", users.load);
on("user moment fresh language", sessions.load);

// A click on what is already open changes no address. It shows what has arrived since.
$("nav").addEventListener("click", (event) => {
  if (event.target.closest(".rows a")?.hash === location.hash) refresh();
});
$("#space").onchange = ({ target }) => go(link({ user: view.user, space: target.value }));
$("#export-space").onclick = () => download({ user: view.user, space: view.space });
$("#export-user").onclick = () => download({ user: view.user });
$("#erase-space").onclick = () => {
  const { user, space } = view;
  erase({ question: "askSpace", subject: space, scopes: [{ space }], next: () => leaveFor(link({ user })) });
};
$("#erase-user").onclick = () => {
  const next = () => {
    users.filter.value = "";
    return leaveFor("#erased");
  };
  erase({ question: "askUser", subject: view.user, scopes: [{}], next });
};
