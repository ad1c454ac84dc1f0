// Builds the page from nodes and text. Nothing here parses markup, so users' text stays text.

// Control characters and changes of writing direction, with which text could pass for other text.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const escaped = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    node.append(child instanceof Node ? child : String(child ?? "").replace(UNSAFE, escaped));
  }
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves what has not changed alone, so that a refresh keeps the selection and the focus.
export function fill(target, ...children) {
  const fresh = build(target.cloneNode(false), {}, children);
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

export const card = (title, ...children) =>
  html(
    "section",
    { class: "card" },
    html("div", { class: "bar" }, html("h2", {}, title)),
    ...children,
  );

export const faint = (text) => html("span", { class: "faint" }, text);
export const problem = (error) => html("p", { class: "problem", role: "alert" }, error.message);
export const words = (name) => name.replaceAll("_", " ");
export const state = (name, text = words(name)) => html("span", { class: `state ${name}` }, text);
export const pageOf = (kind, name) => `#${kind}?${new URLSearchParams({ name })}`;
export const linkTo = (kind, name) => html("a", { href: pageOf(kind, name) }, name);

export const number = (value) =>
  value?.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 }) ?? "–";

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${number(seconds)} s` : `${number(seconds / 60)} min`;
}

export function moment(milliseconds) {
  const date = new Date(milliseconds ?? NaN);
  return Number.isNaN(date.getTime()) ? "–" : html("time", {}, date.toLocaleString("sv"));
}

export function table(headings, rows, whenEmpty = "None") {
  if (!rows.length) return html("p", { class: "faint" }, whenEmpty);
  const isNumber = (value) => typeof value === "number";
  const align = (column) => (isNumber(rows[0][column]) ? { class: "number" } : {});
  const cell = (value, column) =>
    html("td", align(column), isNumber(value) ? number(value) : value);
  return html(
    "table",
    { class: "data" },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        headings.map((text, column) => html("th", align(column), text)),
      ),
    ),
    html(
      "tbody",
      {},
      rows.map((row) => html("tr", {}, row.map(cell))),
    ),
  );
}

export const tile = (label, value, note) =>
  html("div", { class: "card tile" }, faint(label), html("b", {}, value), faint(note));
