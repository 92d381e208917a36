// Features that are derived from prices, in a trader's words.

import { formatOf, hundredths, percent } from "./words.js";

const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/** By name, with N for its number of bars: [heading, meaning, format]. Without a format it is left to the path or the date. */
const DERIVED = {
  log_volatility: ["Recent volatility", "a bar's typical move", (value) => percent(value === null ? null : Math.exp(value))],
  surge_N: ["N-bar surge", "the size of moves at this half-life, over that at 20 bars", (value) => `${hundredths(value === null ? null : Math.exp(value))}×`],
  trend_N: ["N-bar trend", "the mean return at this half-life, over the volatility", hundredths],
  weekday: ["Weekday", "in UTC", (value) => WEEKDAYS[value] ?? hundredths(value)],
  path_N: [],
  clock_sin: [],
  clock_cos: [],
};

/** {heading, meaning, format}. Any other column goes by its own name and its `values`. */
export function describeFeature(name, derived, values) {
  const [kind, bars] = [name.replace(/_\d+$/, "_N"), name.split("_").pop()];
  if (!derived || !Object.hasOwn(DERIVED, kind)) return { heading: name, format: formatOf(name, derived, values) };
  const [heading, meaning, format] = DERIVED[kind];
  return { heading: heading?.replace(/^N/, bars), meaning, format };
}
