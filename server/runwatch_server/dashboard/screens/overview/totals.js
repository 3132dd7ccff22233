import { Stat } from "../../components/stat.js";
import { count, plural } from "../../lib/format.js";
import { amount, dollars, placesFor } from "../../lib/money.js";
import { href } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { LOCAL_ZONE } from "../../lib/zone.js";

const CENT = amount("0.01");

/** @param {{overview?: Overview}} props */
export function Totals({ overview }) {
  const of = (/** @type {string} */ state) => Number(overview?.counts?.[state] ?? 0);
  const known = (/** @type {string} */ text) => overview && text;
  const [spent, rate] = [amount(overview?.costUsd), amount(overview?.costPerHour)];
  const [starting, approvals] = [of("starting"), of("awaiting_approval")];
  return html`<div class="stats">
    <${Stat} label="Running" value=${known(count(of("running") + starting))} href=${href("operations", { state: ["running", "starting"] })}>
      ${known(starting ? `${count(starting)} of them starting` : `${count(of("succeeded"))} succeeded so far`)}
    <//>
    <${Stat} label="Waiting" value=${known(count(of("queued")))} href=${href("operations", { state: "queued" })}>
      ${known(approvals ? `and ${plural(approvals, "approval")} to answer` : "No approvals to answer")}
    <//>
    <${Stat} label="Spent today" value=${known(dollars(spent, placesFor(spent)))} href=${href("cost", { zone: LOCAL_ZONE })}>
      ${known("Since your midnight")}
    <//>
    <${Stat} label="Burn rate" value=${known(dollars(rate, rate < CENT ? placesFor(rate) : 2))} unit="/ hour">
      ${known(rate ? `${dollars(rate * 24n)} a day at this rate` : "No paid machine is up")}
    <//>
  </div>`;
}
