// The page's language, and numbers and dates in it.

import { SIGNALS, WORDS } from "./words.js";

let chinese = (localStorage.getItem("threadkeep.language") ?? navigator.language).startsWith("zh");
let formats;

export const t = (key, values = {}) => WORDS[key][+chinese].replace(/\{(\w+)\}/g, (_, name) => values[name]);
export const signalName = (name) => SIGNALS[name]?.[+chinese] ?? name.replaceAll("_", " ");
export const number = (value) => formats.number.format(value);
export const day = (time) => formats.day.format(new Date(time));
export const minute = (time) => formats.minute.format(new Date(time));
export const messageCount = (count) => t(count === 1 ? "oneMessage" : "messages", { count: number(count) });

export function switchLanguage() {
  chinese = !chinese;
  localStorage.setItem("threadkeep.language", chinese ? "zh" : "en");
  translatePage();
}

export function translatePage() {
  const locale = (document.documentElement.lang = chinese ? "zh-CN" : "en");
  formats = {
    number: new Intl.NumberFormat(locale),
    day: new Intl.DateTimeFormat(locale, { dateStyle: "medium" }),
    minute: new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" }),
  };
  for (const [name, property] of Object.entries({ text: "textContent", hint: "placeholder", label: "ariaLabel" })) {
    for (const node of document.querySelectorAll(`[data-${name}]`)) node[property] = t(node.dataset[name]);
  }
}
