// What makes a peer: between the URL, the form and the API's requests.

import { go } from "./address.js";
import { button, chip, el, field, input, section, select } from "./dom.js";
import { folded, form } from "./forms.js";
import { numbersOf } from "./names.js";
import { same, settingsOf, toRequest, toTexts } from "./schema.js";

const TIMINGS = [["", "Choose…"], ["trailing", "ended at its row's date"], ["forward", "ends at the next date"]];
const MAIN = ["returns", "returns_timing", "k"];

/** `shared` decide the peers, with the features; `own` are a study's alone. */
export async function peerSettings() {
  const [ofDate, ofStudy] = await Promise.all([settingsOf("PeersRequest", "covariance"), settingsOf("PeerStudyRequest", "features")]);
  const isIn = (settings) => (one) => settings.some(({ name }) => name === one.name);
  return { shared: ofDate.filter(isIn(ofStudy)), own: ofStudy.filter((one) => !isIn(ofDate)(one)) };
}

export const specOf = (place, { shared }) => ({ ...toRequest(shared, place), features: place.feature });

/** Those of a spec's joins whose datasets exist, each with its dataset as `stored`. */
export const joinsOf = ({ joins = [] }, datasets) =>
  [joins].flat().map((one) => ({ ...one, stored: datasets.find(({ name }) => name === one?.dataset) })).filter((one) => one.stored);

/** The URL names the settings and not the job, so that it outlives the job. */
export async function placeOfStudy({ dataset, request }) {
  const { shared } = await peerSettings();
  return { peers: dataset, feature: request?.features ?? [], ...toTexts(shared, reported(request)) };
}

/** Whether a study's request finds the peers of `spec`. Features have an order only where something else follows it. */
export function findsSamePeers(request, spec, { shared }) {
  const essence = (one) => [toTexts(shared, one), one.matrix || Array.isArray(one.feature_weights) ? one.features : one.features?.toSorted()];
  return same(essence(reported(request)), essence(spec));
}

const reported = (request) => ({ ...request, k: [request?.k].flat()[0] });

/** No feature is ticked and no timing is assumed: either guess could look ahead. */
export function settingsSection(dataset, datasets, place, { shared }) {
  const numbers = numbersOf(dataset);
  const joins = joinsOf(toRequest(shared, place), datasets);
  const joined = joins.flatMap(({ prefix = "", columns, stored }) => (columns ?? numbersOf(stored)).map((name) => prefix + name));
  const guess = place.returns ?? numbers.find((one) => /^ret(urn)?s?$/i.test(one));
  const returns = select({ name: "returns", required: true }, [["", "Choose…"], ...numbers], guess);
  const chips = [...new Set([...place.feature, ...numbers, ...joined])].map((name) => chip("feature", name, place.feature.includes(name)));
  const tickAll = () => chips.forEach(({ control }) => (control.checked = control.value !== returns.value));
  const find = (texts, data) => {
    if (!data.has("feature")) throw new Error("Tick at least one characteristic to compare.");
    go({ peers: dataset.name, ...texts, feature: data.getAll("feature"), entity: place.entity, as_of: place.as_of });
  };
  const join = ({ target }) => {
    const data = new FormData(target.form);
    const all = [...joins.map(({ stored, ...one }) => one), { dataset: target.value }];
    go({ ...place, ...Object.fromEntries(data), feature: data.getAll("feature"), joins: JSON.stringify(all) });
  };
  const joinable = datasets.filter((one) => one.entity !== null && one.time !== null && one.name !== dataset.name).map((one) => one.name);
  const others = shared.filter((one) => !MAIN.includes(one.name));
  const fields = [
    el("div", { className: "chips" }, chips, button("All", tickAll)),
    field("Returns", returns),
    field("A row's return", select({ name: "returns_timing", required: true }, TIMINGS, place.returns_timing)),
    field("Peers", input("k", place.k, shared.find((one) => one.name === "k").fallback)),
    joinable.length > 0 && field("Add characteristics from", select({ onchange: join }, [["", "Another dataset…"], ...joinable])),
    folded("All settings", others, place),
  ];
  return section("What makes a peer", "Tick the characteristics to compare. Each must have been known on its row's date.", form(find, "Find peers", fields));
}

/** The settings beyond the main ones, for the heading. */
export function unusual(spec, datasets, { shared }) {
  const texts = Object.entries(toTexts(shared, spec)).filter(([name]) => ![...MAIN, "joins"].includes(name));
  return [...joinsOf(spec, datasets).map((one) => `with ${one.dataset}`), ...texts.map((pair) => pair.join(": "))];
}
