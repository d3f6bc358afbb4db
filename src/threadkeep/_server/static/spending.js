// The tokens spent and saved on the user's replies.

import { figures, heading } from "./account.js";
import { get, newestOnly } from "./api.js";
import { $, element, fill, note } from "./dom.js";
import { on } from "./events.js";
import { t } from "./language.js";
import { found, view } from "./view.js";

const nextSignal = newestOnly();

on("user tab fresh language", async () => {
  const [panel, signal] = [fill($("#spending")), nextSignal()];
  if (view.tab !== "spending" || !view.open) return;
  if (view.user === null || found.setup.grant?.space) return fill(panel, note(t("noSpending")));
  const spent = await get("spending", { user: view.user }, signal);
  fill(
    panel,
    element("p.hint", {}, t("spendingHint")),
    figures(spent, ["turns", "prompt_tokens", "memory_tokens", "saved_tokens"]),
    heading("byProvider"),
    figures(spent, ["input_tokens", "cached_tokens", "output_tokens"]),
  );
});
