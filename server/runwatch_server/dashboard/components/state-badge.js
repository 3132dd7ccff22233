import { stateLabel } from "../lib/operation.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

/** A state, by shape, word and colour. @param {{state: string, text?: string, compact?: boolean}} props */
export function StateBadge({ state, text = stateLabel(state), compact }) {
  return html`<span class="state tone-${state}" title=${compact ? text : undefined}>
    <${Icon} name=${state} /><span class=${compact ? "hidden" : ""}>${text}</span>
  </span>`;
}
