// The start: a place to drop files, and what the server holds, kept up to date.

import { link } from "./address.js";
import { get, path, write } from "./api.js";
import { anchor, button, el, fill, heading, note, row, section, table } from "./dom.js";
import { poll } from "./polling.js";
import { same, settingsOf, toTexts } from "./schema.js";
import { moment, share, subject, whole } from "./words.js";

const POLL_MS = 1000;
const COLUMNS = ["price", "returns", "high", "low", "volume"].map((name) => `states.${name}`);

export async function homeView() {
  const [health, settings] = await Promise.all([get("health"), settingsOf("ModelSpec", "dataset", "target", "horizon", ...COLUMNS)]);
  const holder = el("div");
  let shown = null;
  const refresh = async () => {
    const held = await Promise.all(["models", "datasets", "jobs"].map((one) => get(`v1/${one}`)));
    if (!same(held, shown)) fill(holder, listings(...(shown = held), settings, refresh));
  };
  await refresh();
  poll(holder, POLL_MS, refresh);
  return [
    heading("Analogues", "When did the market last look like this, and what happened next?"),
    el(
      "label",
      { className: "drop", htmlFor: "file" },
      el("strong", {}, "Drop a price file here, or choose one"),
      note("CSV, Excel or Parquet, with dates and prices or returns, of one ticker or many. It is stored on this server under a new name."),
    ),
    holder,
    el("footer", {}, `Lookalike ${health.version}, ${health.engine} engine on ${health.device}. Times are UTC.`),
  ];
}

function listings(models, datasets, jobs, settings, refresh) {
  const remover = (collection, id, what) => {
    const remove = () => write("DELETE", path`v1/${collection}/${id}`).then(refresh, (error) => alert(error.message));
    return button("Delete", () => confirm(`Delete ${what}? This cannot be undone.`) && remove(), { className: "link", ariaLabel: `Delete ${what}` });
  };
  return [
    listing("Models", ["Name", "Dataset", "Forecasts", "Settings", "Horizon", "Rows", "Version"], models.map((one) => modelRow(one, settings, remover)), 4),
    listing("Datasets", ["Name", "Explore", "Rows", "Columns", "Revision", "Updated"], datasets.map((one) => datasetRow(one, remover)), 2),
    listing("Backtests and peer studies", ["Kind", "Of", "State", "Started"], jobs.toReversed().map((one) => jobRow(one, remover)), 3),
  ];
}

const listing = (title, header, rows, textColumns) => rows.length > 0 && section(title, null, table([header, ""], rows, textColumns));
const minute = (time) => moment(`${time.slice(0, 16)}:00Z`);

function modelRow(model, settings, remover) {
  const { name, dataset, spec, rows_used, version } = model;
  const text = Object.entries(toTexts(settings, spec)).map((pair) => pair.join(": ")).join("; ");
  const cells = [dataset, subject(model), el("td", { className: "clipped", title: text }, text), [spec.horizon].flat().join(", "), whole(rows_used), version];
  return row([anchor(link({ model: name }), name), cells, remover("models", name, `the model ${name}`)]);
}

function datasetRow({ name, time, entity, rows, columns, revision, updated_at }, remover) {
  const peers = time !== null && entity !== null && anchor(link({ peers: name }), "Peers");
  const cells = [peers, whole(rows), columns.length, revision, minute(updated_at)];
  return row([anchor(link({ dataset: name }), name), cells, remover("datasets", name, `the dataset ${name}`)]);
}

function jobRow({ id, kind, model, dataset, state, progress, created_at, ended_at }, remover) {
  const [name, of] = [kind === "backtest" ? "Backtest" : "Peer study", model ?? dataset];
  const stage = state === "running" ? `running, ${share(progress)}` : state;
  return row([anchor(link({ report: id }), name), of, stage, minute(created_at), ended_at && remover("jobs", id, `this ${name.toLowerCase()} of ${of}`)]);
}
