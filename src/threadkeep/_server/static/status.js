// The banner: word that something is done, or of a failure for as long as it lasts.

import { $, fill } from "./dom.js";

const [failure, done] = [$("#failure"), $("#done")];
let failedRoute;
let timer;

export function fail(error) {
  failedRoute = error.route;
  done.textContent = "";
  $("span", failure).textContent = error.message;
  failure.hidden = false;
}

/** A refusal ends when its route answers. Any answer ends a lost connection or a missing token. */
export function answered(route) {
  if (failedRoute === undefined || failedRoute === route) dismiss();
}

export const dismiss = () => (failure.hidden = true);

export function announce(text, button) {
  dismiss();
  fill(done, text, button);
  clearTimeout(timer);
  timer = setTimeout(() => (done.textContent = ""), button ? 12_000 : 6000);
}
