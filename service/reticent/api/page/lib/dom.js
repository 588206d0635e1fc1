// Building elements. Strings become text nodes, so nothing is ever parsed as HTML.

let ids = 0;

export const newId = () => `part-${++ids}`;

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Make `h("p.note", {role: "alert"}, "text", child)`. Attributes are optional; `on…` listen. */
export function h(selector, ...children) {
  return make("http://www.w3.org/1999/xhtml", selector, children);
}

export const svg = (selector, ...children) =>
  make("http://www.w3.org/2000/svg", selector, children);

function make(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);

export function section(title, ...children) {
  const id = newId();
  return h("section.card", { "aria-labelledby": id }, h("h2", { id }, title), children);
}

/** Unless it is `narrow`, a phone shows each row as a block, with a heading for every cell. */
export function table(headings, rows, { narrow = headings.length <= 3 } = {}) {
  const head = headings.map((heading) => h("th", { scope: "col" }, heading));
  const body = rows.map(([first, ...rest]) =>
    h(
      "tr",
      h("th", { scope: "row" }, first),
      rest.map((cell, n) => h("td", { "data-heading": head[n + 1].textContent }, h("div", cell))),
    ),
  );
  const kind = narrow ? "table.plain" : "table.plain.wide";
  return h(kind, h("thead", h("tr", head)), h("tbody", body));
}

export const disclosure = (title, ...children) =>
  h("details.card", h("summary", title), h("div.stack", children));

/** A list of terms. Those without a value are left out. */
export function terms(entries) {
  const known = entries.filter(([, value]) => value);
  return h(
    "dl",
    known.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

export function warnings(messages) {
  if (!messages.length) return null;
  return h(
    "ul.warnings",
    { "aria-label": "Warnings" },
    messages.map((text) => h("li", text)),
  );
}

/** Excel takes a CSV file for UTF-8 only if it starts with this mark. */
export const csvFile = (text) => new Blob(["\ufeff", text], { type: "text/csv" });

export function download(name, blob) {
  const address = URL.createObjectURL(blob);
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** A sentence from the service, with its middle part stressed. */
export const stressed = ({ before, text, after }) => [before, text && h("strong", text), after];

/**
 * Resolve to whether the user chose the button `yes`. Enter and Escape choose `no`, which must be
 * the safe side. A question is never asked over another, and then counts as refused.
 */
export async function ask({ title, text, yes = "Discard", no = "Keep them" }) {
  const dialog = document.getElementById("question");
  if (dialog.open) return false;
  for (const [part, words] of Object.entries({ title, text, yes, no }))
    fill(document.getElementById(`question-${part}`), words);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "yes";
}
