import { Activity } from "../../components/activity.js";
import { CostCell } from "../../components/cost-cell.js";
import { COLOURS } from "../../components/line-chart.js";
import { OperationLink } from "../../components/operation-link.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { duration } from "../../lib/format.js";
import { timeTaken } from "../../lib/member.js";
import { stateOf } from "../../lib/operation.js";
import { html } from "../../lib/ui.js";
import { chooseTicks } from "./choices.js";

/**
 * @param {object} props
 * @param {import("../../lib/member.js").Member} props.member
 * @param {import("./columns.js").Column[]} props.columns
 * @param {Map<string, number>} [props.colours] Those of the charted members, if there is a chart.
 * @param {number} props.now
 * @param {import("../../lib/shortage.js").Supply} [props.supply]
 * @param {boolean} props.selected
 * @param {() => void} [props.onSelect]
 */
export function MemberRow({ member, columns, colours, now, supply, selected, onSelect }) {
  const { id, operation } = member;
  const taken = timeTaken(operation, now);
  return html`<tr class=${selected ? "selected" : ""}>
    ${onSelect && html`<td class="pick"><input type="checkbox" aria-label="Select ${id}" checked=${selected} onChange=${onSelect} /></td>`}
    <td class="member"><${OperationLink} operation=${operation} /></td>
    <td><div class="condition"><${StateBadge} state=${stateOf(operation)} /><${Activity} operation=${operation} now=${now} supply=${supply} /></div></td>
    ${colours && html`<td class="charted">${chartBox(id, colours)}</td>`}
    ${columns.map(({ key, kind, text }) => {
      const shown = text(member);
      return html`<td key=${key} class="number ${kind}" title=${shown}>${shown}</td>`;
    })}
    <td class="number faint taken">${taken === undefined ? "–" : duration(taken)}</td>
    <${CostCell} operation=${operation} now=${now} />
    <td class="number faint"><${Time} at=${operation.createdAt} /></td>
  </tr>`;
}

/** @param {string} id @param {Map<string, number>} colours */
function chartBox(id, colours) {
  const [ids, ticked] = [[...colours.keys()], colours.has(id)];
  const full = !ticked && ids.length >= COLOURS;
  const toggle = () => chooseTicks(ticked ? ids.filter((each) => each !== id) : [...ids, id]);
  return html`<input type="checkbox" aria-label="Chart ${id}" checked=${ticked} disabled=${full} onChange=${toggle}
    title=${full ? `A chart has at most ${COLOURS} members` : ""} style=${{ accentColor: ticked ? `var(--series-${colours.get(id)})` : "" }} />`;
}
