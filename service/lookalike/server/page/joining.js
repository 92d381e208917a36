// A second file's columns as further features of a model, each as it was known.

import { get } from "./api.js";
import { chip, el, field, fill, input, note, select } from "./dom.js";
import { vary } from "./fitting.js";
import { form, submit } from "./forms.js";
import { numbersOf } from "./names.js";
import { readOptions, store } from "./upload.js";

export async function joinSection(model, own) {
  const timed = (await get("v1/datasets")).filter((one) => one.time !== null && one.name !== own.name);
  const [chips, picker] = [el("div", { className: "chips" }), el("span")];
  const choose = (name) => {
    const chosen = timed.find((one) => one.name === name);
    const onchange = ({ target }) => choose(target.value);
    fill(picker, field("Dataset", select({ name: "dataset", required: true, onchange }, [["", "Choose…"], ...timed.map((one) => one.name)], name)));
    fill(chips, chosen && numbersOf(chosen).map((column) => chip("column", column)));
  };
  const read = async ({ file, ...options }) => {
    timed.push(await store(file, options));
    choose(timed.at(-1).name);
  };
  const file = el("input", { type: "file", name: "file", required: true, onchange: submit });
  choose("");
  return el(
    "section",
    {},
    el(
      "details",
      {},
      el("summary", {}, el("h2", {}, "Add a second file")),
      note("Macro data or accounts, say. Each row gets the latest values known at its time, and the analogues must be alike in those too."),
      form(read, "Read it", field("File", file), await readOptions()),
      form((texts, data) => join(model, own, texts, data.getAll("column")), "Fit with these", picker, field("Published later by", input("delay", "", "such as 1mo or 45d")), chips),
    ),
  );
}

function join(model, own, { dataset, delay }, columns) {
  if (columns.length === 0) throw new Error("Tick at least one column to compare.");
  const taken = [...own.columns.map((one) => one.name), ...model.features].map((name) => name.toLowerCase());
  const prefix = columns.some((name) => taken.includes(name.toLowerCase())) ? `${dataset} ` : "";
  const joins = [...model.spec.joins, { dataset, columns, prefix, delay: delay.trim() || null }];
  return vary(model, { joins, features: [...model.features, ...columns.map((name) => prefix + name)] }, `with ${dataset}`);
}
