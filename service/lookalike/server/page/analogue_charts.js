// The analogues on the price history, and their paths as a fan.

import { axis, chart, colors, dots, label, line } from "./charts.js";
import { moment } from "./words.js";

const MOST_PATHS = 100;
const LOG_ABOVE = 8; // the ratio of highest to lowest price that makes the axis logarithmic
const LEVELS = [0.1, 0.9];

export function historyChart({ spec, target }, { forecast, query, neighbors, history, hindsight }, format, onclick) {
  const name = spec.states?.price ?? target;
  const series = (title, { times, levels }, color) => {
    const x = times.map(moment);
    return x.length > 0 && line(title, x, levels, color, 1.1, { customdata: x, hovertemplate: "%{customdata}: %{y:,.6~r}<extra></extra>" });
  };
  const marks = (title, some, y, marker, options) => {
    const x = some.map((one) => moment(one.time));
    const texts = some.map((one, at) => `${x[at]} ${one.entity ?? ""} then ${format(one.target)}`);
    return x.length > 0 && dots(title, x, some.map(y), marker, texts, { customdata: x, ...options });
  };
  const isOwn = (one) => one.entity === forecast.entity && one.level !== null;
  const [own, others] = [neighbors.filter(isOwn), neighbors.filter((one) => !isOwn(one))];
  const now = moment(forecast.time);
  const traces = [
    series(name, history, colors.ink),
    series("Later", hindsight.history, colors.muted),
    marks("Analogues", own, (one) => one.level, { color: colors.blue, size: 9, opacity: 0.8, line: { color: "#fff", width: 1 } }),
    marks(forecast.entity === null ? "Analogues" : "Other entities' analogues", others, () => 0.03, { color: colors.blue, size: 14, symbol: "line-ns-open" }, { yaxis: "y2" }),
    query.level !== null && dots("This date", [now], [query.level], { color: colors.orange, size: 11, line: { color: "#fff", width: 1.5 } }, [now], { customdata: [now] }),
  ];
  const levels = [...history.levels, ...hindsight.history.levels].filter((level) => level !== null);
  const isLog = spec.states && Math.max(...levels) > LOG_ABOVE * Math.min(...levels);
  const layout = {
    xaxis: { type: "date" },
    yaxis: isLog ? { type: "log", ...logTicks(levels) } : {},
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: [{ type: "line", x0: now, x1: now, yref: "paper", y0: 0, y1: 1, line: { color: colors.orange, width: 1, dash: "dot" } }],
  };
  return chart(traces, layout, onclick);
}

/** Also gives `highlight`, which picks out one neighbour's path, or none. */
export function pathsChart({ offsets, query, neighbors, hindsight }) {
  const across = (summary) =>
    offsets.map((_, at) => {
      const known = neighbors.filter((one) => one.path[at] !== null);
      return known.length ? summary(known.map((one) => [one.path[at], one.weight])) : null;
    });
  const [low, high] = LEVELS.map((level) => across((pairs) => quantile(pairs, level)));
  const shown = neighbors.slice(0, MOST_PATHS);
  const quiet = { hoverinfo: "skip" };
  const later = hindsight.path.map((value, at) => (offsets[at] >= 0 ? value : null));
  const traces = [
    line("", offsets, [], colors.ink, 1.8, { ...quiet, zorder: 1 }),
    line("", shown.flatMap(() => [...offsets, null]), shown.flatMap((one) => [...one.path, null]), colors.muted, 0.6, { ...quiet, opacity: 0.55 }),
    line("", offsets, low, colors.blue, 0, { hovertemplate: "10% : %{y}<extra></extra>" }),
    line("Middle 80%", offsets, high, colors.blue, 0, { fill: "tonexty", fillcolor: colors.band, hovertemplate: "90% : %{y}<extra></extra>" }),
    line("Mean", offsets, across(mean), colors.blue, 2.2),
    line("This date", offsets, query.path, colors.orange, 2.4),
    later.at(offsets.indexOf(0) + 1) !== null && line("Followed", offsets, later, "", 0, { line: { color: colors.orange, width: 2, dash: "dot" } }),
  ];
  const holder = chart(traces, {
    hovermode: "x unified",
    xaxis: axis("Bars from the date", { zeroline: true, zerolinecolor: colors.muted }),
    yaxis: { tickformat: "~%", hoverformat: "+.2%" },
  });
  return { chart: holder, highlight: (one) => Plotly.restyle(holder, { y: [one?.path ?? []] }, [0]) };
}

export function outcomesChart({ target, task }, { neighbors }) {
  const isClass = task === "classification";
  const x = neighbors.map((one) => (isClass ? label(one.target) : one.target));
  const trace = { type: "histogram", x, marker: { color: colors.blue } };
  return chart([trace], { bargap: 0.08, xaxis: axis(target, isClass ? { type: "category" } : {}), yaxis: axis("Analogues") });
}

/** Plotly's own would label 2,000 and 5,000 as 2 and 5. */
const logTicks = (levels) => ({ tickformat: ",~r", dtick: Math.max(...levels) > 1000 * Math.min(...levels) ? 1 : "D2" });

const total = (pairs) => pairs.reduce((sum, [, weight]) => sum + weight, 0);
const mean = (pairs) => pairs.reduce((sum, [value, weight]) => sum + value * weight, 0) / total(pairs);

/** Inverts the weighted distribution, as a forecast's quantiles do. */
function quantile(pairs, level) {
  let left = level * total(pairs) - 1e-12;
  return pairs.sort(([a], [b]) => a - b).find(([, weight]) => (left -= weight) <= 0)[0];
}
