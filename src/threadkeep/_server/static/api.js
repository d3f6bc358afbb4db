// Calls to the REST routes. Addresses are relative, so the page also works under a path prefix.

import { t } from "./language.js";

export function address(route, query = {}) {
  return `api/${route}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
}

export const get = (route, query, signal) => call(address(route, query), { signal });

export const post = (route, body, signal) =>
  call(`api/${route}`, {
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

async function call(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw cancelled(error) ? error : new Error(t("unreachable"));
  });
  if (response.status === 401) throw new Error(t("signedOut"));
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Error(`HTTP ${response.status}`);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

/** The present in the browser's time zone, which decides what "yesterday" means. */
export function now() {
  const east = -new Date().getTimezoneOffset();
  const clock = new Date(Date.now() + east * 60_000).toISOString().slice(0, 19);
  const offset = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  return `${clock}${east < 0 ? "-" : "+"}${offset}`;
}
