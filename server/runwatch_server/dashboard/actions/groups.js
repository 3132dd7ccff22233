// Pausing, resuming and cancelling a group. Each asks first, and then says what really happened.
import { call } from "../api/client.js";
import { reachOfGroup } from "../api/reach.js";
import { ask } from "../components/dialog.js";
import { Reach } from "../components/reach.js";
import { plural } from "../lib/format.js";
import { isPaused } from "../lib/group.js";
import { unfinishedIn } from "../lib/tree.js";
import { html } from "../lib/ui.js";
import { REASON } from "./operations.js";

const COUNT_MILLIS = 60_000;

/** The group as it is now, which may not be as it was when the dialog opened. @param {string} [groupId] */
export const readGroup = async (groupId) =>
  (await call("Status/GetGroup", { groupId })).group ?? {};

/** @param {Group} group */
const slotsOf = ({ limits }) =>
  limits?.maxParallel ? plural(limits.maxParallel, "slot") : "no limit on slots";

/** @param {Group} group */
export function askToPause({ groupId }) {
  ask({
    title: `Pause ${groupId}?`,
    body: "No further member starts. Those that are running go on, and so does their cost.",
    confirm: "Pause group",
    async run() {
      if (isPaused(await readGroup(groupId))) return `${groupId} was paused already.`;
      await call("Worker/SetGroup", { groupId, limits: { paused: true } });
      return `Paused ${groupId}.`;
    },
  });
}

/** @param {Group} group */
export function askToResume(group) {
  const { groupId } = group;
  ask({
    title: `Resume ${groupId}?`,
    body: `Its members start again, with ${slotsOf(group)}.`,
    confirm: "Resume group",
    async run() {
      if (!isPaused(await readGroup(groupId))) return `${groupId} had been resumed already.`;
      const { group = {} } = await call("Worker/SetGroup", { groupId, limits: { paused: false } });
      const waits = group.budgetReachedAt ? " Its members still wait for a higher budget." : "";
      return `Resumed ${groupId}, with ${slotsOf(group)}.${waits}`;
    },
  });
}

/** @param {Group} group */
export function askToCancelGroup({ groupId }) {
  const read = (/** @type {AbortSignal} */ signal) => reachOfGroup(groupId, signal);
  ask({
    title: `Cancel ${groupId}?`,
    body: html`<${Reach} read=${read} noun="members" />
      Every member that has not ended is cancelled, and so is all below any member. This cannot be undone.`,
    fields: [REASON, { name: "close", label: "Also refuse new members", type: "checkbox" }],
    confirm: "Cancel group",
    danger: true,
    async run({ reason, close }) {
      const before = await readGroup(groupId);
      const members = unfinishedIn({ tree: { counts: before.counts } });
      const below = members ? undefined : await read(AbortSignal.timeout(COUNT_MILLIS));
      await call("Status/CancelGroup", { groupId, reason, close: Boolean(close) });
      const closed = close && !before.closed ? " It takes no new members." : "";
      if (members) return `Asked to cancel ${plural(members, "member")} of ${groupId}.${closed}`;
      if (below?.all || below?.partial)
        return `Asked to cancel any work below the members of ${groupId}.${closed}`;
      return `Nothing was left to cancel in ${groupId}.${closed}`;
    },
  });
}
