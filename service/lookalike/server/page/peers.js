// A panel's peers at a date, and whether peers have estimated better than a stock's own history.

import { change, go, link } from "./address.js";
import { get, path, write } from "./api.js";
import { anchor, count, el, field, form, heading, note, problem, section, select } from "./dom.js";
import { getJob, jobStrip } from "./jobs.js";
import { peerEvidence } from "./peer_evidence.js";
import { moment, plural } from "./words.js";

const TIMINGS = [["", "Choose…"], ["trailing", "ended at its row's date"], ["forward", "ends at the next date"]];

export async function peersView(place) {
  const dataset = await get(path`v1/datasets/${place.peers}`);
  const study = place.study && (await getJob(place.study));
  const spec = specOf(place, study);
  const subtitle = ["Peers: the entities with the most similar characteristics on a date · ", anchor(link({ dataset: dataset.name }), "data")];
  const top = (...controls) => [heading(dataset.name, subtitle, controls), dataset.notes.map((text) => el("p", { className: "caution" }, text))];
  if (spec.features.length === 0) return [top(), settings(dataset, spec, place)];
  try {
    const reply = await write("POST", path`v1/datasets/${dataset.name}/peers`, { ...spec, as_of: place.as_of });
    const rows = await get(path`v1/datasets/${dataset.name}/rows`, { at: reply.time });
    const own = reply.results.find((one) => one.entity === place.entity);
    const shown = own ?? reply.results.find((one) => one.own_mean !== null) ?? reply.results[0];
    return [
      top(controls(reply, shown.entity)),
      place.entity && !own && problem({ message: `${place.entity} has no row on this date, so this is ${shown.entity}.` }),
      peerEvidence(shown, reply, spec.features, new Map(rows.map((row) => [row[dataset.entity], row])), jobStrip(study, offer(dataset, spec))),
      settings(dataset, spec, place),
      el("footer", {}, `Estimates use the ${plural(reply.window, "period")} up to the date, and are annualised at ${reply.periods_per_year} periods a year.`),
    ];
  } catch (error) {
    return [top(), problem(error), settings(dataset, spec, { entity: place.entity })];
  }
}

/** A link from a study's report names only the study, whose request then gives the spec. */
function specOf({ feature, returns, returns_timing, k }, study) {
  if (feature.length > 0 || !study?.result) return { features: feature, returns, returns_timing, k: Number(k ?? 10) };
  const { start, end, step, horizon, covariance, portfolios, ...spec } = study.result.request;
  return { ...spec, k: study.result.k };
}

function controls({ results, time }, entity) {
  const onchange = (event) => event.target.form.requestSubmit();
  return form(
    (values) => change(Object.fromEntries(values)),
    "Show",
    field("Entity", select({ id: "entity", name: "entity", onchange }, results.map((one) => one.entity), entity)),
    field("As of (UTC)", el("input", { id: "as_of", name: "as_of", placeholder: "Latest", value: moment(time) })),
  );
}

/** No feature is ticked and no timing is assumed: either guess could look ahead. */
function settings({ name, columns }, spec, { entity, as_of }) {
  const numbers = columns.filter((one) => one.type === "number").map((one) => one.name);
  const guess = spec.returns ?? numbers.find((one) => /^ret(urn)?s?$/i.test(one));
  const returns = select({ name: "returns", required: true }, [["", "Choose…"], ...numbers], guess);
  const boxes = numbers.map((value) => el("input", { type: "checkbox", name: "feature", value, checked: spec.features.includes(value) }));
  const tickAll = () => boxes.forEach((box) => (box.checked = box.value !== returns.value));
  const find = (values) => {
    if (!values.has("feature")) throw new Error("Tick at least one characteristic to compare.");
    go({ peers: name, ...Object.fromEntries(values), feature: values.getAll("feature"), entity, as_of });
  };
  const fields = [
    el("div", { className: "chips" }, boxes.map((box) => el("label", {}, box, box.value)), el("button", { type: "button", onclick: tickAll }, "All")),
    field("Returns, as fractions", returns),
    field("A row's return", select({ name: "returns_timing", required: true }, TIMINGS, spec.returns_timing)),
    field("Peers", count("k", spec.k)),
  ];
  return section("What makes a peer", null, note("Tick the characteristics to compare. Each must have been known on its row's date."), form(find, "Find peers", fields));
}

const offer = ({ name }, spec) => ({
  title: "Not tested yet: similar stocks need not have similar returns",
  text: "A peer study steps through time, and scores peer estimates against each entity's own history and the grand mean.",
  label: "Run a peer study",
  async start() {
    const job = await write("POST", path`v1/datasets/${name}/peer-studies`, spec);
    change({ study: job.id });
    return job;
  },
});
