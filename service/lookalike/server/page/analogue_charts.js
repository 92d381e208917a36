// The analogues on the price history, and their paths as a fan.

import { axis, chart, colors, dots, label, line } from "./charts.js";
import { capital, moment } from "./words.js";

const LOG_ABOVE = 8; // the ratio of highest to lowest price that makes the axis logarithmic

export function historyChart({ spec, target }, { forecast, query, neighbors, history, hindsight }, format, onclick) {
  const name = spec.states ? (spec.states.price ?? "Compounded") : target;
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

/** `range` is the forecast's, if it has one. Also gives `highlight`, which picks out one neighbour's path, or none. */
export function pathsChart({ offsets, query, neighbors, fan, bars, hindsight }, range) {
  const quiet = { hoverinfo: "skip" };
  const later = hindsight.path.map((value, at) => (offsets[at] >= 0 ? value : null));
  const traces = [
    line("", offsets, [], colors.ink, 1.8, { ...quiet, zorder: 1 }),
    line("", neighbors.flatMap(() => [...offsets, null]), neighbors.flatMap((one) => [...one.path, null]), colors.muted, 0.6, { ...quiet, opacity: 0.55 }),
    line("", offsets, fan.low, colors.blue, 0, { hovertemplate: "10% : %{y}<extra></extra>" }),
    line("Middle 80%", offsets, fan.high, colors.blue, 0, { fill: "tonexty", fillcolor: colors.band, hovertemplate: "90% : %{y}<extra></extra>" }),
    line("Mean", offsets, fan.mean, colors.blue, 2.2),
    line("This date", offsets, query.path, colors.orange, 2.4),
    later.at(offsets.indexOf(0) + 1) !== null && line("Followed", offsets, later, "", 0, { line: { color: colors.orange, width: 2, dash: "dot" } }),
    range && rangeBar(offsets.at(-1), range),
  ];
  const holder = chart(traces, {
    hovermode: "x unified",
    xaxis: axis(`${capital(bars.name)}s from the date`, { zeroline: true, zerolinecolor: colors.muted }),
    yaxis: { tickformat: "~%", hoverformat: "+.2%", range: padded([fan.low, fan.high, query.path, later, Object.values(range || {})].flat()) },
  });
  return { chart: holder, highlight: (one) => Plotly.restyle(holder, { y: [one?.path ?? []] }, [0]) };
}

/** One wild episode must not flatten the rest. */
function padded(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return [low - (high - low) / 4, high + (high - low) / 4];
}

function rangeBar(x, { low, middle, high }) {
  const error_y = { array: [high - middle], arrayminus: [middle - low], symmetric: false, color: colors.ink, thickness: 2, width: 5 };
  return dots("Forecast", [x], [middle], { color: colors.ink, size: 7 }, [], { error_y, showlegend: false, hoverinfo: "name+y" });
}

export function outcomesChart({ target, task }, { neighbors }) {
  const isClass = task === "classification";
  const x = neighbors.map((one) => (isClass ? label(one.target) : one.target));
  const trace = { type: "histogram", x, marker: { color: colors.blue } };
  return chart([trace], { bargap: 0.08, xaxis: axis(target, isClass ? { type: "category" } : {}), yaxis: axis("Episodes") });
}

/** Plotly's own would label 2,000 and 5,000 as 2 and 5. */
const logTicks = (levels) => ({ tickformat: ",~r", dtick: Math.max(...levels) > 1000 * Math.min(...levels) ? 1 : "D2" });
