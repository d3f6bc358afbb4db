// Starts the page, and runs the tabs, the theme, the language, the banner and signing out.

import { cancelled, forgetToken, root } from "./api.js";
import "./browse.js";
import { $, element, fill, roving } from "./dom.js";
import { emit, on } from "./events.js";
import "./known.js";
import { switchLanguage, t, translatePage } from "./language.js";
import "./notice.js";
import "./preview.js";
import "./search.js";
import "./spending.js";
import { dismiss, fail } from "./status.js";
import "./transcript.js";
import { amend, follow, refresh, view } from "./view.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const settleTabs = roving($("[role=tablist]"), "[role=tab]", ["ArrowLeft", "ArrowRight"]);
function showTab() {
  const chosen = tabs.find((tab) => tab.id === `${view.tab}-tab`) ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    $(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
  settleTabs(chosen);
}
for (const tab of tabs) tab.onclick = tab.onfocus = () => amend({ tab: tab.getAttribute("aria-controls") });
on("tab", showTab);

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
  if (!cancelled(event.reason)) fail(event.reason);
  if (cancelled(event.reason) || event.reason.name === "Error") event.preventDefault(); // Any other is a bug.
});
$("#dismiss").onclick = dismiss;
$("#refresh").onclick = () => {
  dismiss();
  refresh();
};

$("#sign-out").onclick = async () => {
  await forgetToken();
  const again = element("a.button.primary", { href: root }, t("signIn"));
  const words = [element("h2", {}, t("signedOut")), element("p", {}, t("signedOutHint")), again];
  document.body = fill(document.createElement("body"), element("div", { id: "notice" }, words));
  window.onhashchange = () => location.reload();
};

window.onhashchange = () => {
  dismiss();
  follow("place");
};
translatePage();
showTab();
follow("place", "fresh");
