import { usePoll } from "../hooks/use-poll.js";
import { count, plural } from "../lib/format.js";
import { html } from "../lib/ui.js";

/** @typedef {import("../api/reach.js").Reach} Counted */

/** @param {Counted} reach @param {string} [noun] */
function sentence({ named, all, partial }, noun) {
  const operations = plural(all, "unfinished operation");
  if (partial) {
    const least = all ? `As of now, this stops at least ${operations}. ` : "";
    return `${least}The group is too large to count all that is below its members.`;
  }
  if (!all) return "As of now, there is nothing left to stop.";
  const below = count(all - named);
  if (all === named) return `As of now, this stops ${operations}.`;
  if (!noun) {
    const parts = named ? `: this one and ${below} below it` : " below this one, which has ended";
    return `As of now, this stops ${operations}${parts}.`;
  }
  const parts = named
    ? `: ${count(named)} of the ${noun} and ${below} more below them`
    : ` below the ${noun}`;
  return `As of now, this stops ${operations}${parts}.`;
}

/**
 * Says how much a cancel will stop. The cancel need not wait for the count.
 * @param {object} props
 * @param {(signal: AbortSignal) => Promise<Counted>} props.read
 * @param {string} [props.noun] What the cancel names, if that is more than one operation.
 */
export function Reach({ read, noun }) {
  const { value, error } = usePoll(read, "");
  const pending = error ? `What this stops could not be counted: ${error.message}` : "Counting…";
  return html`<p class="reach" role="status">${value ? sentence(value, noun) : pending}</p>`;
}
