import { count } from "../lib/format.js";
import { stateLabel, STATES } from "../lib/operation.js";
import { go, hrefWith, route } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

/** @param {string} text */
const letters = (text) => text.toLowerCase().replace(/[\s_-]/g, "");

// These are the spellings that the command line takes, and the page's own labels.
const SPELLINGS = new Map([
  ["canceled", "cancelled"],
  ["timeout", "timed_out"],
  ["awaiting", "awaiting_approval"],
  ["needsapproval", "awaiting_approval"],
]);
for (const state of STATES) SPELLINGS.set(letters(state), state);

/** The states that the URL names. A word that names none is kept as it was typed. */
export const chosenStates = () =>
  route.value.query
    .getAll("state")
    .flatMap((text) => text.split(","))
    .map((text) => SPELLINGS.get(letters(text).replace(/^state/, "")) ?? text.trim())
    .filter(Boolean);

/** @param {{counts?: Record<string, string | number>}} props */
export function StateFilter({ counts }) {
  const chosen = chosenStates();
  const choose = (/** @type {string[]} */ state) => go(hrefWith({ state, page: "" }));
  const toggle = (/** @type {string} */ state) =>
    choose(chosen.includes(state) ? chosen.filter((each) => each !== state) : [...chosen, state]);
  return html`<div class="chips" role="group" aria-label="State">
    <button aria-pressed=${!chosen.length} onClick=${() => choose([])}>All</button>
    ${STATES.map(
      (
        state,
      ) => html`<button class="tone-${state}" aria-pressed=${chosen.includes(state)} onClick=${() => toggle(state)}>
        <${Icon} name=${state} />${stateLabel(state)}
        ${counts && html` <span class="chip-count">${count(counts[state])}</span>`}
      </button>`,
    )}
  </div>`;
}
