// Cancelling, deciding and refunding. Each asks first, and then says what really happened.
import { ApiError, call, requestId } from "../api/client.js";
import { reachOfIds } from "../api/reach.js";
import { can } from "../api/session.js";
import { ask } from "../components/dialog.js";
import { Reach } from "../components/reach.js";
import { count, word } from "../lib/format.js";
import { amount, points, pointsText } from "../lib/money.js";
import { pendingApproval, pointsOf, stateOf } from "../lib/operation.js";
import { unfinishedIn } from "../lib/tree.js";
import { typedPoints } from "../lib/typed-amount.js";
import { html } from "../lib/ui.js";
import { byWhom } from "../lib/wording.js";
import { Batch, named } from "./batch.js";

export const REASON = { name: "reason", label: "Reason", placeholder: "Optional" };

/** @param {Operation} operation */
export const canCancel = (operation) =>
  can("cancel") && unfinishedIn(operation) > 0 && !operation.cancelRequested;

/** @param {Operation} operation */
export const canRefund = (operation) =>
  can("billing") && operation.done && operation.generation?.metered && pointsOf(operation) > 0n;

/** What put an operation beyond a person's reach, such as "a had already failed". @param {Operation} operation */
function fateOf(operation) {
  const { id, done, cancelDetail } = operation;
  const [state, by] = [stateOf(operation), byWhom(cancelDetail?.actor, cancelDetail?.onBehalfOf)];
  if (done && state !== "cancelled") return `${id} had already ${state.replace("_", " ")}`;
  return `${id} had already been ${done ? "cancelled" : "told to stop"}${by}`;
}

/** @param {{changed: Operation[], unchanged: Operation[]}} outcome */
function cancelMessage({ changed, unchanged }) {
  const ended = changed.filter((each) => stateOf(each) === "cancelled");
  const stopping = changed.filter(({ done }) => !done);
  const above = changed.filter((each) => each.done && !ended.includes(each));
  return [
    !changed.length && "Nothing was cancelled.",
    ended.length && `Cancelled ${named(ended)}.`,
    stopping.length && `Told ${named(stopping)} to stop.`,
    above.length && `Cancelled the work below ${named(above)}.`,
    unchanged.length === 1 && `${fateOf(unchanged[0])}.`,
    unchanged.length > 1 && `${count(unchanged.length)} had already ended or been told to stop.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Operation[]} operations @param {() => void} [done] */
export function askToCancel(operations, done) {
  const ids = operations.map(({ id = "" }) => id);
  const read = (/** @type {AbortSignal} */ signal) => reachOfIds(ids, signal);
  const batch = new Batch(operations);
  ask({
    title: `Cancel ${named(operations)}?`,
    body: html`<${Reach} read=${read} noun=${ids.length > 1 ? "selection" : undefined} />
      Waiting work ends at once, and running work is told to stop. This cannot be undone.`,
    fields: [REASON],
    confirm: operations.length === 1 ? "Cancel operation" : `Cancel ${named(operations)}`,
    danger: true,
    async run({ reason }, report) {
      const outcome = await batch.run(report, ({ id, scope }, requestId) =>
        call("Status/Cancel", { id, scope, reason, requestId }),
      );
      done?.();
      return cancelMessage(outcome);
    },
  });
}

/** Why an answer came too late, if it did. @param {Operation} operation @param {string} [key] */
function lateness(operation, key) {
  const { decision, decidedBy, onBehalfOf } =
    operation.run?.approvals?.findLast((each) => each.key === key) ?? {};
  if (decision)
    return `${operation.id} had already been ${word(decision, "DECISION")}${byWhom(decidedBy, onBehalfOf)}`;
  return operation.done || operation.cancelRequested ? fateOf(operation) : undefined;
}

/** @param {Operation} operation @param {boolean} approve */
export function askToDecide(operation, approve) {
  const { id, scope } = operation;
  const { key, prompt, optional } = pendingApproval(operation) ?? {};
  const verb = approve ? "Approve" : "Reject";
  const outcome = approve ? "goes on" : optional ? "goes on without it" : "fails";
  const request = { id, scope, key, requestId: requestId() };
  ask({
    title: `${verb} this?`,
    body: html`<blockquote tabindex="0">${prompt || key}</blockquote>Then <code>${id}</code> ${outcome}. The answer is final.`,
    fields: [{ name: "comment", label: "Comment", placeholder: "Optional", autofocus: true }],
    confirm: verb,
    danger: !approve,
    async run({ comment }) {
      const decision = approve ? "DECISION_APPROVED" : "DECISION_REJECTED";
      let late;
      try {
        const answer = await call("Status/Decide", { ...request, decision, comment });
        if (answer.changed) return `${approve ? "Approved" : "Rejected"} ${id}.`;
        late = lateness(answer.operation ?? {}, key);
      } catch (error) {
        if (error instanceof ApiError && ["WRONG_STATE", "ALREADY_DONE"].includes(error.reason))
          late = lateness((await call("Status/Get", { id, scope })).operation ?? {}, key);
        if (!late) throw error;
      }
      // An error keeps the dialog open, so the comment can still be copied.
      const lost = comment ? "Your answer and comment were" : "Your answer was";
      throw new Error(`${lost} not recorded, because ${late}.`);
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
      const { balance } = await call("Credit/Refund", {
        ...request,
        points: typedPoints(values.points, "The refund"),
        reason: values.reason,
      });
      return `Refunded. The balance is now ${pointsText(amount(balance?.remainingPoints))}.`;
    },
  });
}
