// The query's features above each episode's.

import { current, link } from "./address.js";
import { sparkline } from "./charts.js";
import { anchor, el, row, shaded, table } from "./dom.js";
import { describeFeature } from "./features.js";
import { change, moment, share, thousandths } from "./words.js";

const MOST_FEATURES = 500; // more would stall the browser

/** `highlight` is told which neighbour the pointer is on, or null. */
export function analogueTable({ spec }, { forecast, features, offsets, query, neighbors }, format, highlight) {
  const describe = (name, at) => describeFeature(name, spec.states && spec.scaler !== "rank", [query, ...neighbors].map((one) => one.features[at]));
  const columns = features.slice(0, MOST_FEATURES).map((name, at) => ({ name, at, ...describe(name, at) })).filter((one) => one.format);
  const cells = (state) => [
    optional(offsets.length > 0, sparkline(state.path, offsets.indexOf(0))),
    ...columns.map(({ name, at, format }) => shaded([format(state.features[at]), published(state.published?.[name])], state.percentiles[at])),
  ].flat();
  const [named, weighted] = [forecast.entity !== null, spec.weights === "distance"];
  const outcome = (value) => el("td", { className: format === change && value ? (value > 0 ? "good" : "bad") : "" }, format(value));
  const rows = neighbors.map((one) =>
    row(
      [
        anchor(link({ ...current(), as_of: moment(one.time), entity: one.entity }), moment(one.time)),
        optional(named, one.entity),
        outcome(one.target),
        thousandths(one.distance),
        optional(weighted, share(one.weight)),
        cells(one),
      ],
      { onmouseenter: () => highlight(one), onmouseleave: () => highlight(null) },
    ),
  );
  const own = row([moment(forecast.time), optional(named, forecast.entity), "", "", optional(weighted, ""), cells(query)], { className: "query" });
  const headings = columns.map(({ name, heading, meaning }) => el("th", { title: meaning ? `${name}: ${meaning}` : "" }, heading));
  const header = ["Date", optional(named, "Entity"), "Outcome", "Distance", optional(weighted, "Weight"), optional(offsets.length > 0, "Before and after"), headings];
  return table(header, [own, ...rows], named ? 2 : 1);
}

const optional = (shown, cell) => (shown ? [cell] : []);
const published = (time) => time && el("small", {}, `published ${moment(time)}`);
