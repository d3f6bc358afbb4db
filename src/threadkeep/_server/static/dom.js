// Building elements, and moving among them by keyboard. A string is only ever a text node.

export const $ = (selector, root = document) => root.querySelector(selector);

/** `element("p.dim", {title}, "text", child)`. Children that are false, null or empty are skipped. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export const note = (text) => element("p.note", {}, text);

export const badge = (kind, text, title = "") => element(`bdi.mark.${kind}`, { title }, text);

export const action = (label, onclick, kind = "link") => element(`button.${kind}`, { type: "button", onclick }, label);

/** A `details` whose content is made only while it is open. It stays open when it is made again with the same `id`. */
export function disclosure(id, label, content) {
  const inside = element("div");
  const open = document.getElementById(id)?.open ?? false;
  const details = element("details", { id, open }, element("summary", {}, label), inside);
  details.ontoggle = () => details.open === inside.hasChildNodes() || fill(inside, details.open && content());
  fill(inside, open && content());
  return details;
}

/** Makes the `items` in `list` one tab stop, with the arrow keys, Home and End moving among them. */
export function roving(list, items, [back, forward] = ["ArrowUp", "ArrowDown"]) {
  const all = () => [...list.querySelectorAll(items)];
  const settle = (current) => {
    for (const item of all()) {
      for (const stop of [item, ...item.querySelectorAll("button, summary")]) stop.tabIndex = item === current ? 0 : -1;
    }
  };
  list.addEventListener("focusin", ({ target }) => target.closest(items) && settle(target.closest(items)));
  list.addEventListener("keydown", (event) => {
    const found = all();
    const at = found.indexOf(event.target.closest(items));
    const to = { [back]: at - 1, [forward]: at + 1, Home: 0, End: found.length - 1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    found[to]?.focus();
  });
  return (preferred) => settle(all().find((item) => item.contains(document.activeElement)) ?? preferred ?? all()[0]);
}

export function debounced(action, milliseconds = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

/** Enter sends the form, unless it comes with Shift or picks a candidate in an input method. */
export function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    // Safari ends the composition before this event, and leaves only the key code to tell by.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    field.form.requestSubmit();
  });
  return field;
}

/** With `once`, a second press does nothing until the first has been answered. */
export function onSubmit(form, action, once = false) {
  let isSending = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = once;
    await Promise.resolve(action()).finally(() => (isSending = false));
  });
  return form;
}

/** Results that are being replaced are dimmed, and cannot be clicked or copied. */
export function setStale(isStale, ...results) {
  for (const each of results) each.inert = isStale;
}
