// A backtest or peer study: start it, watch it, and read its verdict.

import { link } from "./address.js";
import { get, path, write } from "./api.js";
import { anchor, el, form, note, problem } from "./dom.js";
import { moment, share } from "./words.js";

const POLL_MS = 300;

export const getJob = (id) => get(path`v1/jobs/${id}`);
export const isActive = (job) => job?.state === "queued" || job?.state === "running";

/**
 * A strip that follows `job`, if there is one, for as long as it is in the document.
 * `offer` is {title, text, label, start}, shown without a result; `onDone` is told of one.
 */
export function jobStrip(job, offer, onDone = () => {}) {
  const strip = el("section", { ariaLive: "polite" });
  const fill = (tone, ...children) => {
    strip.className = `verdict strip ${tone}`;
    strip.replaceChildren(...children.filter(Boolean));
  };
  const poll = async (id) => {
    if (!strip.isConnected) return;
    try {
      const now = await getJob(id);
      follow(now);
      if (now.result) onDone();
    } catch (error) {
      fill("untested", problem(error));
    }
  };
  const follow = (now) => {
    if (now?.result) return fill(now.result.verdict.skill ? "skill" : "", ...verdict(now));
    if (!isActive(now)) return fill("untested", ...invitation(now, offer, follow));
    // Redrawing the whole strip would take the button from under a click.
    if (!strip.querySelector("progress")) fill("untested", ...progress(now));
    strip.querySelector("progress").value = now.progress;
    strip.querySelector("h2").textContent = now.state === "queued" ? "Waiting for earlier jobs" : `Running: ${share(now.progress)}`;
    setTimeout(poll, POLL_MS, now.id);
  };
  follow(job);
  return strip;
}

function verdict({ id, result }) {
  const held = result.band_coverage == null ? "" : `The range held ${share(result.band_coverage)} of outcomes.`;
  const text = `Out of sample, ${moment(result.start)} to ${moment(result.end)}. ${result.verdict.findings[0] ?? ""} ${held}`;
  return [el("div", {}, el("h2", {}, result.verdict.headline), note(text)), anchor(link({ report: id }), "Open the report", "button")];
}

function invitation(job, { title, text, label, start }, follow) {
  const ended = job && problem({ message: job.error?.detail ?? "The last run was cancelled." });
  return [el("div", {}, el("h2", {}, title), note(text), ended), start && form(async () => follow(await start()), label)];
}

function progress({ id }) {
  const cancel = () => write("DELETE", path`v1/jobs/${id}`, undefined, { keep: true });
  return [el("div", {}, el("h2"), el("progress")), form(cancel, "Cancel")];
}
