// Forms, a control for any of the API's settings, and the way from a message's advice to its control.

import { el, field, problem, select, worded } from "./dom.js";
import { written } from "./schema.js";

/** A form that waits for `action(texts, data)`, and shows why if it fails. */
export function form(action, label, ...fields) {
  const [button, failure] = [el("button", {}, label), el("div", { className: "failure" })];
  const onsubmit = async (event) => {
    event.preventDefault();
    const data = new FormData(event.target);
    button.disabled = true;
    failure.replaceChildren();
    try {
      await action(Object.fromEntries(data), data);
    } catch (error) {
      failure.append(problem(error));
      markAdvice();
    }
    button.disabled = false;
  };
  const [inline, folded] = [false, true].map((wanted) => fields.flat().filter((one) => one instanceof HTMLDetailsElement === wanted));
  return el("form", { className: "controls", onsubmit }, inline, button, failure, folded);
}

export const submit = (event) => event.target.form.requestSubmit();

/** A control for each of `settings`, folded away. Those with `texts` come first. */
export function folded(title, settings, texts = {}) {
  const one = (setting) => {
    const line = field(setting.name, control(setting, texts[setting.name]));
    line.append(el("small", {}, worded(setting.description)));
    return line;
  };
  const [given, others] = [true, false].map((wanted) => settings.filter(({ name }) => name in texts === wanted));
  return el("details", {}, el("summary", {}, title), el("div", { className: "settings" }, [...given, ...others].map(one)));
}

/** Unfolds and marks each control that a message in the view names. */
export function markAdvice() {
  for (const one of document.querySelectorAll(".advised")) one.classList.remove("advised");
  for (const message of document.querySelectorAll("main .problem")) {
    const names = [...message.querySelectorAll("code")].map((one) => one.textContent);
    // Several forms may have a setting of one name: the message's own comes first.
    const sections = [message.closest("section") ?? [], ...document.querySelectorAll("section:not(.strip)")].flat();
    const near = sections.flatMap((one) => [...one.querySelectorAll(".field [name]")]);
    for (const input of names.flatMap((name) => near.find((one) => [name, `states.${name}`].includes(one.name)) ?? [])) {
      input.parentElement.classList.add("advised");
      input.closest("details")?.setAttribute("open", "");
    }
  }
}

function control({ name, kinds, fallback }, value = "") {
  const usual = written(fallback ?? "", kinds).replace(/^(""|{}|\[])$/, "");
  const choices = kinds.map((one) => (one.type === "boolean" ? ["true", "false"] : one.enum));
  if (choices.every(Boolean)) return select({ name, ariaLabel: name }, [["", usual ? `Default: ${usual}` : "Default"], ...choices.flat()], value);
  return el("input", { name, ariaLabel: name, value, placeholder: usual, autocapitalize: "off", spellcheck: false });
}
