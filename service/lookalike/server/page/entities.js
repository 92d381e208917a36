// Every entity's forecast, in a table that sorts by any column.

import { current, link } from "./address.js";
import { path, write } from "./api.js";
import { anchor, button, el, fill, note, problem, row, section, table, worded } from "./dom.js";
import { forecastColumns } from "./forecast.js";
import { moment, whole } from "./words.js";

const MOST_ROWS = 500;

// Both outlast a view, since picking an entity makes a new one.
let order = { by: "Entity", sign: 1 };
let kept = {};

/** It fills in later: a large panel's forecasts take longer than one entity's. */
export function entitiesSection({ as_of, k }, model, found, format) {
  const holder = el("div", {}, note("Forecasting…"));
  const request = { as_of: found.hindsight.edge === "first" ? found.forecast.time : as_of || null, k: k ? Number(k) : null, version: model.version };
  const show = (results) => draw(holder, results, columns(found, format, results), found);
  forecasts(model, request).then(show, (error) => fill(holder, problem(error)));
  return section("Every entity", "Each at its own latest bar. Click a heading to sort, or a name for its analogues.", holder);
}

async function forecasts({ name, created_at, outcomes, outcome }, request) {
  const key = JSON.stringify([name, created_at, request]);
  if (kept.key !== key) kept = { key, reply: await write("POST", path`v1/models/${name}/predict`, request) };
  return kept.reply.results.filter((_, at) => at % (outcomes.length || 1) === outcome);
}

/** Each is [heading, a forecast's value to sort by, how to show that value]. */
const columns = (found, format, results) => [
  ["Entity", (one) => one.entity, (entity) => anchor(link({ ...current(), entity }), entity)],
  ["Date", (one) => one.time, moment],
  ...forecastColumns(found, format, results.find((one) => !one.reason) ?? found.forecast),
];

function draw(holder, results, all, found) {
  const [, valueOf] = all.find(([name]) => name === order.by) ?? all[0];
  const sorted = results.toSorted((one, other) => Boolean(one.reason) - Boolean(other.reason) || compare(valueOf(one), valueOf(other)));
  const head = ([name], at) => {
    const sort = () => {
      order = { by: name, sign: name === order.by ? -order.sign : at < 2 ? 1 : -1 };
      draw(holder, results, all, found);
      holder.querySelector("[aria-sort] button").focus();
    };
    return el("th", { ariaSort: name === order.by ? (order.sign > 0 ? "ascending" : "descending") : null }, button(name, sort, { className: "link" }));
  };
  const line = (one) => {
    const cells = (one.reason ? all.slice(0, 2) : all).map(([, value, shown]) => shown(value(one)));
    const why = one.reason && el("td", { className: "left muted", colSpan: all.length - 2 }, worded(one.reason));
    return row([cells, why || []], { className: one.entity === found.forecast.entity ? "chosen" : "" });
  };
  fill(
    holder,
    table(all.map(head), sorted.slice(0, MOST_ROWS).map(line), 2),
    results.length > MOST_ROWS && note(`The first ${MOST_ROWS} of ${whole(results.length)}, in this order.`),
  );
}

/** What does not exist comes last in either direction. */
function compare(one, other) {
  if (one == null || other == null) return (one == null) - (other == null);
  return order.sign * (one < other ? -1 : Number(one > other));
}
