// Fitting a model on a dataset's prices, with the columns and lookbacks that the server suggests.

import { go } from "./address.js";
import { get, path, write } from "./api.js";
import { count, field, form, problem, section, select } from "./dom.js";
import { unusedName } from "./names.js";

const SHORT = 250; // rows; with fewer, 21 bars ahead would leave too few known outcomes
const TARGETS = [["forward_return", "Return"], ["forward_volatility", "Volatility"], ["forward_direction", "Direction"]];

const defaults = (rows) => ({ target: "forward_return", horizon: rows < SHORT ? 5 : 21, k: 20, spacing: 0 });
const suggest = (dataset, columns) => get(path`v1/datasets/${dataset}/suggestion`, columns);

const failures = new Map(); // by dataset: why its first fit failed, for its form to say

/** Returns the place to go to: the new model's or, failing that, the dataset's. */
export const fitFirst = ({ name: dataset, rows }) =>
  fitPrices(dataset, defaults(rows)).catch((error) => {
    failures.set(dataset, error);
    return { dataset };
  });

/** Returns the new model's place. A new version would change what an existing model's callers get. */
async function fitPrices(dataset, { price, volume, ...fields }) {
  const spec = { dataset, ...(await suggest(dataset, { price, volume })), ...fields };
  const name = await unusedName(dataset, "models");
  await write("PUT", path`v1/models/${name}`, spec);
  return { model: name };
}

export async function fittingSection({ name, columns, rows }) {
  const { horizon, k, spacing } = defaults(rows);
  const numbers = columns.filter((one) => one.type === "number").map((one) => one.name);
  const { states } = await suggest(name).catch(() => ({}));
  const failure = failures.has(name) && problem({ message: `The file is stored, but no model was fitted. ${failures.get(name).message}` });
  failures.delete(name);
  const fit = async (values) => {
    const counts = ["horizon", "k", "spacing"].map((key) => [key, Number(values.get(key))]);
    go(await fitPrices(name, { ...Object.fromEntries(values), ...Object.fromEntries(counts) }));
  };
  const fields = [
    field("Price", select({ name: "price", required: true }, [["", "Choose…"], ...numbers], states?.price)),
    field("Volume", select({ name: "volume" }, [["none", "None"], ...numbers], states?.volume)),
    field("Forecast", select({ name: "target" }, TARGETS)),
    field("Bars ahead", count("horizon", horizon)),
    field("Analogues", count("k", k)),
    field("Bars between them", count("spacing", spacing, 0)),
  ];
  const explanation = "States are returns, volatilities and drawdown, from past prices only. Existing models stay as they are.";
  return section("Fit a new model", explanation, failure, form(fit, "Fit", fields));
}
