// A job's report, in a frame that has neither this page's origin nor its key.

import { change, link } from "./address.js";
import { path, send } from "./api.js";
import { anchor, el, form, heading } from "./dom.js";
import { getJob, jobStrip } from "./jobs.js";

export async function reportView({ report: id }) {
  const job = await getJob(id);
  const [title, back] =
    job.kind === "backtest"
      ? [`Backtest of ${job.model}`, anchor(link({ model: job.model, version: job.version }), "Analogues", "button")]
      : [`Peer study of ${job.dataset}`, anchor(link({ peers: job.dataset, study: id }), "Peers", "button")];
  const subtitle = `Dataset ${job.dataset}, revision ${job.revision}`;
  if (!job.result) {
    const offer = { title: "There is no report", text: "The job did not finish." };
    return [heading(title, subtitle, back), jobStrip(job, offer, () => change({}))];
  }
  const srcdoc = await (await send("GET", path`v1/jobs/${id}/report`)).text();
  const saves = [
    download("Save the report", `${job.kind}-${id}.html`, async () => new Blob([srcdoc])),
    download("Save the rows", `${job.kind}-${id}.csv`, async () => (await send("GET", path`v1/jobs/${id}/rows`, { accept: "text/csv" })).blob()),
  ];
  return [
    heading(title, subtitle, el("div", { className: "controls" }, back, saves)),
    el("iframe", { title, sandbox: "allow-scripts", srcdoc }),
  ];
}

const download = (label, name, content) =>
  form(async () => {
    const href = URL.createObjectURL(await content());
    el("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  }, label);
