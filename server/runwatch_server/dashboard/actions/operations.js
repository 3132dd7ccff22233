// What a person can do to operations. Each asks first.
import { ApiError, call, requestId } from "../api/client.js";
import { reachOfIds } from "../api/reach.js";
import { can } from "../api/session.js";
import { ask } from "../components/dialog.js";
import { Reach } from "../components/reach.js";
import { count, plural } from "../lib/format.js";
import { amount, dollars, placesFor, points, sum, typedAmount } from "../lib/money.js";
import { costOf, pendingApproval, pointsOf } from "../lib/operation.js";
import { go, operationHref, route } from "../lib/router.js";
import { unfinishedIn } from "../lib/tree.js";
import { html } from "../lib/ui.js";

export const REASON = { name: "reason", label: "Reason", placeholder: "Optional" };
export const FROM_CHECKPOINT = /** @type {const} */ ({
  name: "checkpoint",
  label: "Go on from the last checkpoint",
  type: "checkbox",
});

/** @param {Operation} operation */
export const canCancel = (operation) =>
  can("cancel") && unfinishedIn(operation) > 0 && !operation.cancelRequested;

/** @param {Operation} operation */
export const canRerun = ({ done, rerunAs }) => can("submit") && Boolean(done) && !rerunAs;

/** @param {Operation} operation */
export const canRefund = (operation) =>
  can("billing") && operation.done && pointsOf(operation) > 0n;

/** @param {Operation[]} operations */
const named = (operations) =>
  operations.length === 1 ? `${operations[0].id}` : plural(operations.length, "operation");

/**
 * Does something to each in turn. A refusal of one does not keep the others from their turn.
 * @param {Operation[]} operations
 * @param {(progress: string) => void} report
 * @param {(operation: Operation) => Promise<unknown>} act It must be safe to repeat.
 */
export async function forEach(operations, report, act) {
  const refusals = [];
  for (const [place, operation] of operations.entries()) {
    if (operations.length > 1) report(`${count(place + 1)} of ${count(operations.length)}`);
    try {
      await act(operation);
    } catch (error) {
      if (!(error instanceof ApiError) || operations.length === 1) throw error;
      if (error.passing || error.reason === "BAD_TOKEN") throw error;
      refusals.push(`${operation.id}: ${error.message}`);
    }
  }
  if (!refusals.length) return;
  const done = `${count(operations.length - refusals.length)} of ${count(operations.length)}`;
  throw new Error(`Done for ${done}. The first refusal was for ${refusals[0]}`);
}

/** @param {Operation[]} operations @param {() => void} [done] */
export function askToCancel(operations, done) {
  const ids = operations.map(({ id = "" }) => id);
  const read = (/** @type {AbortSignal} */ signal) => reachOfIds(ids, signal);
  ask({
    title: `Cancel ${named(operations)}?`,
    body: html`<${Reach} read=${read} noun=${ids.length > 1 ? "selection" : undefined} />
      Waiting work ends at once, and running work is told to stop. This cannot be undone.`,
    fields: [REASON],
    confirm: operations.length === 1 ? "Cancel operation" : `Cancel ${named(operations)}`,
    danger: true,
    async run({ reason }, report) {
      await forEach(operations, report, ({ id, scope }) =>
        call("Status/Cancel", { id, scope, reason }),
      );
      done?.();
      return `Asked to cancel ${named(operations)}.`;
    },
  });
}

/** A second rerun of an operation returns the first. @param {Operation} operation @param {boolean} fromCheckpoint */
export const rerun = ({ id, scope }, fromCheckpoint) =>
  call("Worker/Rerun", { id, scope, fromCheckpoint });

/** @param {Operation[]} operations @param {() => void} [done] By default, the rerun is opened. */
export function askToRerun(operations, done) {
  const cost = sum(operations.map((operation) => costOf(operation, Date.now())));
  const quote = sum(
    operations.map(({ generation }) => amount(generation?.settlement?.quotedMaxPoints)),
  );
  const apart = operations.some(({ tree }) => tree) ? ", apart from the work below it" : "";
  const before = cost ? ` Last time it cost ${dollars(cost, placesFor(cost))}${apart}.` : "";
  const charge = quote ? ` It is charged ${points(quote)} points now.` : "";
  const outside = operations.some(({ parentId }) => parentId)
    ? " If its parent has ended or is being stopped, the rerun is outside that tree and its budget."
    : "";
  const asked = route.value;
  ask({
    title: `Rerun ${named(operations)}?`,
    body: `The same work is created again under a new id, and paid for again.${before}${charge}${outside}`,
    fields: [FROM_CHECKPOINT],
    confirm: operations.length === 1 ? "Rerun" : `Rerun ${named(operations)}`,
    async run({ checkpoint }, report) {
      await forEach(operations, report, async (operation) => {
        const again = (await rerun(operation, Boolean(checkpoint))).operation;
        if (!done && route.value === asked) go(operationHref(again?.id));
      });
      done?.();
      return `Queued ${named(operations)} again.`;
    },
  });
}

/** @param {Operation} operation @param {boolean} approve */
export function askToDecide(operation, approve) {
  const { id, scope } = operation;
  const { key, prompt, optional } = pendingApproval(operation) ?? {};
  const verb = approve ? "Approve" : "Reject";
  const outcome = approve ? "goes on" : optional ? "goes on without it" : "fails";
  ask({
    title: `${verb} this?`,
    body: html`<blockquote>${prompt || key}</blockquote>Then ${id} ${outcome}. The answer is final.`,
    fields: [{ name: "comment", label: "Comment", placeholder: "Optional" }],
    confirm: verb,
    danger: !approve,
    async run({ comment }) {
      const decision = approve ? "DECISION_APPROVED" : "DECISION_REJECTED";
      await call("Status/Decide", { id, scope, key, decision, comment });
      return `${approve ? "Approved" : "Rejected"} ${id}.`;
    },
  });
}

/** @param {Operation} operation */
export function askToRefund(operation) {
  const { id, scope, account } = operation;
  const left = points(pointsOf(operation));
  // One id for every try, so that a lost answer cannot refund twice.
  const request = { id, scope, requestId: requestId() };
  ask({
    title: `Refund ${id}?`,
    body: `The points go back to ${account || "this environment's own balance"}. This cannot be undone.`,
    fields: [
      { name: "points", label: "Points", value: left, hint: `At most ${left}.`, required: true },
      REASON,
    ],
    confirm: "Refund",
    async run(values) {
      const typed = typedAmount(values.points);
      // To the server, no amount means all of it.
      if (!typed) throw new Error("Enter how many points to refund.");
      const { balance } = await call("Credit/Refund", {
        ...request,
        points: typed,
        reason: values.reason,
      });
      return `Refunded. The balance is now ${points(amount(balance?.remainingPoints))} points.`;
    },
  });
}
