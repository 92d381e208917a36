// A model's forecast at a date, the analogues behind it, and whether it has shown any skill.

import { change, link } from "./address.js";
import { historyChart, outcomesChart, pathsChart } from "./analogue_charts.js";
import { analogueTable } from "./analogue_table.js";
import { get, orAbsent, path, withoutFaulty } from "./api.js";
import { anchor, button, caution, el, field, heading, input, note, problem, section, select, worded } from "./dom.js";
import { entitiesSection } from "./entities.js";
import { fittingSection, vary } from "./fitting.js";
import { forecastFigures, rangeOf } from "./forecast.js";
import { folded, form, submit } from "./forms.js";
import { bestJob, jobStrip, startBacktest } from "./jobs.js";
import { joinSection } from "./joining.js";
import { settingsOf, toRequest } from "./schema.js";
import { formatOf, label, moment, subject, TARGETS, tenths, whole } from "./words.js";

const EPISODES = 30;
const SHAPE = "path_60";

export async function modelView(place) {
  const { model: name, version, as_of, entity, k } = place;
  const stored = await get(version ? path`v1/models/${name}/versions/${version}` : path`v1/models/${name}`);
  const outcome = place.outcome in stored.outcomes ? Number(place.outcome) : 0;
  const model = { ...stored, ...stored.outcomes[outcome], outcome };
  const find = (asked) => get(path`v1/models/${name}/analogues`, { ...asked, version: model.version, outcome, episodes: EPISODES, clamp: true });
  const [{ reply: found, error }, dataset, strip] = await Promise.all([
    withoutFaulty(find, { as_of, k, entity }),
    get(path`v1/datasets/${model.dataset}`).catch(orAbsent),
    backtestStrip(model),
  ]);
  const top = heading(name, describe(model, !error && found, dataset), controls(place, model, found, !error));
  const another = dataset && (await Promise.all([fittingSection(dataset, model), joinSection(model, dataset)]));
  if (error) return [top, problem(error), another];
  const outcomes = [found.forecast.prediction, ...found.neighbors.map((one) => one.target)];
  const format = model.task === "regression" ? formatOf(model.target, model.spec.states, outcomes) : label;
  const [{ reason }, remarked] = [found.forecast, remarks(model, found, dataset).join(" ")];
  return [
    top,
    cautions(place, model, found, dataset).map((text) => caution(worded(text))),
    reason ? problem({ message: `There is no forecast for this date. ${reason}` }) : forecastFigures(model, found, format),
    found.forecast.caution && caution(found.forecast.caution),
    strip,
    remarked && note(worded(remarked)),
    charts(model, found, format, found.entities.length > 1 && entitiesSection(place, model, found, format)),
    another,
    el("footer", {}, "The forecast and its analogues use only what was known on the date; what followed is hindsight. Times are UTC."),
  ];
}

function describe(model, found, dataset) {
  const when = found && [found.bars.ahead && `, ${found.bars.ahead}`, " from ", el("time", {}, moment(found.forecast.time))];
  return [
    el("strong", {}, subject(model, found?.forecast?.entity), when),
    model.features.includes(SHAPE) && " · by the last 60 bars' shape",
    ` · version\u00a0${model.version}`,
    dataset && others(model, dataset).map((one) => one && [" · ", one]),
  ];
}

function others(model, { name, entity }) {
  const byShape = () => vary(model, { features: [SHAPE], feature_weights: null, joins: null, lags: null }, "chart shape").catch((error) => alert(error.message));
  return [
    model.spec.states && !model.features.includes(SHAPE) && button("search by chart shape", byShape, { className: "link" }),
    button("settings", () => document.querySelector("#horizon").closest("section").scrollIntoView(), { className: "link" }),
    anchor(link({ dataset: name }), "data"),
    entity && anchor(link({ peers: name }), "peers"),
  ];
}

