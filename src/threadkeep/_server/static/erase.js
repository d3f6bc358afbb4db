// Erasing, which always asks first and says when it is done.

import { get, post } from "./api.js";
import { $, fill } from "./dom.js";
import { t } from "./language.js";
import { body } from "./message.js";
import { announce } from "./status.js";
import { unfoldAll } from "./text.js";
import { refresh, view } from "./view.js";

/**
 * Asks `question` about `subject`, then erases each of `scopes` within the user who was open when it asked.
 * `next` then brings the page up to date.
 */
export async function erase({ question, subject, warning = "eraseWarning", scopes, next = refresh }) {
  const [{ user }, dialog] = [view, $("#confirm")];
  $("h2", dialog).textContent = t(question);
  $("#confirm-owner").textContent = user === null ? t("anonymous") : t("ofUser", { user });
  unfoldAll(fill($("blockquote", dialog), subject));
  $("#confirm-warning").textContent = t(warning);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  $("blockquote", dialog).textContent = $("#confirm-owner").textContent = "";
  if (dialog.returnValue !== "erase") return;
  let erased = 0;
  for (const scope of scopes) erased += (await post("forget", user === null ? scope : { user, ...scope })).erased;
  announce(t(erased ? "erased" : "nothingErased"));
  await (user === view.user ? next() : refresh());
}

/** The whole message goes, so all of it is shown first, as it is stored now. */
export async function eraseMessage({ id, session }, warning) {
  const query = { user: view.user, session, before: id + 1, limit: 1, superseded: true };
  const [entry] = (await get("messages", query)).entries;
  if (entry?.id !== id) return refresh().then(() => announce(t("nothingErased")));
  return erase({ question: "askMessage", subject: body(entry.message), warning, scopes: [{ session, message: id }] });
}
