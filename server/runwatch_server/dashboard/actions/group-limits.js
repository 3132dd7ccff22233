// Changing a group's slots, budget and size.
import { call } from "../api/client.js";
import { ask } from "../components/dialog.js";
import { plural } from "../lib/format.js";
import { spentBy } from "../lib/group.js";
import { amount, exactDollars, roundedDollars } from "../lib/money.js";
import { editableDollars, typedDollars } from "../lib/typed-amount.js";
import { readGroup } from "./groups.js";

/** @typedef {{limits: NonNullable<Group["limits"]>, clear: string[]}} Change */

/** @param {string} text @param {string} name */
function whole(text, name) {
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${name} must be a whole number, such as 8.`);
  return Number(text);
}

/**
 * Sets the limits that are given, and removes those that are empty.
 * @param {{slots?: string, budget?: string, size?: string}} typed @returns {Change}
 */
function changeOf({ slots, budget, size }) {
  const limits = {
    maxParallel: slots ? whole(slots, "Slots") : undefined,
    budgetUsd: budget ? typedDollars(budget, "The budget") : undefined,
    size: size ? whole(size, "Size") : undefined,
  };
  const clear = Object.entries({
    max_parallel: slots,
    budget_usd: budget,
    size: limits.size === 0 ? "" : size,
  })
    .filter(([, text]) => text === "")
    .map(([name]) => name);
  return { limits, clear };
}

/** @param {Group} before @param {Change} change */
async function save({ groupId, limits }, change) {
  const { group = {} } = await call("Worker/SetGroup", { groupId, ...change });
  if (JSON.stringify(group.limits ?? {}) === JSON.stringify(limits ?? {}))
    return "The group had those limits already.";
  const spent = group.budgetReachedAt ? " The budget is used up, so no member will start." : "";
  return `Saved the limits.${spent}`;
}

/** @param {Group} group @param {Change} change */
function askToOverspend(group, change) {
  const { counts = {}, groupId } = group;
  const active = (counts.running ?? 0) + (counts.starting ?? 0);
  const budget = exactDollars(change.limits.budgetUsd);
  const failing = active
    ? `${plural(active, "running member")} will fail at once, with any work that runs below the members`
    : "any work that runs in the group or below it will fail at once";
  ask({
    title: `${groupId} has already spent ${roundedDollars(spentBy(group))}`,
    body: `With a budget of ${budget}, ${failing}. Queued members will wait until the budget is raised.`,
    confirm: `Set the budget to ${budget}`,
    danger: true,
    run: () => save(group, change),
  });
}

/** @param {Group} group */
export function askForLimits(group) {
  const { maxParallel, budgetUsd, size } = group.limits ?? {};
  /** @type {Record<string, string>} */
  const before = {
    slots: String(maxParallel ?? ""),
    budget: editableDollars(budgetUsd),
    size: String(size ?? ""),
  };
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
        hint: `The group has spent ${roundedDollars(spentBy(group))}. Once it reaches its budget, its running members fail.`,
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
    async run(values, report) {
      // A limit that was left alone is not sent, in case someone else has changed it meanwhile.
      const changed = Object.entries(values).filter(([name, text]) => text !== before[name]);
      if (!changed.length) return "No limit was changed.";
      const change = changeOf(Object.fromEntries(changed));
      const current = await readGroup(group.groupId);
      const { budgetUsd } = change.limits;
      if (!budgetUsd || amount(budgetUsd) > spentBy(current)) return save(current, change);
      // This throws if the dialog has been closed meanwhile.
      report("saving");
      askToOverspend(current, change);
      return "";
    },
  });
}
