// Fitting a new model, from the settings that the server suggests or from another model's.

import { go } from "./address.js";
import { get, path, write } from "./api.js";
import { el, field, input, problem, section, select } from "./dom.js";
import { folded, form, submit } from "./forms.js";
import { startBacktest } from "./jobs.js";
import { numbersOf, unusedName } from "./names.js";
import { same, settingsOf, toRequest, toTexts } from "./schema.js";
import { TARGETS } from "./words.js";

const MAIN = ["states.price", "states.returns", "states.jumps", "target", "horizon"];
const JUMPS = [["", "Choose…"], ["ignore", "Splits: take them out"], ["keep", "Real moves: keep them"]];

const failures = new Map(); // by dataset: why its first fit failed, for its form to say

const modelSettings = () => settingsOf("ModelSpec", "dataset");
const suggest = (dataset, columns) => get(path`v1/datasets/${dataset}/suggestion`, { ...columns, details: true });

async function suggested(dataset, columns) {
  const { states, details } = await suggest(dataset, columns);
  return toTexts(await modelSettings(), { states, horizon: details.horizon });
}

/** Returns the place to go to: the new model's or, failing that, the dataset's. */
export async function fitFirst({ name: dataset }) {
  try {
    return await fit(dataset, await suggested(dataset), dataset);
  } catch (error) {
    failures.set(dataset, error);
    return { dataset };
  }
}

/** Goes to a model like this one but for `changes` to its spec: one made earlier, or else a new one. */
export async function vary({ name, dataset, spec, created_at }, changes, how) {
  const [settings, models] = await Promise.all([modelSettings(), get("v1/models")]);
  const texts = toTexts(settings, { ...spec, ...changes });
  const made = models.find((one) => one.dataset === dataset && one.created_at > created_at && same(toTexts(settings, one.spec), texts));
  go(made ? { model: made.name } : await fit(dataset, texts, `${name}, ${how}`));
}

/** Starts its backtest too, and returns its place. A new version would change what an existing model's callers get. */
async function fit(dataset, texts, wanted) {
  const spec = { dataset, ...toRequest(await modelSettings(), texts) };
  if (spec.states && !spec.features && (spec.method ? spec.method === "plain" : spec.k)) {
    // The plain method's default lookbacks are too long for a short file.
    const { price, returns, volume = "none" } = spec.states;
    const { features, missing } = await suggest(dataset, { price, returns, volume });
    Object.assign(spec, { features, missing: spec.missing ?? missing });
  }
  const name = await unusedName(wanted, "models");
  const { version } = await write("PUT", path`v1/models/${name}`, spec);
  await startBacktest(name, version, {}).catch(() => {}); // the model's view offers it again, and says why not
  return { model: name };
}

/** The form starts from the spec of `model`, or without one from the suggestion. */
export async function fittingSection(dataset, model) {
  const [settings, numbers] = [await modelSettings(), numbersOf(dataset)];
  const texts = model ? toTexts(settings, model.spec) : await suggested(dataset.name).catch(() => ({}));
  const fitWith = async ({ name, ...given }) => {
    failure.remove();
    go(await fit(dataset.name, given, name.trim() || nameOf((model ?? dataset).name, given, texts)));
  };
  const source = (name, title) => field(title, select({ name, onchange: ({ target }) => follow(dataset.name, target) }, [["", "None"], ...numbers], texts[name]));
  const jumps = field("Those moves are", select({ name: "states.jumps", onchange: submit }, JUMPS, texts["states.jumps"]));
  jumps.classList.toggle("question", !texts["states.jumps"]);
  const fields = [
    jumps,
    source("states.price", "Prices"),
    source("states.returns", "or returns"),
    field("Forecast", select({ name: "target" }, [["", "Return"], ...Object.entries(TARGETS).slice(1), ...numbers], texts.target)),
    field("Bars ahead", input("horizon", texts.horizon)),
    field("Name", input("name", "", "From its settings")),
    folded("All settings", settings.filter((one) => !MAIN.includes(one.name)), texts),
  ];
  const error = failures.get(dataset.name);
  failures.delete(dataset.name);
  const failure = el("div", {}, error && problem({ message: `The file is stored, but no model was fitted. ${error.message}` }));
  return section(model ? "Fit another model" : "Fit a model", "Existing models stay as they are.", failure, form(fitWith, "Fit", fields));
}

/** Highs, lows and volumes belong to one price, so choosing another replaces them. */
async function follow(dataset, { name, value, form: { elements } }) {
  const others = [...elements].filter((one) => one.name.startsWith("states.") && one.name !== name);
  const ofColumn = others.filter((one) => value || !MAIN.includes(one.name));
  for (const one of ofColumn) one.value = "";
  const texts = value ? await suggested(dataset, { [name.split(".")[1]]: value }).catch(() => ({})) : {};
  for (const one of [...ofColumn, elements.horizon]) one.value ||= texts[one.name] ?? "";
}

/** What was changed tells one model from the next. */
function nameOf(stem, given, before) {
  const changed = Object.entries(given).filter(([name, text]) => text !== (before[name] ?? "") && !name.startsWith("states."));
  const words = ([name, text]) => (name === "target" ? (TARGETS[text || "forward_return"]?.toLowerCase() ?? text) : `${name} ${text || "default"}`);
  const source = given["states.price"] || given["states.returns"];
  const isOther = source && source !== (before["states.price"] ?? before["states.returns"]);
  return [stem, isOther && source, ...changed.slice(0, 3).map(words)].filter(Boolean).join(", ");
}
