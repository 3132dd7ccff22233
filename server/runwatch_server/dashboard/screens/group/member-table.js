import { clock } from "../../api/connection.js";
import { Icon } from "../../components/icon.js";
import { Pager } from "../../components/pager.js";
import { Select } from "../../components/select.js";
import { canSelect, SelectAll, SelectionBar } from "../../components/selection.js";
import { useSupply } from "../../hooks/use-supply.js";
import { count, plural } from "../../lib/format.js";
import { hrefWith } from "../../lib/router.js";
import { useStore } from "../../lib/store.js";
import { html } from "../../lib/ui.js";
import { chooseStatistic, CREATED, sortBy, STATISTICS } from "./choices.js";
import { columnsOf } from "./columns.js";
import { MemberRow } from "./member-row.js";

const COLUMNS_THAT_FIT = 4;

/** @param {import("../../api/members.js").Page} page */
function summary({ members, total, first = 0 }) {
  if (total === undefined)
    return "Over 10,000 members, newest first. To sort them, choose a state that has fewer.";
  const part =
    members.length < total ? `${count(first + 1)} to ${count(first + members.length)} of ` : "";
  return part + plural(total, "member");
}

/**
 * @param {object} props
 * @param {import("./use-comparison.js").GroupComparison} props.comparison
 * @param {import("../../hooks/use-selection.js").Selection} props.selection
 * @param {Children} props.empty
 */
export function MemberTable({ comparison, selection, empty }) {
  const { rows, page, choices, metrics, colours, unseen, outOfOrder, release } = comparison;
  const operations = rows.map(({ operation }) => operation);
  const now = useStore(clock);
  const supply = useSupply(operations, now);
  if (!rows.length) return html`${empty}<${Pager} />`;

  const { columns, unfolded, folded } = columnsOf(comparison);
  const [selectable, chartable] = [canSelect(), metrics.length > 0];
  /** @param {string} key @param {string} title @param {string} kind */
  function heading(key, title, kind) {
    if (page.total === undefined)
      return html`<th key=${key} class=${kind} title=${title}>${title}</th>`;
    const { orderBy, descending } = choices.order;
    const sort = key === orderBy ? (descending ? "descending" : "ascending") : undefined;
    return html`<th key=${kind + title} class=${kind} aria-sort=${sort} style=${{ "--letters": title.length }}>
      <button title=${title} onClick=${() => sortBy(choices, key)}><span class="clip">${title}</span><${Icon} name="down" /></button>
    </th>`;
  }
  const reveal = () => {
    release();
    selection.set(page.members.map(({ id }) => id).filter((id) => selection.ids.has(id)));
  };
  return html`<${SelectionBar} operations=${operations} selection=${selection} summary=${summary(page)}>
      ${outOfOrder && html`<button class="news" onClick=${reveal}>${unseen ? `Show ${unseen} new` : "Sort again"}</button>`}
      <div class="tools">
        ${folded > 0 && html`<a class="button ghost" href=${hrefWith({ columns: unfolded ? "" : "all" })}>${unfolded ? "Fewer columns" : plural(folded, "more column")}</a>`}
        ${chartable && html`<${Select} label="Value of each metric" value=${choices.statistic} options=${STATISTICS.map((each) => [each, `${each} value`])} onChange=${(/** @type {string} */ value) => chooseStatistic(choices, value)} />`}
      </div>
    <//>
    <div class="members ${columns.length > COLUMNS_THAT_FIT ? "wide" : ""}" data-holds>
      <table aria-label="Members">
        <thead>
          <tr>
            ${selectable && html`<${SelectAll} operations=${operations} selection=${selection} />`}
            ${heading("id", "Member", "member")}
            ${heading("state", "State", "condition-heading")}
            ${chartable && html`<th class="charted">Chart</th>`}
            ${columns.map(({ key, title, kind }) => heading(key, title, `number ${kind}`))}
            ${heading("duration", "Ran for", "number")}
            ${heading("cost", "Cost", "number col-cost")}
            ${heading(CREATED, "Created", "number created")}
          </tr>
        </thead>
        <tbody>
          ${rows.map(
            (
              member,
            ) => html`<${MemberRow} key=${member.id} member=${member} columns=${columns} colours=${chartable && colours} now=${now} supply=${supply}
              selected=${selection.ids.has(member.id)} onSelect=${selectable && (() => selection.toggle(member.id))} />`,
          )}
        </tbody>
      </table>
    </div>
    <${Pager} next=${page.next && (() => page.next)} />`;
}
