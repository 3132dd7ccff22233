import { briefReason } from "../lib/explain.js";
import { progressOf, stateOf } from "../lib/operation.js";
import { silenceWarning } from "../lib/silence.js";
import { html } from "../lib/ui.js";
import { Bar } from "./bar.js";
import { Reason } from "./reason.js";

/** What an operation is doing, or why it is not, in the height of a row. @param {{operation: Operation, now: number, supply?: import("../lib/shortage.js").Supply}} props */
export function Activity({ operation, now, supply }) {
  // A job need not call start(), so one that is starting may have progress too.
  const moving = ["starting", "running"].includes(stateOf(operation)) && !operation.cancelRequested;
  const progress = operation.done ? undefined : progressOf(operation);
  const steps = progress && progress.text + (progress.fraction === undefined ? " so far" : "");
  const text =
    steps && moving
      ? [steps, operation.progress?.message].filter(Boolean).join(" · ")
      : briefReason(operation, now, supply);
  const silence = silenceWarning(operation);
  return html`<div class="activity">
    ${
      progress?.fraction !== undefined &&
      html`<span class="meter">
      <${Bar} fraction=${progress.fraction} label="Progress of ${operation.id}" />
      <span>${Math.floor(progress.fraction * 100)}%</span>
    </span>`
    }
    <span class="clip" title=${text}>${silence && html`<strong class="silent">${silence}</strong> · `}<${Reason} operation=${operation} text=${text} /></span>
  </div>`;
}
