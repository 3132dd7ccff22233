import { Empty } from "../../components/empty.js";
import { OperationTable } from "../../components/operation-table.js";
import { Select } from "../../components/select.js";
import { chosenStates, StateFilter } from "../../components/state-filter.js";
import { UrlField } from "../../components/url-field.js";
import { useHold } from "../../hooks/use-hold.js";
import { useLiveLists } from "../../hooks/use-live-lists.js";
import { useSelection } from "../../hooks/use-selection.js";
import { useTitle } from "../../hooks/use-title.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { stateEnums } from "../../lib/operation.js";
import { go, href, hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

const KINDS = [
  ["", "Any"],
  ["run", "Run"],
  ["job", "Job"],
  ["generation", "Generation"],
];
const LEVELS = [
  ["", "All"],
  ["only", "Tops only"],
];
// A comma begins another tag only if a key follows it.
const BETWEEN_TAGS = /,(?=[^,:=]+[:=])/;

/** Reads "team:vision, tier=gold". Nothing, if a tag has no value. @param {string} text */
function readTags(text) {
  const pairs = text.split(BETWEEN_TAGS).map((tag) => /^([^:=]+)[:=](.*)$/.exec(tag));
  if (pairs.includes(null)) return undefined;
  return Object.fromEntries(pairs.map((pair) => [pair?.[1].trim(), pair?.[2].trim()]));
}

/** The filter that the URL names, but for its states. @returns {Filter} */
function readFilter() {
  const { query } = route.value;
  const [kind, name, groupId, account, tag] = ["kind", "name", "group", "account", "tag"].map(
    (each) => query.get(each),
  );
  const [parentId, rootId] = [query.get("parent"), query.get("root")];
  const tags = tag && readTags(tag);
  return {
    ...(kind && { kinds: [/** @type {Kind} */ (`KIND_${kind.toUpperCase()}`)] }),
    ...(name && { names: [name] }),
    ...(groupId && { groupId }),
    ...(account && { account }),
    ...(parentId && { parentId }),
    ...(rootId && { rootId }),
    ...(query.get("roots") === "only" && !parentId && { rootsOnly: true }),
    ...(tags && { tags }),
  };
}

/** @param {{overview?: Overview}} props */
export function OperationsScreen({ overview }) {
  useTitle("Operations");
  const { query } = route.value;
  const [filter, states] = [readFilter(), stateEnums(...chosenStates())];
  const selection = useSelection();
  const held = useHold() || selection.ids.size > 0;
  const pageToken = query.get("page") ?? undefined;
  const live = useLiveLists(filter, [{ states, limit: PAGE_ROWS }], { held, pageToken });
  const narrowed = Object.keys(filter).length > 0;
  const filtered = narrowed || states.length > 0;
  const empty = filtered
    ? html`<${Empty} title="Nothing matches">Names, ids, groups, accounts and tags must match in full. New work that matches will appear here.<//>`
    : html`<${Empty} title="No operations yet" command="runwatch exec --cost-per-hour 2.40 -- sleep 30">Run any command as a job, and it appears here at once.<//>`;

  return html`<div class="heading">
      <h1>Operations</h1>
      ${filtered && html`<a class="button ghost" href=${href("operations")}>Clear filters</a>`}
    </div>
    <${StateFilter} counts=${narrowed || !overview ? undefined : (overview.counts ?? {})} />
    <div class="filters">
      <${Select} label="Kind" value=${query.get("kind")?.toLowerCase() ?? ""} options=${KINDS} onChange=${(/** @type {string} */ kind) => go(hrefWith({ kind, page: "" }))} />
      <${UrlField} name="name" label="Name" placeholder="Any" />
      <${UrlField} name="group" label="Group" placeholder="Any" />
      <${UrlField} name="account" label="Account" placeholder="Any" />
      <${UrlField} name="tag" label="Tags" placeholder="key:value, …" />
      <${Select} label="Levels" value=${filter.rootsOnly ? "only" : ""} options=${LEVELS} onChange=${(/** @type {string} */ roots) => go(hrefWith({ roots, parent: "", page: "" }))} />
      <${UrlField} name="parent" label="Parent" placeholder="Any id" />
      <${UrlField} name="root" label="Root" placeholder="Any id" />
    </div>
    <div class="card">
      ${
        query.get("tag") && !filter.tags
          ? html`<${Empty} title="A tag needs a key and a value">Write it like team:vision.<//>`
          : html`<${OperationTable} live=${live} selection=${selection} empty=${empty} />`
      }
    </div>`;
}
