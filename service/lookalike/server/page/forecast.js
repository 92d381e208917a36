// A forecast's headline figures.

import { figures } from "./dom.js";
import { hundredths, share, tenths, whole } from "./words.js";

const UNUSUAL = 1.5; // the novelty above which the page says that the analogues are poor

export function forecastFigures({ target, spec }, { forecast, benchmark, hindsight }, format) {
  const unit = target === "forward_volatility" ? ", per bar" : "";
  const { prediction, probabilities, k_used, effective_k, novelty, tie } = forecast;
  const how = probabilities ? (tie ? "a tie, settled by the nearest" : "by the analogues' vote") : `the analogues' ${spec.aggregation}${unit}`;
  return figures([
    ["Forecast", format(prediction), spec.shrinkage ? `${how}, shrunk` : how],
    probabilities ? votes(probabilities) : range(forecast.quantiles, format),
    benchmark !== null && ["Historical mean", format(benchmark), "the forecast to beat"],
    ["Effective neighbours", `${tenths(effective_k)} of ${whole(k_used)}`, "overlapping periods count once"],
    ["Novelty", hundredths(novelty), strangeness(novelty)],
    ["What followed", format(hindsight.target), hindsight.target === null ? "not known yet" : "in hindsight"],
  ]);
}

function strangeness(novelty) {
  if (novelty === null) return "too little history to tell";
  return novelty > UNUSUAL ? "unusual: the analogues are far" : "1 is an ordinary state";
}

function range(quantiles, format) {
  const levels = Object.entries(quantiles).sort(([a], [b]) => a - b);
  const [[low, from], [high, to]] = [levels[0], levels.at(-1)];
  if (low === high) return [`${share(Number(low))} quantile`, format(from), "of the analogues' outcomes"];
  return [`${share(high - low)} range`, `${format(from)} to ${format(to)}`, "of the analogues' outcomes"];
}

function votes(probabilities) {
  const [most, ...others] = Object.entries(probabilities)
    .sort(([, a], [, b]) => b - a)
    .map(([name, part]) => `${share(part)} ${name}`);
  return ["Votes", most, others.slice(0, 3).join(", ")];
}
