// Shows the view that the URL names, and takes files from anywhere in the window.

import { current } from "./address.js";
import { releaseCharts } from "./charts.js";
import { datasetView } from "./dataset.js";
import { anchor, problem, show } from "./dom.js";
import { markAdvice } from "./forms.js";
import { homeView } from "./home.js";
import { forgetKey, storedKey } from "./key.js";
import { modelView } from "./model.js";
import { peersView } from "./peers.js";
import { reportView } from "./report.js";
import { refusedView, take } from "./upload.js";

const VIEWS = { report: reportView, model: modelView, peers: peersView, dataset: datasetView, refused: refusedView };
const [main, status, picker, forget] = ["main", "#status", "#file", "#forget"].map((one) => document.querySelector(one));
let newest = null;
let shown = null;

/** The old view stays until the new one is ready. */
async function follow() {
  const place = (newest = current());
  const kind = Object.keys(VIEWS).find((name) => name in place);
  status.textContent = "Loading…";
  main.ariaBusy = "true";
  const content = await (VIEWS[kind] ?? homeView)(place).catch((error) => [problem(error), anchor("#", "Back to the models and data")]);
  if (place !== newest) return;
  const [focused, subject] = [document.activeElement?.id, [kind, place[kind], place.entity].join()];
  releaseCharts(main);
  show(main, content);
  markAdvice();
  if (subject !== shown) scrollTo(0, 0);
  shown = subject;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  document.title = [main.querySelector("h1")?.textContent, "Lookalike"].filter(Boolean).join(" · ");
  status.textContent = "";
  forget.hidden = storedKey() === null;
  main.ariaBusy = "false";
}

addEventListener("hashchange", follow);
// A link to where one already is, such as home after an error, fires no hashchange.
addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === (location.hash || "#") && follow());
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  [...event.dataTransfer.files].forEach(take);
});
picker.addEventListener("change", () => {
  [...picker.files].forEach(take);
  picker.value = "";
});
forget.addEventListener("click", () => {
  forgetKey();
  location.reload();
});
follow();
