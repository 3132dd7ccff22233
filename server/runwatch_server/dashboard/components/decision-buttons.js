import { askToDecide } from "../actions/operations.js";
import { html } from "../lib/ui.js";

/** @param {{operation: Operation}} props */
export function DecisionButtons({ operation }) {
  return html`<button onClick=${() => askToDecide(operation, false)}>Reject</button>
    <button class="primary" onClick=${() => askToDecide(operation, true)}>Approve</button>`;
}
