// Erasing, which always asks first.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { t } from "./language.js";
import { emit, state } from "./state.js";

/** Asks `question` about `subject`, then erases `scope` within the user who was open when it asked. */
export async function erase(question, subject, scope) {
  const body = state.user === null ? scope : { user: state.user, ...scope };
  const dialog = $("#confirm");
  $("h2", dialog).textContent = t(question);
  $("blockquote", dialog).textContent = subject.slice(0, 300);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  $("blockquote", dialog).textContent = "";
  if (dialog.returnValue !== "erase") return;
  await post("forget", body);
  emit("erased", body);
}
