// A model's forecast at a date, the analogues behind it, and whether it has shown any skill.

import { change, link } from "./address.js";
import { historyChart, outcomesChart, pathsChart } from "./analogue_charts.js";
import { analogueTable } from "./analogue_table.js";
import { get, path, write } from "./api.js";
import { anchor, count, el, field, form, heading, note, problem, section, select } from "./dom.js";
import { forecastFigures } from "./forecast.js";
import { getJob, isActive, jobStrip } from "./jobs.js";
import { formatOf, label, moment, plural } from "./words.js";

export async function modelView(place) {
  const { model: name, version, as_of, entity, k } = place;
  const model = await get(version ? path`v1/models/${name}/versions/${version}` : path`v1/models/${name}`);
  const [found, backtest] = await Promise.all([
    get(path`v1/models/${name}/analogues`, { as_of, entity, k, version: model.version }).catch((error) => ({ error })),
    lastBacktest(model),
  ]);
  const top = heading(name, describe(model, found), controls(place, model, found));
  if (found.error) return [top, problem(found.error)];
  const outcomes = [found.forecast.prediction, ...found.neighbors.map((one) => one.target)];
  const format = model.task === "regression" ? formatOf(model.target, model.spec.states, outcomes) : label;
  const { reason, ignored_features: ignored } = found.forecast;
  return [
    top,
    reason ? problem({ message: `There is no forecast for this date. ${reason}` }) : forecastFigures(model, found, format),
    k && Number(k) !== model.spec.k && note(`The backtest is of the model's own k, ${model.spec.k}.`),
    ignored?.length > 0 && note(`Ignored, being constant in the history known then: ${ignored.join(", ")}.`),
    jobStrip(backtest, offer(model)),
    evidence(model, found, format),
    el("footer", {}, "The forecast and its analogues use only what was known on the date. What followed is hindsight, shown for comparison. Times are UTC."),
  ];
}

function describe({ target, spec, dataset, version }, { entities }) {
  const what = spec.states ? `${target.replace(/^forward_(.)/, (_, first) => first.toUpperCase())} of ${spec.states.price}` : target;
  const span = typeof spec.horizon === "number" ? plural(spec.horizon, spec.states ? "bar" : "row") : spec.horizon;
  return [
    `${what}${span ? ` over the next ${span}` : ""} · version ${version} · `,
    anchor(link({ dataset }), "data and other settings"),
    entities?.length > 0 && [" · ", anchor(link({ peers: dataset }), "peers")],
  ];
}

function controls(place, model, { forecast, entities, previous_time, hindsight }) {
  const entity = forecast?.entity;
  const step = (id, time, title, sign) =>
    el("button", { id, title, ariaLabel: title, type: "button", disabled: !time, onclick: () => change({ as_of: moment(time), entity }) }, sign);
  const date = el("input", { id: "as_of", name: "as_of", placeholder: "Latest", value: forecast ? moment(forecast.time) : (place.as_of ?? "") });
  const onchange = (event) => event.target.form.requestSubmit();
  return form(
    (values) => change({ entity: null, ...Object.fromEntries(values) }),
    "Show",
    entity != null && field("Entity", select({ id: "entity", name: "entity", onchange }, entities, entity)),
    field("As of (UTC)", date),
    el("span", { className: "steps" }, step("back", previous_time, "Previous bar", "‹"), step("on", hindsight?.next_time, "Next bar", "›")),
    field("Analogues", count("k", place.k ?? model.spec.k)),
  );
}

function evidence(model, found, format) {
  const onclick = (point) => change({ as_of: point.customdata, entity: found.forecast.entity });
  const history = section("When it looked like this", "Click the chart to go to a date.", historyChart(model, found, format, onclick));
  if (found.neighbors.length === 0) return history;
  const next = model.spec.states
    ? pathsChart(found)
    : { chart: outcomesChart(model, found), highlight() {} };
  const explanation = model.spec.states ? "Each analogue's price, relative to its own date." : "The analogues' outcomes.";
  return [
    el("div", { className: "pair" }, history, section("What happened next", explanation, next.chart)),
    section(
      "How alike they are",
      "Nearest first. Blue is low and orange is high, by percentile of the history known on the date.",
      analogueTable(model, found, format, next.highlight),
    ),
  ];
}

/** The newest of this very version: a deleted model's name and numbers can be used again. */
async function lastBacktest({ name, version, created_at }) {
  const own = (await get("v1/jobs")).filter(
    (job) => job.model === name && job.version === version && new Date(job.created_at) >= new Date(created_at),
  );
  const job = own.findLast((one) => isActive(one) || one.state === "done") ?? own.at(-1);
  return job && getJob(job.id);
}

const offer = ({ name, version }) => ({
  title: "Not tested yet: a close analogue is not evidence of skill",
  text: "A backtest forecasts every past date from what was known then, and compares the errors with simple benchmarks.",
  label: "Run a backtest",
  start: () => write("POST", path`v1/models/${name}/backtests`, {}, { version }),
});
