// The API key: asked for once, and kept for this tab only.

import { el } from "./dom.js";

const ITEM = "lookalike-key";
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);
export const forgetKey = () => sessionStorage.removeItem(ITEM);

/** Resolves once a key is given. Requests that were refused together share one prompt. */
export function askForKey(wasWrong) {
  asking ??= new Promise((resolve) => {
    const input = el("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
    const onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(ITEM, input.value.trim());
      dialog.remove();
      asking = null;
      resolve();
    };
    const form = el(
      "form",
      { onsubmit },
      el("h2", {}, "This server needs an API key"),
      el("p", {}, "It is LOOKALIKE_API_KEY, or the file api-key in the server's data directory. This tab keeps it until it closes."),
      wasWrong && el("p", { className: "wrong", role: "alert" }, "That key is wrong."),
      el("label", {}, "API key", input),
      el("button", {}, "Continue"),
    );
    // Nothing works without the key, so Escape does not dismiss the prompt.
    const dialog = el("dialog", { onclose: () => dialog.isConnected && dialog.showModal() }, form);
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
