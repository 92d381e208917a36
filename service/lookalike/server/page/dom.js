// Elements from values. Text only ever becomes a text node, never markup.

export const el = (tag, properties = {}, ...children) => fill(Object.assign(document.createElement(tag), properties), children);

/** Replaces its children. Those that are null, undefined or false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const waiting = new WeakMap();

/** Calls `action` once `element` is in the document: a view is made first, and may never be shown. */
export const whenShown = (element, action) => (element.isConnected ? action() : waiting.set(element, action));

export function show(parent, children) {
  for (const element of fill(parent, children).querySelectorAll("section, div")) waiting.get(element)?.();
}

/** The server's sentences name a setting as `name` or as name=value. */
export const worded = (text) =>
  text.split(/(`[\w.]+`|\b[a-z_]+(?==\S))/).map((part, at) => (at % 2 ? el("code", {}, part.replaceAll("`", "")) : part));

export const anchor = (href, text, className = "") => el("a", { href, className }, text);
export const note = (text) => el("p", { className: "note" }, text);
export const caution = (...children) => el("p", { className: "caution" }, children);
export const problem = (error) => el("p", { className: "problem", role: "alert" }, worded(error.message));
export const field = (label, control) => el("label", { className: "field" }, el("span", {}, label), control);

export const section = (title, explanation, ...children) =>
  el("section", {}, el("h2", {}, title), explanation && note(explanation), children);

export function heading(title, subtitle, ...controls) {
  return el("header", {}, el("div", {}, el("h1", {}, title), el("p", {}, subtitle)), controls);
}

/** `options` are values, or [value, label] pairs. `chosen` is added if it is not among them. */
export function select(properties, options, chosen) {
  const pairs = options.map((one) => (Array.isArray(one) ? one : [one, one]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  return el("select", properties, pairs.map(([value, label]) => el("option", { value, selected: value === chosen }, label)));
}

export const input = (name, value, placeholder = "") => el("input", { name, id: name, value: value ?? "", placeholder });

export const chip = (name, value, checked = false) => el("label", {}, el("input", { type: "checkbox", name, value, checked }), value);

export const button = (text, onclick, properties = {}) => el("button", { type: "button", onclick, ...properties }, text);

/** Each of `items` is [label, value, note]. */
export function figures(items) {
  const one = ([label, value, remark]) =>
    el("div", {}, el("dt", {}, label), el("dd", { className: "value" }, value), el("dd", {}, remark));
  return el("dl", { className: "figures" }, items.filter(Boolean).map(one));
}

export const row = (cells, properties = {}) =>
  el("tr", properties, cells.flat().map((cell) => (cell instanceof HTMLTableCellElement ? cell : el("td", {}, cell))));

/** The first `textColumns` are set left. */
export function table(header, rows, textColumns = 1) {
  const lines = [row(header.flat().map((name) => (name instanceof HTMLTableCellElement ? name : el("th", {}, name)))), ...rows];
  for (const line of lines) for (const cell of [...line.cells].slice(0, textColumns)) cell.classList.add("left");
  return el("div", { className: "table" }, el("table", {}, el("thead", {}, lines[0]), el("tbody", {}, rows)));
}

/** A cell tinted by a percentile: blue for low, orange for high. */
export function shaded(text, percentile) {
  if (percentile == null) return el("td", {}, text);
  const cell = el("td", { className: percentile < 0.5 ? "low" : "high", title: `Percentile ${Math.round(100 * percentile)}` }, text);
  cell.style.setProperty("--strength", `${Math.abs(percentile - 0.5) * 56}%`);
  return cell;
}
