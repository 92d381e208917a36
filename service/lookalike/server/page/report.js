// A job's report, in a frame that has neither this page's origin nor its key.

import { change, link } from "./address.js";
import { path, send } from "./api.js";
import { anchor, el, heading, section } from "./dom.js";
import { folded, form } from "./forms.js";
import { getJob, jobStrip, startBacktest, startStudy } from "./jobs.js";
import { placeOfStudy } from "./peer_settings.js";
import { settingsOf, toRequest, toTexts } from "./schema.js";

const SAVING_MS = 60_000; // the browser reads a download after the click

export async function reportView({ report: id }) {
  const job = await getJob(id);
  const [title, back] =
    job.kind === "backtest"
      ? [`Backtest of ${job.model}`, anchor(link({ model: job.model, version: job.version }), "Analogues", "button")]
      : [`Peer study of ${job.dataset}`, anchor(link(await placeOfStudy(job)), "Peers", "button")];
  const [subtitle, offer] = [`Dataset ${job.dataset}, revision ${job.revision}`, await rerun(job)];
  const open = (other) => change({ report: other.id });
  if (!job.result) return [heading(title, subtitle, back), jobStrip(job, offer, open)];
  const srcdoc = await (await send("GET", path`v1/jobs/${id}/report`)).text();
  const saves = [
    download("Save the report", `${job.kind}-${id}.html`, async () => new Blob([srcdoc])),
    download("Save the rows", `${job.kind}-${id}.csv`, async () => (await send("GET", path`v1/jobs/${id}/rows`, { accept: "text/csv" })).blob()),
  ];
  return [
    heading(title, subtitle, el("div", { className: "controls" }, back, saves)),
    el("iframe", { title, sandbox: "allow-scripts", srcdoc }),
    section("Another run", "This report stays as it is.", form(async (texts) => open(await offer.start(texts)), offer.label, offer.fields)),
  ];
}

async function rerun({ kind, model, version, dataset, request }) {
  const settings = await settingsOf(kind === "backtest" ? "BacktestRequest" : "PeerStudyRequest");
  const start = (asked) => (kind === "backtest" ? startBacktest(model, version, asked) : startStudy(dataset, asked));
  return {
    title: "There is no report",
    text: "The job did not finish.",
    label: "Run it again",
    fields: folded("Its settings", settings, toTexts(settings, request)),
    start: (texts) => start(toRequest(settings, texts)),
  };
}

const download = (label, name, content) =>
  form(async () => {
    const href = URL.createObjectURL(await content());
    el("a", { href, download: name }).click();
    setTimeout(URL.revokeObjectURL, SAVING_MS, href);
  }, label);
