// Keeping part of a view up to date, through any outage.

import { isPassing } from "./api.js";
import { el, problem, whenShown } from "./dom.js";

const RETRY_MS = 1000;

/** Calls `step` every `pause` ms while `holder` is in the document, until it returns false. */
export const poll = (holder, pause, step) => whenShown(holder, () => repeat(holder, pause, step));

async function repeat(holder, pause, step) {
  const waiting = el("p", { className: "note waiting", role: "status" }, "The server is not answering. Trying again…");
  for (let wait = pause; ; ) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (!holder.isConnected) return;
    try {
      if ((await step()) === false) return;
      waiting.remove();
      wait = pause;
    } catch (error) {
      if (!isPassing(error)) return holder.replaceChildren(problem(error));
      holder.append(waiting);
      wait = RETRY_MS;
    }
  }
}
