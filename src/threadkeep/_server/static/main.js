// Starts the page: follows its address, and runs the tabs, the theme and the language.

import { cancelled, get, newestOnly } from "./api.js";
import "./browse.js";
import { $, roving } from "./dom.js";
import "./facts.js";
import { switchLanguage, translatePage } from "./language.js";
import "./preview.js";
import "./search.js";
import { emit, link, on, state } from "./state.js";
import "./transcript.js";

const nextSignal = newestOnly();
let started = false;

/** Opens what the address names. In place of what it leaves out: the first user, and their latest session. */
async function follow() {
  const [asked, signal] = [new URLSearchParams(location.hash.slice(1)), nextSignal()];
  let [user, session] = [asked.get("user") || null, asked.get("session") || null];
  if (!user && !session && !asked.has("anonymous")) user = (await get("users", { limit: 1 }, signal)).users[0] ?? null;
  session ??= (await get("sessions", { user, limit: 1 }, signal)).sessions[0]?.id ?? null;
  history.replaceState(null, "", link(user, session));
  const otherUser = !started || user !== state.user;
  started = true;
  Object.assign(state, { user, session });
  if (otherUser) emit("user");
  emit("session");
}

on("erased", ({ user = null, session, message, fact }) => {
  if (message || fact || (session && session !== state.session)) return;
  history.replaceState(null, "", session ? link(user) : "#");
  follow();
});

const tabs = [...document.querySelectorAll("[role=tab]")];
const settleTabs = roving($("[role=tablist]"), "[role=tab]", ["ArrowLeft", "ArrowRight"]);
function select(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    $(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
  settleTabs(chosen);
}
for (const tab of tabs) tab.onclick = tab.onfocus = () => select(tab);

addEventListener("keydown", (event) => {
  const shortcut = { "/": ["#search-tab", "#query"], "?": ["#prompt-tab", "#question"] }[event.key];
  if (!shortcut || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, dialog")) return;
  event.preventDefault();
  for (const selector of shortcut) $(selector).focus();
});

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("threadkeep.theme") ?? "";
$("#theme").onclick = () => {
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("threadkeep.theme", (dataset.theme = dark ? "light" : "dark"));
};
$("#language").onclick = () => {
  switchLanguage();
  emit("language");
};

// Every failed call ends here, unless its pane has a better place to show it.
addEventListener("unhandledrejection", (event) => {
  if (cancelled(event.reason)) return event.preventDefault();
  $("#failure span").textContent = event.reason.message;
  $("#failure").hidden = false;
});
$("#failure button").onclick = () => ($("#failure").hidden = true);

addEventListener("hashchange", follow);
// A click on what is already open changes no address. It reloads, which shows what has arrived since.
$("nav").addEventListener("click", ({ target }) => target.closest(".rows a")?.hash === location.hash && follow());
translatePage();
select(tabs[0]);
follow();
