// One entity beside its peers: their estimates, where they lie among all, and their features.

import { change, current, link } from "./address.js";
import { axis, chart, colors, dots, label, line } from "./charts.js";
import { anchor, el, figures, problem, row, section, shaded, table } from "./dom.js";
import * as words from "./words.js";

const MOST_PEERS = 200; // listed and drawn

/** `strip` goes under the figures. */
export function peerEvidence(own, { results, periods_per_year: periods }, features, strip) {
  if (own.reason) return problem({ message: `${own.entity} has no peers. ${own.reason}` });
  const mean = (value) => (value === null ? null : value * periods);
  const volatility = (value) => (value === null ? null : value * Math.sqrt(periods));
  const annual = (one) => ({ ...one, mean: mean(one.own_mean), volatility: volatility(one.own_volatility) });
  const all = new Map(results.map((one) => [one.entity, annual(one)]));
  const described = ({ entity, distance }) => ({ ...all.get(entity), distance });
  const [self, ...peers] = [own, ...own.peers.slice(0, MOST_PEERS)].map(described);
  const history = `${self.mean === null ? "too few returns:" : "a year, from"} ${words.plural(own.periods, "period")}`;
  return [
    figures([
      ["Peers' mean return", words.change(mean(own.mean)), `a year, from ${words.plural(own.peers.length, "peer")}`],
      ["Own mean return", words.change(self.mean), history],
      ["Peers' volatility", words.percent(volatility(own.volatility)), "a year"],
      ["Own volatility", words.percent(self.volatility), history],
    ]),
    strip,
    el(
      "div",
      { className: "pair even" },
      section("Characteristics", "Percentile among all entities on the date.", profileChart(self, peers, features)),
      section("Risk and return", "Each entity's own history. Click one to see its peers.", scatterChart(self, peers, [...all.values()])),
    ),
    section("How alike they are", "Nearest first. Blue is low and orange is high, by percentile on the date.", peerTable(self, peers, features)),
  ];
}

function profileChart(self, peers, features) {
  const x = features.map(label);
  const profile = (one, name, color, width) =>
    line(name, x, one.percentiles, color, width, { mode: "lines+markers", marker: { size: 3 * width + 1 }, text: label(one.entity), hoverinfo: "text+y" });
  const traces = [
    ...peers.map((one, at) => ({ ...profile(one, at ? "" : "Peers", colors.blue, 1), opacity: 0.45 })),
    profile(self, self.entity, colors.orange, 2.4),
  ];
  return chart(traces, { xaxis: { type: "category" }, yaxis: { range: [-0.03, 1.03], tickformat: ".0%", zeroline: false } });
}

function scatterChart(self, peers, all) {
  const points = (name, some, marker) => {
    const names = some.map((one) => one.entity);
    return dots(name, some.map((one) => one.volatility), some.map((one) => one.mean), marker, names, { customdata: names });
  };
  const traces = [
    points("All", all, { color: colors.muted, size: 5, opacity: 0.45 }),
    points("Peers", peers, { color: colors.blue, size: 9 }),
    self.mean !== null && points(self.entity, [self], { color: colors.orange, size: 12, line: { color: "#fff", width: 1.5 } }),
  ];
  const layout = { xaxis: axis("Volatility", { tickformat: ".0%" }), yaxis: axis("Mean return", { tickformat: ".0%" }) };
  return chart(traces, layout, (point) => change({ entity: point.customdata }));
}

function peerTable(self, peers, features) {
  const formats = features.map((name, at) => words.formatOf(name, false, [self, ...peers].map((one) => one.features[at])));
  const cells = (one) => [
    words.change(one.mean),
    words.percent(one.volatility),
    ...one.features.map((value, at) => shaded(formats[at](value), one.percentiles[at])),
  ];
  const rows = peers.map((one) => row([anchor(link({ ...current(), entity: one.entity }), one.entity), words.thousandths(one.distance), cells(one)]));
  return table(["Entity", "Distance", "Own mean", "Own volatility", features], [row([self.entity, "", cells(self)], { className: "query" }), ...rows]);
}
