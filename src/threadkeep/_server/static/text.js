// Texts of any length as elements, and copying them.

import { action, element, fill } from "./dom.js";
import { number, t } from "./language.js";
import { announce } from "./status.js";

const LONGEST = 1500;
const MOST_LINES = 20;
const LONGEST_COPYABLE = 50_000; // It scrolls in a box of its own, so its lines are not counted.
const LONGEST_CHARACTER = 64; // An emoji can be many code units.

const characters = new Intl.Segmenter();
const wholeText = new WeakMap();

export const json = (value) => JSON.stringify(value, null, 2);

/** At most `most` code units of `text`, ending between two characters as a reader sees them. */
export function start(text, most = LONGEST) {
  if (text.length <= most) return text;
  return `${text.slice(0, characters.segment(text.slice(0, most + LONGEST_CHARACTER)).containing(most).index)}…`;
}

/** A long text shows its start until asked, so that one huge tool result cannot slow the page or fill it. */
export function folded(name, text, most = lengthShown(text)) {
  const block = element(name, { dir: "auto" }, start(text, most));
  wholeText.set(block, text);
  if (text.length > most) {
    const unfold = () => fill(block, text).closest("article")?.focus({ preventScroll: true });
    block.append(" ", action(t("showAll", { count: number(text.length) }), unfold));
  }
  return block;
}

/** `nodes` are `text` as it is rendered. A long one is cut off by its height until asked. */
export function rendered(nodes, text) {
  const block = element("div.text.markdown", { dir: "auto" }, nodes);
  wholeText.set(block, text);
  if (text.length <= lengthShown(text)) return block;
  const unfold = ({ target }) => {
    block.closest("article")?.focus({ preventScroll: true });
    target.remove();
  };
  return [block, action(t("showAll", { count: number(text.length) }), unfold, "link.unfold")];
}

export function unfoldAll(root) {
  for (const block of root.querySelectorAll(".text")) fill(block, wholeText.get(block));
}

function lengthShown(text) {
  const lines = text.slice(0, LONGEST).split("\n");
  // A fold takes a line itself, so it is made only where it saves several.
  return lines.length > MOST_LINES + 5 ? lines.slice(0, MOST_LINES).join("\n").length : LONGEST;
}

/** Unfolds the first text in `root` that has `phrase`, and gives the mark that it puts around it. */
export function reveal(root, phrase) {
  const block = [...root.querySelectorAll(".text")].find((each) => wholeText.get(each)?.includes(phrase));
  if (!block) return null;
  const [text, mark] = [wholeText.get(block), element("mark", {}, phrase)];
  const at = text.indexOf(phrase);
  if (block.nextElementSibling?.matches(".unfold")) block.nextElementSibling.remove();
  fill(block, text.slice(0, at), mark, text.slice(at + phrase.length));
  return mark;
}

export function copyable(text) {
  const button = action(t("copy"), () => copy(text), "quiet");
  return element("div.copyable", {}, button, folded("pre.text.code", text, LONGEST_COPYABLE));
}

async function copy(text) {
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  else copyOverPlainHttp(text);
  announce(t("copied"));
}

function copyOverPlainHttp(text) {
  const [field, focused] = [element("textarea.unseen", { value: text, readOnly: true }), document.activeElement];
  document.body.append(field);
  field.select();
  document.execCommand("copy");
  field.remove();
  focused.focus();
}
