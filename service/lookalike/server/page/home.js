// The start: a place to drop a file, and what the server holds.

import { link } from "./address.js";
import { get } from "./api.js";
import { anchor, el, heading, note, row, section, table } from "./dom.js";
import { moment, share, whole } from "./words.js";

export async function homeView() {
  const [models, datasets, jobs, health] = await Promise.all(
    ["v1/models", "v1/datasets", "v1/jobs", "health"].map((route) => get(route)),
  );
  return [
    heading("Analogues", "When did the market last look like this, and what happened next?"),
    el(
      "label",
      { className: "drop", htmlFor: "file" },
      el("strong", {}, "Drop a price file here, or choose one"),
      note("CSV, xlsx or Parquet, with a date and a price; a ticker column makes it a panel. It is stored on this server under a new name."),
    ),
    listing("Models", ["Name", "Dataset", "Target", "Horizon", "k", "Features", "Rows", "Version"], models.map(modelRow), 3),
    listing("Datasets", ["Name", "Explore", "Rows", "Columns", "Revision", "Updated"], datasets.map(datasetRow), 2),
    listing("Backtests and peer studies", ["Kind", "Of", "State", "Started"], jobs.reverse().map(jobRow), 3),
    el("footer", {}, `Lookalike ${health.version}, ${health.engine} engine on ${health.device}. Times are UTC.`),
  ];
}

const listing = (title, header, rows, textColumns) => rows.length > 0 && section(title, null, table(header, rows, textColumns));
const minute = (time) => moment(`${time.slice(0, 16)}:00Z`);

const modelRow = ({ name, dataset, target, spec, features, rows_used, version }) =>
  row([anchor(link({ model: name }), name), dataset, target, spec.horizon, spec.k, features.length, whole(rows_used), version]);

function datasetRow({ name, time, entity, rows, columns, revision, updated_at }) {
  const peers = time !== null && entity !== null && anchor(link({ peers: name }), "Peers");
  return row([anchor(link({ dataset: name }), name), peers, whole(rows), columns.length, revision, minute(updated_at)]);
}

function jobRow({ id, kind, model, dataset, state, progress, created_at }) {
  const name = kind === "backtest" ? "Backtest" : "Peer study";
  const stage = state === "running" ? `running, ${share(progress)}` : state;
  return row([anchor(link({ report: id }), name), model ?? dataset, stage, minute(created_at)]);
}
