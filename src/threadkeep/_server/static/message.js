// What one message says, as elements. Nothing in it is fetched, run or made a link.

import { element } from "./dom.js";
import { number, t } from "./language.js";
import { folded, rendered, start } from "./text.js";

const RASTER = /^data:image\/(png|jpeg|gif|webp);base64,[\w+/=]+$/;
const TAGS = "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td".split(" ");

const isText = (value) => typeof value === "string" && value !== "";
const partsOf = ({ content }) => (Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }]);

const textOf = (message) =>
  partsOf(message)
    .flatMap((part) => (part.type === "text" ? part.text : []))
    .join("\n");

export function callsOf(message) {
  return (message.tool_calls ?? []).map(({ id, type, custom, function: called }) => ({
    id,
    name: (type === "custom" ? custom : called).name,
    text: type === "custom" ? `${custom.name}(${custom.input})` : `${called.name}(${called.arguments})`,
  }));
}

/** The role's name, in a shape and colour of its own. */
export function speaker({ role, name }) {
  const known = ["user", "assistant", "tool", "system", "developer"].includes(role);
  return element("bdi.speaker", {}, [known ? t(`role_${role}`) : role, name].filter(isText).join(" · "));
}

/** `markdown` is the server's tree of the message's text, and is shown in place of that. */
export function body(message, markdown) {
  const { audio, refusal, tool_results: results } = message;
  const thought = [message.reasoning_content, message.reasoning].find(isText);
  return [
    thought && reasoning(thought),
    isText(results) && labelled("toolResult", results, "span.text.code"),
    markdown && rendered(node(markdown), textOf(message)),
    partsOf(message).map((each) => !(markdown && each.type === "text") && part(each, message.role)),
    isText(refusal) && labelled("refusal", refusal),
    audio && labelled("audio", isText(audio.transcript) ? audio.transcript : describe(audio)),
    callsOf(message).map(({ id, text }) => labelled("toolCall", text, "span.text.code", id)),
  ];
}

export function labelled(label, text, name = "span.text", id = null) {
  const tag = element("span.tag", {}, t(label), id && element("bdi.code", { title: id }, id));
  return element("p.part", {}, tag, folded(name, text));
}

const reasoning = (text) => element("details", {}, element("summary", {}, t("reasoning")), folded("p.text.dim", text));

function part({ type, ...fields }, role) {
  if (type === "text") return fields.text && folded(role === "tool" ? "p.text.code" : "p.text", fields.text);
  if (type === "refusal" && isText(fields.refusal)) return labelled("refusal", fields.refusal);
  if (type === "thinking" && isText(fields.thinking)) return reasoning(fields.thinking);
  const { image_url: linked, source } = fields;
  const url = source?.data ? `data:${source.media_type};base64,${source.data}` : (linked?.url ?? linked);
  if (isText(url) && RASTER.test(url)) return image(url);
  const label = ["image", "audio", "video", "file", "document"].find((kind) => type.includes(kind));
  return label ? labelled(label, describe(fields)) : labelled("otherPart", `${type} · ${describe(fields)}`);
}

const image = (src, alt) => element("img.picture", { src, alt: alt || t("image") });

/** Only the tags that are named here become elements. A link or a remote image is followed by its address, as text. */
function node(tree) {
  if (typeof tree === "string") return tree;
  const [tag, { href, src, title, start: first }, ...rest] = tree;
  const children = rest.map(node);
  const address = (url) => element("bdi.address", {}, [describe(url), title].filter(Boolean).join(" "));
  if (tag === "img" && RASTER.test(src)) return image(src, element("span", {}, children).textContent);
  if (tag === "img") return [element("span.tag", {}, t("image")), children, address(src)];
  if (tag === "a") return [children[0] !== href && element("u", {}, children), address(href)];
  if (/^h[1-6]$/.test(tag)) return element(`p.heading.${tag}`, {}, children);
  return TAGS.includes(tag) ? element(tag, tag === "ol" ? { start: first ?? 1 } : {}, children) : children;
}

/** Every value in a part, however its provider nests them, with the size of inline data in its place. */
function describe(value, key = "") {
  if (value && typeof value === "object") {
    const values = Object.entries(value).map(([name, inner]) => describe(inner, name));
    return values.filter(Boolean).join(" · ");
  }
  const text = String(value ?? "");
  const inline = /^data:([^;,]*)[^,]*,/.exec(text);
  if (!inline && !key.endsWith("data")) return start(text, 2000);
  const size = t("inlineData", { count: number(text.length - (inline?.[0].length ?? 0)) });
  return inline?.[1] ? `${inline[1]} · ${size}` : size;
}
