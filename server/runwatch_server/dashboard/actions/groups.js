// What a person can do to a group. Each asks first.
import { call, list } from "../api/client.js";
import { reachOfGroup } from "../api/reach.js";
import { ask } from "../components/dialog.js";
import { Reach } from "../components/reach.js";
import { plural } from "../lib/format.js";
import { typedAmount } from "../lib/money.js";
import { stateEnums } from "../lib/operation.js";
import { currentScope } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { forEach, FROM_CHECKPOINT, REASON, rerun } from "./operations.js";

/** @param {string} text @param {string} name */
function whole(text, name) {
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${name} must be a whole number, such as 8.`);
  return Number(text);
}

/**
 * Sets the limits that are given, and removes those that are empty.
 * @param {Group} group @param {{slots?: string, budget?: string, size?: string}} typed
 */
function setLimits({ groupId }, { slots, budget, size }) {
  const limits = {
    maxParallel: slots ? whole(slots, "Slots") : undefined,
    budgetUsd: budget ? typedAmount(budget) || budget : undefined,
    size: size ? whole(size, "Size") : undefined,
  };
  const clear = Object.entries({
    max_parallel: slots,
    budget_usd: budget,
    size: limits.size === 0 ? "" : size,
  })
    .filter(([, text]) => text === "")
    .map(([name]) => name);
  return call("Worker/SetGroup", { groupId, limits, clear });
}

/** @param {Group} group */
export function askForLimits(group) {
  const { maxParallel, budgetUsd = "", size } = group.limits ?? {};
  /** @type {Record<string, string>} */
  const before = { slots: String(maxParallel ?? ""), budget: budgetUsd, size: String(size ?? "") };
  ask({
    title: `Limits of ${group.groupId}`,
    fields: [
      {
        name: "slots",
        label: "Slots",
        value: before.slots,
        placeholder: "No limit",
        hint: "How many members may run at once.",
      },
      {
        name: "budget",
        label: "Budget in dollars",
        value: before.budget,
        placeholder: "No limit",
        hint: "Once the group has cost this much, its running members fail.",
      },
      {
        name: "size",
        label: "Size",
        value: before.size,
        placeholder: "Not set",
        hint: "The group is not done until it has so many members.",
      },
    ],
    confirm: "Save limits",
    async run(values) {
      // A limit that was left alone is not sent, in case someone else has changed it meanwhile.
      const changed = Object.entries(values).filter(([name, text]) => text !== before[name]);
      if (changed.length) await setLimits(group, Object.fromEntries(changed));
      return "Saved the limits.";
    },
  });
}

/** @param {Group} group */
export function askToPause(group) {
  ask({
    title: `Pause ${group.groupId}?`,
    body: "No further member starts. Those that are running go on, and so does their cost.",
    confirm: "Pause group",
    async run() {
      await call("Worker/SetGroup", { groupId: group.groupId, limits: { paused: true } });
      return `Paused ${group.groupId}.`;
    },
  });
}

/** @param {Group} group */
export function askToResume(group) {
  const slots = group.limits?.maxParallel;
  ask({
    title: `Resume ${group.groupId}?`,
    body: `Its members start again, with ${slots ? plural(slots, "slot") : "no limit on slots"}.`,
    confirm: "Resume group",
    async run() {
      await call("Worker/SetGroup", { groupId: group.groupId, limits: { paused: false } });
      return `Resumed ${group.groupId}.`;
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
      await call("Status/CancelGroup", { groupId, reason, close: Boolean(close) });
      return `Asked to cancel ${groupId}.`;
    },
  });
}

/** @param {Group} group */
export function askToRerunFailures({ groupId }) {
  const request = {
    scope: currentScope(),
    filter: { groupId, states: stateEnums("failed", "timed_out") },
  };
  /** Listed once, so that a second try does not rerun the reruns. @type {Operation[] | undefined} */
  let failures;
  ask({
    title: `Rerun the failures of ${groupId}?`,
    body: "Each member that failed or timed out, and has no rerun yet, is created again and paid for again.",
    fields: [FROM_CHECKPOINT],
    confirm: "Rerun failures",
    async run({ checkpoint }, report) {
      failures ??= (await list(request, Infinity)).operations
        .filter(({ rerunAs }) => !rerunAs)
        .reverse();
      await forEach(failures, report, (operation) => rerun(operation, Boolean(checkpoint)));
      return failures.length
        ? `Queued ${plural(failures.length, "operation")} again.`
        : "Every failure has a rerun already.";
    },
  });
}
