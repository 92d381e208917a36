// Shows the view that the URL names, and takes files from anywhere in the window.

import { current } from "./address.js";
import { show } from "./charts.js";
import { datasetView } from "./dataset.js";
import { anchor, problem } from "./dom.js";
import { homeView } from "./home.js";
import { forgetKey, storedKey } from "./key.js";
import { modelView } from "./model.js";
import { peersView } from "./peers.js";
import { reportView } from "./report.js";
import { uploadView } from "./upload.js";

const VIEWS = { report: reportView, model: modelView, peers: peersView, dataset: datasetView };
const [main, status, picker, forget] = ["main", "#status", "#file", "#forget"].map((one) => document.querySelector(one));
let newest = null;

/** The old view stays until the new one is ready. A view that gives nothing has moved on. */
async function render(view, doing) {
  const ticket = (newest = Symbol());
  status.textContent = doing;
  main.ariaBusy = "true";
  const content = await view().catch((error) => [problem(error), anchor("#", "Back to the models and data")]);
  if (ticket !== newest || !content) return;
  const focused = document.activeElement?.id;
  show(main, content);
  document.getElementById(focused)?.focus({ preventScroll: true });
  status.textContent = "";
  forget.hidden = storedKey() === null;
  main.ariaBusy = "false";
}

function follow() {
  const place = current();
  const view = VIEWS[Object.keys(VIEWS).find((name) => name in place)] ?? homeView;
  render(() => view(place), "Loading…");
}

function take(file) {
  if (file) render(() => uploadView(file), `Reading ${file.name}…`);
}

addEventListener("hashchange", follow);
// A link to where one already is, such as home from a failed upload, fires no hashchange.
addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === (location.hash || "#") && follow());
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  take(event.dataTransfer.files[0]);
});
picker.addEventListener("change", () => {
  take(picker.files[0]);
  picker.value = "";
});
forget.addEventListener("click", () => {
  forgetKey();
  location.reload();
});
follow();
