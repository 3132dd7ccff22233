import { clock } from "../../api/connection.js";
import { Empty } from "../../components/empty.js";
import { FilterFields } from "../../components/filter-fields.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { chosenStates, StateFilter } from "../../components/state-filter.js";
import { UrlField } from "../../components/url-field.js";
import { useTitle } from "../../hooks/use-title.js";
import { attempt, readEnding, readFilter, readStates } from "../../lib/filter.js";
import { go, href, hrefWith, route } from "../../lib/router.js";
import { portableTime } from "../../lib/typed-time.js";
import { html, useMemo, useState } from "../../lib/ui.js";
import { LOCAL_ZONE } from "../../lib/zone.js";
import { Matches } from "./matches.js";

const ORDERS = [
  ["created", "Newest first"],
  ["ended", "Latest ending first"],
];

/** @param {{overview?: Overview}} props */
export function OperationsScreen({ overview }) {
  useTitle("Operations");
  const { query } = route.value;
  const bounds = [query.get("ended_after"), query.get("ended_before")];
  // An age such as 2h is counted from when it was given, so that the list holds still.
  const typedAt = useMemo(() => clock.value, bounds);
  const { value, mistake } = attempt(() => ({
    filter: { ...readFilter(query), ...readEnding(query, typedAt) },
    states: readStates(chosenStates()),
  }));
  const { filter, states = [] } = value ?? {};
  const order = query.get("order")?.trim().toLowerCase() || (bounds.some(Boolean) && "ended");
  const byEnding = order === "ended";
  const narrowed = !filter || Object.keys(filter).length > 0;
  const filtered = narrowed || states.length > 0 || byEnding;
  const empty = filtered
    ? html`<${Empty} title="Nothing matches">${byEnding && "Only work that has ended is listed. "}Names, ids, groups, accounts and tags must match in full. New work that matches will appear here.<//>`
    : html`<${Empty} title="No operations yet" command="runwatch exec --cost-per-hour 2.40 -- sleep 30">Run any command as a job, and it appears here at once.<//>`;
  // On a phone, the fields would fill the first screen.
  const [open] = useState(() => Boolean(mistake) || matchMedia("(width >= 860px)").matches);
  const store = (/** @type {string} */ text) => portableTime(text, clock.value, LOCAL_ZONE);

  return html`<div class="heading">
      <h1>Operations</h1>
      ${filtered && html`<a class="button ghost" href=${href("operations")}>Clear filters</a>`}
    </div>
    <${StateFilter} counts=${narrowed || !overview ? undefined : (overview.counts ?? {})} />
    <details class="more-filters operation-filters" open=${open}>
      <summary>Filters${narrowed && html`: <strong>in use</strong>`}</summary>
      <div class="filters">
        <${FilterFields} />
        <${UrlField} name="ended_after" label="Ended after" placeholder="2h, or 2026-03-01" store=${store} />
        <${UrlField} name="ended_before" label="Ended before" placeholder="Any time" store=${store} />
        <${Select} label="Order" value=${byEnding ? "ended" : "created"} options=${ORDERS} onChange=${(/** @type {string} */ order) => go(hrefWith({ order, page: "" }))} />
      </div>
    </details>
    <div class="card">
      ${
        mistake
          ? html`<${Problem} error=${mistake} advice="Correct it above." />`
          : html`<${Matches} filter=${filter} states=${states} by=${byEnding ? "endedAt" : "createdAt"} empty=${empty} />`
      }
    </div>`;
}
