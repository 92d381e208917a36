// The query's features above each neighbour's.

import { current, link } from "./address.js";
import { anchor, el, note, row, shaded, table } from "./dom.js";
import { change, formatOf, moment, share, thousandths } from "./words.js";

const MOST_CELLS = 20_000; // more would stall the browser

/** `highlight` is told which neighbour the pointer is on, or null. */
export function analogueTable({ spec }, { forecast, features, query, neighbors }, format, highlight) {
  const formats = features.map((name, at) =>
    formatOf(name, spec.states && spec.scaler !== "rank", [query, ...neighbors].map((one) => one.features[at])),
  );
  const cells = (state) => state.features.map((value, at) => shaded(formats[at](value), state.percentiles[at]));
  const [named, weighted] = [forecast.entity !== null, spec.weights === "distance"];
  const optional = (shown, cell) => (shown ? [cell] : []);
  const outcome = (value) => el("td", { className: format === change && value ? (value > 0 ? "good" : "bad") : "" }, format(value));
  const listed = neighbors.slice(0, Math.ceil(MOST_CELLS / features.length));
  const rows = listed.map((one) =>
    row(
      [
        anchor(link({ ...current(), as_of: moment(one.time), entity: one.entity }), moment(one.time)),
        optional(named, one.entity),
        thousandths(one.distance),
        optional(weighted, share(one.weight)),
        outcome(one.target),
        cells(one),
      ],
      { onmouseenter: () => highlight(one), onmouseleave: () => highlight(null) },
    ),
  );
  const own = row([moment(forecast.time), optional(named, forecast.entity), "", optional(weighted, ""), "", cells(query)], { className: "query" });
  const header = ["Date", optional(named, "Entity"), "Distance", optional(weighted, "Weight"), "Outcome", features];
  return [
    table(header, [own, ...rows], named ? 2 : 1),
    listed.length < neighbors.length && note(`The nearest ${listed.length} of ${neighbors.length}.`),
  ];
}
