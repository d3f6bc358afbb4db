// The page's language, and numbers and dates in it.

import { SIGNALS, VERDICTS, WHY } from "./explanations.js";
import { WORDS } from "./words.js";

let chinese = (localStorage.getItem("threadkeep.language") ?? navigator.language).startsWith("zh");
let timeZone;
let formats;

export const t = (key, values = {}) => WORDS[key][+chinese].replace(/\{(\w+)\}/g, (_, name) => values[name]);
export const signalName = (name) => SIGNALS[name]?.[+chinese] ?? name.replaceAll("_", " ");
export const verdict = (name) => VERDICTS[name][+chinese];
export const why = (text) => (chinese ? text.replace(/\s*([^.]+\.)/g, (all, sentence) => WHY[sentence] ?? all) : text);
export const number = (value) => formats.number.format(value);
export const day = (time) => formats.day.format(new Date(time));
export const minute = (time) => formats.minute.format(new Date(time));
export const zone = () => formats.day.resolvedOptions().timeZone;
export const messageCount = (count) => t(count === 1 ? "oneMessage" : "messages", { count: number(count) });

export function switchLanguage() {
  chinese = !chinese;
  localStorage.setItem("threadkeep.language", chinese ? "zh" : "en");
  translatePage();
}

/** Dates are in the browser's zone if `zone` is null, or is one that the browser does not know. */
export function showDatesIn(zone) {
  try {
    ({ timeZone } = new Intl.DateTimeFormat("en", { timeZone: zone ?? undefined }).resolvedOptions());
  } catch {
    timeZone = undefined;
  }
  makeFormats();
}

export function translatePage() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  makeFormats();
  for (const [name, property] of Object.entries({ text: "textContent", hint: "placeholder", label: "ariaLabel" })) {
    for (const node of document.querySelectorAll(`[data-${name}]`)) node[property] = t(node.dataset[name]);
  }
}

function makeFormats() {
  const locale = document.documentElement.lang;
  formats = {
    number: new Intl.NumberFormat(locale),
    day: new Intl.DateTimeFormat(locale, { timeZone, dateStyle: "medium" }),
    minute: new Intl.DateTimeFormat(locale, { timeZone, dateStyle: "medium", timeStyle: "short", hourCycle: "h23" }),
  };
}
