// Each dropped file becomes a dataset and a model, under unused names, while the page stays in use.

import { go, link } from "./address.js";
import { path, write } from "./api.js";
import { anchor, button, el, fill, heading, problem, section } from "./dom.js";
import { fitFirst } from "./fitting.js";
import { folded, form } from "./forms.js";
import { unusedName } from "./names.js";
import { parametersOf } from "./schema.js";

const refused = []; // {file, error}, kept so that each can be read again with options
const stored = new Map(); // files by dataset, likewise
let last = Promise.resolve();

/** The outcome opens only if the user has stayed where they dropped the file. Otherwise it waits as a link. */
export function take(file) {
  const [line, from] = [el("li", { ariaBusy: "true" }, `Reading ${file.name}…`), location.hash];
  document.querySelector("#uploads").append(line);
  // In turn, or two files could be given one name.
  last = last.then(async () => {
    const place = await store(file).then(fitFirst, (error) => ({ refused: refused.push({ file, error }) }));
    if (location.hash === from) {
      line.remove();
      return go(place);
    }
    const outcome = anchor(link(place), `${file.name} ${place.model ? "is ready" : "needs an answer"}`);
    Object.assign(fill(line, outcome, button("×", null, { ariaLabel: "Dismiss" })), { ariaBusy: "false", onclick: () => line.remove() });
  });
}

export async function refusedView(place) {
  if (!(place.refused - 1 in refused)) throw new Error("The page no longer holds that file; drop it again.");
  const { file, error } = refused[place.refused - 1];
  return [heading(file.name, "The file was not stored."), await rereading(file, "Fill in only what the message asks for.", problem(error))];
}

/** For as long as the page holds the dataset's file. */
export const rereadingSection = ({ name }) => stored.has(name) && rereading(stored.get(name), "It is stored again, under a new name.");

async function rereading(file, explanation, message) {
  const again = async (texts) => {
    message?.remove();
    go(await fitFirst(await store(file, texts)));
  };
  return section("Say how to read the file", explanation, message, form(again, "Read it again", await readOptions()));
}

export const readOptions = async () => folded("Read options", await parametersOf("put", "/v1/datasets/{name}", "replace", "find_keys", "upload"));

export async function store(file, options = {}) {
  const name = await unusedName(file.name.replace(/\.[^.]*$/, ""), "datasets", "models");
  stored.set(name, file);
  return write("PUT", path`v1/datasets/${name}`, file, { ...options, find_keys: true });
}
