// Elements from values. Text only ever becomes a text node, never markup.

/** Children that are null, undefined or false are left out. */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const anchor = (href, text, className = "") => el("a", { href, className }, text);
export const note = (text) => el("p", { className: "note" }, text);
export const problem = (error) => el("p", { className: "problem", role: "alert" }, error.message);
export const field = (label, control) => el("label", { className: "field" }, el("span", {}, label), control);

export const section = (title, explanation, ...children) =>
  el("section", {}, el("h2", {}, title), explanation && note(explanation), children);

export function heading(title, subtitle, ...controls) {
  document.title = `${title} · Lookalike`;
  return el("header", {}, el("div", {}, el("h1", {}, title), el("p", {}, subtitle)), controls);
}

/** `options` are values, or [value, label] pairs. */
export function select(properties, options, chosen) {
  const pairs = options.map((one) => (Array.isArray(one) ? one : [one, one]));
  return el("select", properties, pairs.map(([value, label]) => el("option", { value, selected: value === chosen }, label)));
}

export const count = (name, value, min = 1) =>
  el("input", { name, id: name, type: "number", value, min, required: true });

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
  const lines = [row(header.flat().map((name) => el("th", {}, name))), ...rows];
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

/** A form that waits for `action(values)`, and shows why if it fails. */
export function form(action, label, ...fields) {
  const [button, failure] = [el("button", {}, label), el("div", { className: "failure" })];
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    failure.replaceChildren();
    try {
      await action(new FormData(event.target));
    } catch (error) {
      failure.append(problem(error));
    }
    button.disabled = false;
  };
  return el("form", { className: "controls", onsubmit }, fields, button, failure);
}