/** They keep what was typed: an empty date is each entity's own latest. */
function controls(place, { spec, outcomes, outcome }, found, isShown) {
  const entity = found?.forecast.entity;
  const step = (id, time, title, sign) =>
    button(sign, () => change({ as_of: moment(time), entity }), { id, title, ariaLabel: title, disabled: !(isShown && time) });
  return form(
    (texts) => change({ entity: null, ...texts }),
    "Show",
    outcomes.length > 0 && field("Outcome", select({ id: "outcome", name: "outcome", onchange: submit }, outcomes.map(outcomeOption), outcome)),
    entity != null && field("Entity", select({ id: "entity", name: "entity", onchange: submit }, found.entities, entity)),
    field("As of (UTC)", input("as_of", place.as_of, "Latest")),
    el("span", { className: "steps" }, step("back", found?.previous_time, "Previous bar", "‹"), step("on", found?.hindsight.next_time, "Next bar", "›")),
    (place.k || spec.k) && field("Analogues", el("input", { id: "neighbors", name: "k", value: place.k ?? "", placeholder: spec.k ?? "", inputMode: "numeric" })),
  );
}

const outcomeOption = ({ target, horizon }, at) => [at, [TARGETS[target] ?? target, horizon].filter(Boolean).join(", ")];

function cautions({ as_of, k }, { spec, created_at }, { forecast, hindsight }, dataset) {
  const [time, of] = [moment(forecast.time), forecast.entity ? ` of ${forecast.entity}` : ""];
  return [
    hindsight.edge === "first" && `There is no forecast${of} as early as ${as_of}. This is the first, of ${time}.`,
    hindsight.edge === "last" && `The data${of} ends on ${time}, so this is the last forecast.`,
    hindsight.edge === null && forecast.note,
    new Date(dataset?.updated_at) > new Date(created_at) && "The dataset has changed since this model was fitted. Fit another, below, to use what it holds now.",
    k && Number(k) !== spec.k && "The backtest is of the model's own number of analogues.",
  ].filter(Boolean);
}

function remarks({ rows, rows_dropped, notes }, { forecast: { ignored_features: ignored } }, dataset) {
  return [
    ...(dataset?.notes ?? []),
    ...notes,
    rows_dropped > 0 && `${whole(rows_dropped)} of ${whole(rows)} rows lack a feature, so are never analogues.`,
    ignored?.length > 0 && `Ignored, being constant in the history known then: ${ignored.join(", ")}.`,
  ].filter(Boolean);
}

function charts(model, found, format, entities) {
  const onclick = (point) => change({ as_of: point.customdata, entity: found.forecast.entity });
  const history = section("When it looked like this", "Click the chart to go to a date.", historyChart(model, found, format, onclick));
  if (found.neighbors.length === 0) return [history, entities];
  const range = model.target === "forward_return" && rangeOf(found.forecast);
  const next = model.spec.states ? pathsChart(found, range) : { chart: outcomesChart(model, found), highlight() {} };
  const explanation = model.spec.states ? `Each analogue's price, from its own date.${range ? " The bar is the forecast's range." : ""}` : "The episodes' outcomes.";
  return [
    el("div", { className: "pair" }, history, section("What happened next", explanation, next.chart)),
    entities,
    section(
      "The nearest distinct episodes",
      `Out of ${whole(found.forecast.k_used)} analogues, which overlap so as to count as ${tenths(found.forecast.effective_k)}. Features are tinted by percentile: blue is low, orange high.`,
      analogueTable(model, found, format, next.highlight),
    ),
  ];
}

async function backtestStrip({ name, version, created_at, outcome }) {
  const [job, settings] = await Promise.all([bestJob(created_at, (one) => one.model === name && one.version === version), settingsOf("BacktestRequest")]);
  return jobStrip(job, {
    title: "Not tested yet: a close analogue is not evidence of skill",
    text: "A backtest forecasts every past date from what was known then, and compares the errors with simple benchmarks.",
    label: "Run a backtest",
    outcome,
    fields: folded("Its settings", settings),
    start: (texts) => startBacktest(name, version, toRequest(settings, texts)),
  });
}
