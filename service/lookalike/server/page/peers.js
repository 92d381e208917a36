// A panel's peers at a date, and whether peers have estimated better than a stock's own history.

import { change, link, replace } from "./address.js";
import { get, orAbsent, path, withoutFaulty, write } from "./api.js";
import { anchor, caution, el, field, heading, input, problem, select, worded } from "./dom.js";
import { folded, form, submit } from "./forms.js";
import { bestJob, getJob, jobStrip, startStudy } from "./jobs.js";
import { peerEvidence } from "./peer_evidence.js";
import { findsSamePeers, joinsOf, peerSettings, placeOfStudy, settingsSection, specOf, unusual } from "./peer_settings.js";
import { toRequest } from "./schema.js";
import { moment, plural } from "./words.js";

const YEAR_MS = 365.25 * 86_400_000;

export async function peersView(given) {
  const [dataset, datasets, settings, place] = await Promise.all([get(path`v1/datasets/${given.peers}`), get("v1/datasets"), peerSettings(), spelledOut(given)]);
  const [spec, choices] = [specOf(place, settings), settingsSection(dataset, datasets, place, settings)];
  const top = (time, controls) => {
    const what = `Peers: the entities with the most similar characteristics on ${time ? moment(time) : "a date"}`;
    const subtitle = [[what, ...unusual(spec, datasets, settings), ""].join(" · "), anchor(link({ dataset: dataset.name }), "data")];
    return [heading(dataset.name, subtitle, controls), dataset.notes.map((text) => caution(worded(text)))];
  };
  if (spec.features.length === 0) return [top(), choices];
  const find = (asked) => write("POST", path`v1/datasets/${dataset.name}/peers`, { ...spec, ...asked, characteristics: true });
  const [{ reply, error }, study] = await Promise.all([withoutFaulty(find, { as_of: place.as_of }), lastStudy(dataset, datasets, spec, settings)]);
  const results = reply?.results ?? [];
  const own = results.find((one) => one.entity === place.entity);
  const shown = own ?? results.find((one) => one.own_mean !== null) ?? results[0];
  if (error) return [top(null, controls(place, results, place.entity ?? shown?.entity)), problem(error), choices];
  return [
    top(reply.time, controls(place, results, shown.entity)),
    place.entity && !own && caution(`${place.entity} has no row on this date, so this is ${shown.entity}.`),
    new Date(place.as_of) - new Date(reply.time) > YEAR_MS / reply.periods_per_year && caution(`The last date by ${place.as_of} is ${moment(reply.time)}.`),
    peerEvidence(shown, reply, spec.features, jobStrip(study, offer(dataset, spec, settings))),
    choices,
    el("footer", {}, `Estimates use the ${plural(reply.window, "period")} up to the date, and are annualised at ${reply.periods_per_year} periods a year.`),
  ];
}

/** A link may name a study in place of its settings. */
async function spelledOut({ study, ...place }) {
  const job = study && place.feature.length === 0 && (await getJob(study).catch(orAbsent));
  return job ? replace({ ...(await placeOfStudy(job)), ...place, feature: job.request?.features ?? [] }) : place;
}

function controls({ as_of }, results, entity) {
  const entities = entity && select({ id: "entity", name: "entity", onchange: submit }, results.map((one) => one.entity), entity);
  return form(change, "Show", entities && field("Entity", entities), field("As of (UTC)", input("as_of", as_of, "Latest")));
}

function lastStudy(dataset, datasets, spec, settings) {
  const used = [dataset, ...joinsOf(spec, datasets).map((one) => one.stored)];
  const since = Math.max(...used.map((one) => new Date(one.updated_at)));
  const isOfData = (job) => job.kind === "peer_study" && job.dataset === dataset.name && job.revision === dataset.revision;
  return bestJob(since, (job) => isOfData(job) && findsSamePeers(job.request, spec, settings));
}

const offer = ({ name }, spec, { own }) => ({
  title: "Not tested yet: similar stocks need not have similar returns",
  text: "A peer study steps through time, and scores peer estimates against each entity's own history and the grand mean.",
  label: "Run a peer study",
  fields: folded("Its dates", own),
  start: (texts) => startStudy(name, { ...spec, ...toRequest(own, texts) }),
});
