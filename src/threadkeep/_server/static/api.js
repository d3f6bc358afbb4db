// Calls to the server. Addresses start from the page's own, so it also works under a path prefix.

import { element } from "./dom.js";
import { t } from "./language.js";
import { answered } from "./status.js";

// Without any password that the page's address has, which `fetch` would refuse.
export const root = new URL(".", location.origin + location.pathname).href;

function address(route, query = {}) {
  return `${root}api/${route}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
}

export const get = (route, query, signal) => call(address(route, query), { signal });

export const getSetup = (signal) => call(`${root}inspector.json`, { signal });

export const post = (route, body, signal) =>
  call(`${root}api/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });

/** Gives signals of which each cancels the one before, so that a slow answer never replaces a newer one. */
export function newestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const cancelled = (error) => error.name === "AbortError";

/** An id of 64 bits in a tool's input would otherwise be rounded. */
export function parse(text) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, read) => (isRounded(value) && read ? JSON.rawJSON(read.source) : value));
}

/** Fetched and not linked to, since a link that fails says nothing. */
export async function download(query) {
  const response = await respond(address("export", query));
  const name = /filename\*=UTF-8''(.+)/.exec(response.headers.get("Content-Disposition"))?.[1];
  if (!name) throw new Error(t("unreachable"));
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A browser has no call to forget a password, but drops the one that it has when another is refused. */
export function forgetToken() {
  const request = new XMLHttpRequest();
  request.open("GET", `${root}inspector.json`, true, "signed-out", "signed-out");
  request.send();
  return new Promise((resolve, reject) => {
    request.onloadend = () => (request.status === 401 ? resolve() : reject(new Error(t("stillSignedIn"))));
  });
}

async function call(url, options) {
  const response = await respond(url, options);
  if (!isJson(response)) throw new Error(t("unreachable"));
  return parse(await response.text());
}

const isJson = (response) => response.headers.get("Content-Type")?.includes("json");

/** A refusal is thrown with the fields of the server's error, its `status`, and the `route` that refused. */
async function respond(url, options = {}) {
  const route = `${options.method ?? "GET"} ${new URL(url).pathname}`;
  const response = await fetch(url, options).catch((error) => {
    throw cancelled(error) ? error : new Error(t("unreachable"));
  });
  const { ok, status } = response;
  if (status === 401) throw new Error(t("needsToken"));
  if (!ok) {
    const { error } = isJson(response) ? await response.json() : {};
    const message = t("refused", { reason: error?.message ?? `HTTP ${status}` });
    throw Object.assign(new Error(), error, { message, route, status });
  }
  answered(route);
  return response;
}
