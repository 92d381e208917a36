// A dropped file becomes a dataset and a model, each under an unused name.

import { go } from "./address.js";
import { path, write } from "./api.js";
import { el, field, form, heading, problem, section, select } from "./dom.js";
import { fitFirst } from "./fitting.js";
import { unusedName } from "./names.js";

const AUTOMATIC = ["", "Automatic"];

export async function uploadView(file) {
  try {
    return await upload(file, {});
  } catch (error) {
    return [heading(file.name, "The file was not stored."), problem(error), error.status === 422 && retry(file)];
  }
}

/** Goes on to the analogues, or to the dataset's own form if the usual settings do not fit. */
async function upload(file, options) {
  const name = await unusedName(file.name.replace(/\.[^.]*$/, ""), "datasets", "models");
  const dataset = await write("PUT", path`v1/datasets/${name}`, file, { ...options, find_keys: true });
  go(await fitFirst(dataset));
}

function retry(file) {
  const text = (name, placeholder) => field(name, el("input", { name, placeholder }));
  const choice = (name, ...options) => field(name, select({ name }, [AUTOMATIC, ...options]));
  const fields = [
    text("time", "Date"),
    text("entity", "Ticker"),
    choice("date_order", "dmy", "mdy", "ymd"),
    choice("decimal", ".", ","),
    choice("header", "true", "false"),
    text("names", "Date,Close,Volume"),
    text("time_format", "%d/%m/%Y"),
    text("timezone", "America/New_York"),
    text("known_after", "30m"),
    text("encoding", "cp1251"),
    text("table", "1"),
  ];
  const again = form((values) => upload(file, Object.fromEntries(values)), "Read it again", fields);
  return section("Say how to read it", "Fill in only what the message asks for.", again);
}
