// The prompt that is shown, for the panes that show parts of it.

import { emit } from "./events.js";

/**
 * For a preview, `request` was posted to `context`. For a past `reply`, its record has the shape of a context.
 * All are null while there is no prompt.
 */
export const prompt = { request: null, reply: null, context: null };

export function setPrompt({ request = null, reply = null, context = null } = {}) {
  Object.assign(prompt, { request, reply, context });
  emit("prompt");
}
