import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { groupProgress, StateBar } from "../../components/state-bar.js";
import { usePoll } from "../../hooks/use-poll.js";
import { count } from "../../lib/format.js";
import { isPaused } from "../../lib/group.js";
import { amount, dollars } from "../../lib/money.js";
import { groupHref } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

const MOST = 4;

/** The groups of the work that is on the screen. @param {{operations: Operation[]}} props */
export function ActiveGroups({ operations }) {
  const ids = [...new Set(operations.flatMap(({ groupId }) => groupId ?? []))]
    .sort()
    .slice(0, MOST);
  const { value: groups } = usePoll(async (signal) => {
    const found = [];
    for (const groupId of ids) {
      const { group } = await call("Status/GetGroup", { groupId }, signal).catch(unlessGone);
      if (group) found.push(group);
    }
    return found;
  }, "");
  if (!groups?.length) return null;
  return html`<${Card} title="Groups at work" holds>
    <ul class="rows">
      ${groups.map((group) => {
        const { ended, total } = groupProgress(group);
        const budget = group.limits?.budgetUsd;
        return html`<li key=${group.groupId} class="group-row">
          <a class="operation-link" href=${groupHref(group.groupId)}>
            <strong class="clip">${group.groupId}</strong>
            <span class="reason">${count(ended)} of ${count(total)} ended${isPaused(group) ? " · paused" : ""}</span>
          </a>
          <${StateBar} group=${group} />
          <span class="figures">
            ${dollars(amount(group.costUsd))}
            <small>${budget ? `of ${dollars(amount(budget))}` : "no budget"}</small>
          </span>
        </li>`;
      })}
    </ul>
  <//>`;
}

/** A group goes with its last member. @param {{reason?: string}} error @returns {{group?: Group}} */
function unlessGone(error) {
  if (error.reason !== "NOT_FOUND") throw error;
  return {};
}
