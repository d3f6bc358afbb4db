// What stands in place of a transcript: why there is none, and how to fill an empty store.

import { root } from "./api.js";
import { $, action, element, fill } from "./dom.js";
import { on } from "./events.js";
import { t } from "./language.js";
import { copyable } from "./text.js";
import { addressed, found, refresh, view } from "./view.js";

const quoted = (word) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Each way leads to this server's own store. */
function advice({ store, has_token: hasToken, has_upstream: hasUpstream }) {
  const message = { user: "me", session: "first", messages: [{ role: "user", content: t("sampleMessage") }] };
  const header = hasToken ? ' -H "X-Threadkeep-Token: $THREADKEEP_TOKEN"' : "";
  const importing = `threadkeep import FILE --user me --store ${quoted(store ?? "URL")}`;
  const step = (words, command) => [element("p", {}, t(words)), command && copyable(command)];
  return [
    step("adviceRest", `curl ${quoted(`${root}api/messages`)}${header} --json ${quoted(JSON.stringify(message))}`),
    store !== ":memory:" && step(store ? "adviceImport" : "adviceImportUrl", importing),
    hasUpstream ? step("adviceProxy", `${root}users/me/v1`) : step("adviceUpstream"),
  ];
}

on("place fresh language", () => {
  const { notice } = view;
  const asked = Object.fromEntries(addressed());
  $("#notice").hidden = !notice;
  fill(
    $("#notice"),
    notice && element("h2", {}, t(notice, asked)),
    notice === "emptyStore" && [advice(found.setup), action(t("checkAgain"), refresh, "primary")],
  );
});
