import { count } from "../lib/format.js";
import { stateLabel } from "../lib/operation.js";
import { html } from "../lib/ui.js";

const ORDER = [
  "succeeded",
  "failed",
  "timed_out",
  "cancelled",
  "running",
  "starting",
  "awaiting_approval",
  "queued",
];

/** A group's members by state, the finished ones first. @param {{group: Group}} props */
export function StateBar({ group }) {
  const counts = group.counts ?? {};
  const states = ORDER.filter((state) => counts[state]);
  const words = (/** @type {string} */ state) =>
    `${count(counts[state])} ${stateLabel(state).toLowerCase()}`;
  const missing = (group.limits?.size ?? 0) - (group.total ?? 0) + (group.superseded ?? 0);
  return html`<span class="state-bar" role="img" aria-label=${states.map(words).join(", ") || "No members"}>
    ${states.map((state) => html`<span key=${state} class="tone-${state}" title=${words(state)} style=${{ flexGrow: counts[state] }}></span>`)}
    ${missing > 0 && html`<span class="missing" style=${{ flexGrow: missing }}></span>`}
  </span>`;
}

/** How many members have ended, of how many there are or will be. @param {Group} group */
export function groupProgress({ counts = {}, total = 0, superseded = 0, limits }) {
  const ended = ORDER.slice(0, 4).reduce((all, state) => all + (counts[state] ?? 0), 0);
  return { ended, total: Math.max(total, (limits?.size ?? 0) + superseded) };
}
