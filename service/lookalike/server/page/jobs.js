// A backtest or peer study: start it, watch it, and read its verdict.

import { link } from "./address.js";
import { get, orAbsent, path, write } from "./api.js";
import { anchor, el, fill, note, problem } from "./dom.js";
import { form, markAdvice } from "./forms.js";
import { poll } from "./polling.js";
import { moment, share } from "./words.js";

const POLL_MS = 300;

export const getJob = (id) => get(path`v1/jobs/${id}`);
export const isActive = (job) => job?.state === "queued" || job?.state === "running";
const isPartial = ({ request }) => Boolean(request?.start || request?.end);

export const startBacktest = (model, version, request) => write("POST", path`v1/models/${model}/backtests`, request, { version });
export const startStudy = (dataset, request) => write("POST", path`v1/datasets/${dataset}/peer-studies`, request);

/**
 * Of the jobs that `isOwn` accepts, the one to show: of the whole history if there is one.
 * Only those started `since` count, for a deleted model's or dataset's name and numbers can be used again.
 */
export async function bestJob(since, isOwn) {
  const own = (await get("v1/jobs")).filter((job) => new Date(job.created_at) >= new Date(since) && isOwn(job));
  const sound = own.filter((job) => isActive(job) || job.state === "done");
  const job = sound.findLast((one) => !isPartial(one)) ?? sound.at(-1) ?? own.at(-1);
  return job && getJob(job.id).catch(orAbsent);
}

/**
 * A strip that follows `job`, if there is one, for as long as it is in the document.
 * `offer` is {title, text, label, fields, start}, shown without a result, and may name which `outcome` to judge.
 * `onChange` is told when a job starts or ends.
 */
export function jobStrip(job, offer, onChange = () => {}) {
  const strip = el("section", { ariaLive: "polite" });
  const show = (tone, ...children) => (fill(strip, children).className = `verdict strip ${tone}`);
  const start = async (texts) => {
    const started = await offer.start(texts);
    follow(started);
    if (strip.isConnected) onChange(started);
  };
  const starter = () => form(start, offer.label, offer.fields);
  const follow = (now) => {
    const result = now?.result?.outcomes?.[offer.outcome] ?? now?.result;
    if (result) return show(result.verdict.skill ? "skill" : "", verdict(now.id, result), isPartial(now) && starter());
    if (!isActive(now)) return show("untested", invitation(now, offer), starter());
    // Redrawing the whole strip would take the button from under a click.
    show("untested", progress(now));
    advance(strip, now);
    poll(strip, POLL_MS, async () => {
      const later = await getJob(now.id).catch(orAbsent);
      if (isActive(later)) return advance(strip, later);
      follow(later);
      markAdvice();
      if (later && strip.isConnected) onChange(later);
      return false;
    });
  };
  follow(job);
  return strip;
}

function verdict(id, result) {
  const { headline, findings, range, leak } = result.verdict;
  const text = `Out of sample, ${moment(result.start)} to ${moment(result.end)}. ${findings[0] ?? ""}`;
  return [el("div", {}, !leak && range && el("h2", {}, range), el("h2", {}, headline), note(text)), anchor(link({ report: id }), "Open the report", "button")];
}

function invitation(job, { title, text }) {
  const ended = job && problem({ message: job.error?.detail ?? "The last run was cancelled." });
  return el("div", {}, el("h2", {}, title), note(text), ended);
}

function progress({ id }) {
  const cancel = () => write("DELETE", path`v1/jobs/${id}`, undefined, { keep: true });
  return [el("div", {}, el("h2"), el("progress")), form(cancel, "Cancel")];
}

function advance(strip, { kind, state, progress }) {
  const doing = kind === "backtest" ? "Testing such forecasts on the past" : "Testing such peers on the past";
  strip.querySelector("progress").value = progress;
  strip.querySelector("h2").textContent = state === "queued" ? "Waiting for earlier jobs" : `${doing}: ${share(progress)}`;
}
