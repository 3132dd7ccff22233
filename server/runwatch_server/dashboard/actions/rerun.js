// Creating finished work again.
import { call, list } from "../api/client.js";
import { can } from "../api/session.js";
import { ask } from "../components/dialog.js";
import { count, plural } from "../lib/format.js";
import { amount, exactDollars, pointsText, roundedDollars, sum } from "../lib/money.js";
import { costOf, stateEnums } from "../lib/operation.js";
import { currentScope, go, operationHref, route } from "../lib/router.js";
import { treeCostOf } from "../lib/tree.js";
import { editableDollars, typedDollars } from "../lib/typed-amount.js";
import { Batch, named } from "./batch.js";

/** @typedef {import("../components/field.js").FieldProps} FieldProps */

/** @param {Operation} operation */
export const canRerun = ({ done, rerunAs }) => can("submit") && Boolean(done) && !rerunAs;

/** Work that is winding down may yet save one. @param {Operation} operation */
const mayHaveCheckpoint = ({ hasCheckpoint, windingDownUntil }) =>
  Boolean(hasCheckpoint || windingDownUntil);

/** The budget of work above it has the same code. @param {Operation} operation */
function reachedOwnBudget(operation) {
  const budget = operation.policy?.budgetUsd;
  if (!budget || operation.failure?.code !== "budget_reached") return false;
  return !operation.parentId || treeCostOf(operation) >= amount(budget);
}

/** @param {string} [hint] @returns {FieldProps} */
const checkpointField = (hint) => ({
  name: "checkpoint",
  label: "Go on from the last checkpoint",
  type: "checkbox",
  hint,
});

/** @param {string} those @returns {FieldProps} */
const budgetField = (those) => ({
  name: "budget",
  label: "New budget in dollars",
  placeholder: "Unchanged",
  hint: `It applies only to ${those} stopped by its own budget.`,
});

/** @param {Operation[]} operations @returns {FieldProps[]} */
function fieldsFor(operations) {
  const saved = operations.filter(({ hasCheckpoint }) => hasCheckpoint).length;
  const stopped = operations.filter(reachedOwnBudget).length;
  const fields = [];
  if (operations.length > 1) {
    const have = `${count(saved)} of ${count(operations.length)} ${saved === 1 ? "has" : "have"} one.`;
    if (operations.some(mayHaveCheckpoint)) fields.push(checkpointField(have));
    if (stopped) fields.push(budgetField(`the work (${count(stopped)} of these) that was`));
    return fields;
  }
  const [{ policy, windingDownUntil }] = operations;
  if (saved) fields.push(checkpointField());
  else if (windingDownUntil)
    fields.push(checkpointField("It has none yet, but may save one as it winds down."));
  if (policy?.budgetUsd) {
    const hint = stopped
      ? `It was stopped by its budget of ${exactDollars(policy.budgetUsd)}, so the rerun may need more.`
      : undefined;
    fields.push({
      name: "budget",
      label: "Budget in dollars",
      value: editableDollars(policy.budgetUsd),
      hint,
      required: true,
    });
  }
  return fields;
}

/**
 * @param {Batch} batch @param {Record<string, string>} values @param {(progress: string) => void} report
 * @param {(operation: Operation) => boolean} takesBudget
 */
async function rerunAll(batch, { checkpoint, budget }, report, takesBudget) {
  const budgetUsd = budget ? typedDollars(budget, "The budget") : undefined;
  const fromCheckpoint = Boolean(checkpoint);
  const { changed, unchanged } = await batch.run(report, (operation, requestId) =>
    call("Worker/Rerun", {
      id: operation.id,
      scope: operation.scope,
      requestId,
      fromCheckpoint,
      budgetUsd: takesBudget(operation) ? budgetUsd : undefined,
    }),
  );
  const originals = batch.operations.filter(({ id }) => changed.some((op) => op.rerunOf === id));
  const afresh = changed.filter(
    ({ hasCheckpoint, rerunOf }) =>
      !hasCheckpoint && !originals.find(({ id }) => id === rerunOf)?.windingDownUntil,
  ).length;
  const one = batch.operations.length === 1;
  const sentences = [
    changed.length ? `Queued ${named(originals)} again.` : "Nothing was queued.",
    fromCheckpoint &&
      afresh &&
      (one
        ? "It had no checkpoint, so it starts from the beginning."
        : `${count(afresh)} had no checkpoint, and ${afresh === 1 ? "starts" : "start"} from the beginning.`),
    unchanged.length &&
      (one
        ? `${batch.operations[0].id} had already been rerun, as ${unchanged[0].id}.`
        : `${count(unchanged.length)} had already been rerun.`),
  ];
  return { message: sentences.filter(Boolean).join(" "), rerun: changed[0] ?? unchanged[0] };
}

/** What a rerun costs, and where it starts. @param {Operation[]} operations */
function consequences(operations) {
  const cost = sum(operations.map((operation) => costOf(operation, Date.now())));
  const quote = sum(
    operations.map(({ generation }) => amount(generation?.settlement?.quotedMaxPoints)),
  );
  const apart = operations.some(({ tree }) => tree) ? ", apart from the work below it" : "";
  return [
    "The same work is created again under a new id, and paid for again.",
    cost && `Last time it cost ${roundedDollars(cost)}${apart}.`,
    quote && `It is charged ${pointsText(quote)} now.`,
    !operations.some(mayHaveCheckpoint) &&
      "There is no checkpoint, so it starts from the beginning.",
    operations.some(({ parentId }) => parentId) &&
      "If its parent has ended or is being stopped, the rerun is outside that tree and its budget.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Operation[]} operations @param {() => void} [done] By default, the rerun is opened. */
export function askToRerun(operations, done) {
  const [batch, asked] = [new Batch(operations), route.value];
  const one = operations.length === 1;
  ask({
    title: `Rerun ${named(operations)}?`,
    body: consequences(operations),
    fields: fieldsFor(operations),
    confirm: one ? "Rerun" : `Rerun ${named(operations)}`,
    async run(values, report) {
      const takesBudget = one ? () => true : reachedOwnBudget;
      const { message, rerun } = await rerunAll(batch, values, report, takesBudget);
      if (done) done();
      else if (route.value === asked) go(operationHref(rerun.id));
      return message;
    },
  });
}

/** @param {Group} group */
export function askToRerunFailures({ groupId, budgetReachedAt }) {
  const request = {
    scope: currentScope(),
    filter: { groupId, states: stateEnums("failed", "timed_out") },
  };
  const waits = budgetReachedAt ? " The reruns wait until the group's budget is raised." : "";
  /** Listed once, so that a second try does not rerun the reruns. @type {Batch | undefined} */
  let batch;
  ask({
    title: `Rerun the failures of ${groupId}?`,
    body: `Each member that failed or timed out, and has no rerun yet, is created again and paid for again.${waits}`,
    fields: [
      checkpointField("Those without one start from the beginning."),
      budgetField("a member that was"),
    ],
    confirm: "Rerun failures",
    async run(values, report) {
      batch ??= new Batch(
        (await list(request, Infinity)).operations.filter(({ rerunAs }) => !rerunAs).reverse(),
      );
      const { operations } = batch;
      if (!operations.length) return "Nothing was queued. Every failure has a rerun already.";
      const { message } = await rerunAll(batch, values, report, reachedOwnBudget);
      if (!values.budget) return message;
      const stopped = operations.filter(reachedOwnBudget).length;
      return `${message} The new budget is for ${plural(stopped, "member")}.`;
    },
  });
}
