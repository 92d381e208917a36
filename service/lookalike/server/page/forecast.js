// A forecast's headline figures, and its columns in a table of many.

import { figures } from "./dom.js";
import { hundredths, percent, share } from "./words.js";

const UNUSUAL = 1.5; // the novelty above which the page says that the analogues are poor

export function forecastFigures(model, found, format) {
  const { forecast, hindsight } = found;
  return figures([
    ...(forecast.probabilities ? ofClasses(found) : ofNumber(model, found, format)),
    ["Novelty", hundredths(forecast.novelty), strangeness(forecast.novelty)],
    hindsight.target !== null && ["What followed", format(hindsight.target), "in hindsight"],
  ]);
}

/** For a table of forecasts like `example`: [heading, value, format]. */
export function forecastColumns({ bars }, format, example) {
  const winner = (one) => one.probabilities?.[one.prediction];
  return [
    ["Forecast", (one) => one.prediction, format],
    example.probabilities && ["Probability", winner, share],
    ...levelsOf(example).map((level) => [`${share(Number(level))} quantile`, (one) => one.quantiles?.[level], format]),
    example.volatility != null && [`Volatility a ${bars.unit}`, (one) => one.volatility, percent],
    example.analogues != null && ["Analogues alone", (one) => one.analogues, format],
    ["Novelty", (one) => one.novelty, hundredths],
  ].filter(Boolean);
}

/** {low, middle, high}, if the quantiles are a forecast. */
export function rangeOf(forecast) {
  const ends = levelsOf(forecast).map((level) => forecast.quantiles[level]);
  return isCalibrated(forecast) && { low: ends[0], middle: forecast.prediction, high: ends.at(-1) };
}

const isCalibrated = (forecast) => forecast.trust != null;
const levelsOf = ({ quantiles }) => Object.keys(quantiles ?? {}).sort((a, b) => a - b);

function ofNumber({ target, spec }, { forecast, benchmark, bars }, format) {
  const isVolatility = spec.states && target === "forward_volatility";
  const baseline = isVolatility && isCalibrated(forecast) ? "today's level" : "the historical mean";
  const against = `${baseline} is ${format(forecast.baseline ?? benchmark)}`;
  const [each, yearly] = volatility(isVolatility ? forecast.prediction : forecast.volatility, bars);
  return [
    range(forecast, format),
    forecast.volatility != null && ["Volatility", each, yearly],
    isVolatility ? ["Forecast", each, [yearly, against].filter(Boolean).join("; ")] : ["Forecast", format(forecast.prediction), against],
    isCalibrated(forecast) && alone(format(forecast.analogues), forecast),
  ];
}

function ofClasses({ forecast, base_rates }) {
  const { prediction: name, probabilities, tie } = forecast;
  const part = (shares) => `${share(shares[name] ?? 0)} ${name}`;
  return [
    ["Forecast", String(name), tie ? "a tie, settled by the nearest" : "the likeliest"],
    [isCalibrated(forecast) ? "Probability" : "Votes", part(probabilities), `the base rate is ${share(base_rates[name])}`],
    isCalibrated(forecast) && alone(part(forecast.analogue_probabilities), forecast),
  ];
}

const alone = (text, { trust }) => ["The analogues alone", text, `trusted ${share(trust)}, on their record`];

const volatility = (value, { unit, per_year }) => [`${percent(value)} a ${unit}`, per_year > 1 ? `${share(value * Math.sqrt(per_year))} a year` : ""];

/** Only calibrated quantiles hold as often as they say. */
function range(forecast, format) {
  const levels = levelsOf(forecast);
  const [low, high] = [levels[0], levels.at(-1)];
  const ends = [...new Set([low, high])].map((level) => format(forecast.quantiles[level])).join(" to ");
  const which = low === high ? `${share(Number(low))} quantile` : `${share(Number(low))} to ${share(Number(high))} quantiles`;
  if (!isCalibrated(forecast)) return ["The analogues' spread", ends, which];
  const shortfall = forecast.expected_shortfall?.[low];
  const tail = shortfall == null ? which : `the lowest ${share(Number(low))} average ${format(shortfall)}`;
  return [low === high ? which : `${share(high - low)} range`, ends, tail];
}

function strangeness(novelty) {
  if (novelty === null) return "too little history to tell";
  return novelty > UNUSUAL ? "unusual: the analogues are far" : "1 is an ordinary state";
}
