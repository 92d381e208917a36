// A dataset: how its file was read, and what can be done with it.

import { link } from "./address.js";
import { get, path } from "./api.js";
import { anchor, el, heading, note, row, section, table, worded } from "./dom.js";
import { fittingSection } from "./fitting.js";
import { rereadingSection } from "./upload.js";
import { plural, whole } from "./words.js";

export async function datasetView(place) {
  const [dataset, all] = await Promise.all([get(path`v1/datasets/${place.dataset}`), get("v1/models")]);
  const { name, time, entity } = dataset;
  const models = all.filter((model) => model.dataset === name);
  const links = [
    models.map((model) => anchor(link({ model: model.name }), `Analogues: ${model.name}`, "button")),
    time !== null && entity !== null && anchor(link({ peers: name }), "Peers", "button"),
  ];
  const role = (column) => (column === time ? "time" : column === entity ? "entity" : "");
  const rows = dataset.columns.map((one) => row([one.name, role(one.name), one.type, one.read_as, whole(one.missing)]));
  return [
    heading(name, `Dataset of ${plural(dataset.rows, "row")}, revision ${dataset.revision}`, el("div", { className: "controls" }, links)),
    time !== null && (await fittingSection(dataset)),
    section("How it was read", null, dataset.notes.map(worded).map(note), table(["Column", "Role", "Type", "Read as", "Missing"], rows, 4)),
    await rereadingSection(dataset),
  ];
}
