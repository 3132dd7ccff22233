// Says why an operation is in its state, and what a person can do about it.
import { capital, count, duration, label, millis, relative, word } from "./format.js";
import { exactDollars } from "./money.js";
import { isBlocked, isScheduled, machineUp, pendingApproval, stateOf } from "./operation.js";
import { accountHref, groupHref, href, operationHref } from "./router.js";
import { shortageOf } from "./shortage.js";
import { silenceWarning } from "./silence.js";
import { unfinishedBelow } from "./tree.js";
import { byWhom, plainFailure } from "./wording.js";

/** @typedef {{reason: string, next?: string, link?: {text: string, href: string}}} Explanation */
/** @typedef {import("./shortage.js").Supply} Supply */

// If no limit blocks the work, the reason is a scheduler's, and only that scheduler can lift it.
/** @type {Record<string, [string, string]>} */
const SCHEDULERS_REASONS = {
  no_capacity: ["No machine is free", "Free or add a machine for it."],
  budget: ["Held back by a budget", "Raise or free the budget that its scheduler enforces."],
  max_parallel: ["Its scheduler is full", "Let other work finish, or raise the scheduler's limit."],
  volume_busy: ["Its volume is busy", "Let the work that uses its volume finish."],
};
const SHORTAGE_REMEDIES = {
  absent: "Start a worker for it.",
  unmatched: "Start a worker for it, or correct it and create it anew.",
  draining: "Start another worker for it.",
  busy: "Wait for a place, or start another worker.",
};

/** @param {Operation} operation @param {number} now @param {Supply} [supply] @returns {Explanation} */
export function explain(operation, now, supply) {
  if (operation.done) {
    const { rerunAs } = operation;
    const link = { text: "Open the rerun", href: operationHref(rerunAs) };
    return { ...ending(operation), ...(rerunAs && { next: "It has been rerun.", link }) };
  }
  if (operation.cancelRequested) {
    const grace = duration(parseFloat(operation.policy?.cancelGrace ?? "30") * 1000);
    const next = `Its worker has ${grace} to stop. Then the server ends it.`;
    return { reason: `Being cancelled${cancelCause(operation)}`, next };
  }
  const approval = pendingApproval(operation);
  if (approval) {
    const expiry = approval.expiresAt ? ` It expires ${relative(approval.expiresAt, now)}.` : "";
    return { reason: approval.prompt || `${approval.key}`, next: `Approve or reject it.${expiry}` };
  }
  if (stateOf(operation) === "queued") return waiting(operation, now, supply);
  const place = machineUp(operation)?.name || operation.holder?.worker;
  // A job need not call start(), so one that is starting may be well into its work.
  const message = operation.progress?.message;
  const reason = "Working" + (place ? ` on ${place}` : "") + (message ? `: ${message}` : "");
  if (!silenceWarning(operation)) return { reason };
  return {
    reason,
    next: "If it should not be so quiet, it may hang. Read its logs, or cancel it.",
  };
}

/**
 * The reason for a row, which has no other place for what goes on after the ending.
 * @param {Operation} operation @param {number} now @param {Supply} [supply]
 */
export function briefReason(operation, now, supply) {
  const below = operation.done && unfinishedBelow(operation);
  return [
    operation.rerunAs && "Has been rerun",
    operation.windingDownUntil && "Winding down",
    below && `${count(below)} unfinished below`,
    explain(operation, now, supply).reason,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Operation} operation */
function cancelCause({ cancelDetail }) {
  const { actor, onBehalfOf, reason } = cancelDetail ?? {};
  return byWhom(actor, onBehalfOf) + (reason ? `: ${reason}` : "");
}

/** @param {Operation} operation @returns {Explanation} */
function ending(operation) {
  const { failure, generation, attempt = 1 } = operation;
  if (failure) {
    const { message, nextAction } = plainFailure(failure);
    const next = nextAction || "Look for the cause in its logs, then rerun it.";
    return { reason: message || label(failure.code ?? ""), next };
  }
  if (stateOf(operation) === "cancelled") return { reason: `Cancelled${cancelCause(operation)}` };
  const finished = attempt > 1 ? `Finished in attempt ${attempt}` : "Finished";
  // A message from before the last step would say that it is still at work.
  const { current, total, message: last } = operation.progress ?? {};
  const message = total && current === total && last;
  return { reason: generation?.notice || finished + (message ? `: ${message}` : "") };
}

/** @param {Operation} operation @param {number} now @param {Supply} [supply] @returns {Explanation} */
function waiting(operation, now, supply) {
  const reason = word(operation.queueReason, "QUEUE_REASON");
  if (operation.windingDownUntil) {
    return {
      reason: "Waiting for its stalled attempt to stop",
      next: `Attempt ${operation.attempt} can start after that.`,
    };
  }
  if (operation.blocker?.account) return blockedByAccount(operation.blocker);
  if (isBlocked(operation)) return blocked(operation, reason);
  const wait = millis(operation.nextAttemptAt) - now;
  const when = wait >= 1000 ? ` in ${duration(wait)}` : "";
  const shortage = shortageOf(operation, now, supply);
  const also = shortage ? `; ${shortage.reason}` : "";
  const link = shortage && { text: "See the workers", href: href("workers") };
  const remedy = shortage && SHORTAGE_REMEDIES[shortage.cause];
  if (reason in SCHEDULERS_REASONS) {
    const [why, next] = SCHEDULERS_REASONS[reason];
    return { reason: why + (when && `; tries again${when}`) + also, next, link };
  }
  if (reason === "retry") {
    const failure = operation.attempts?.at(-1)?.failure;
    return {
      reason: `Retries${when}${failure ? ` after: ${plainFailure(failure).message || failure.code}` : ""}${also}`,
      next: remedy ?? `Attempt ${operation.attempt} is due${when || " now"}.`,
      link,
    };
  }
  if (operation.reservedBy) return { reason: `Reserved for ${operation.reservedBy}` };
  if (when) return { reason: `Due${when}` };
  if (shortage) return { reason: capital(shortage.reason), next: remedy, link };
  if (isScheduled(operation)) return { reason: "Waiting for its scheduler" };
  const next = `If none takes it, start a worker for ${operation.name || "it"}.`;
  return { reason: "Waiting for a worker", next };
}

/** @param {NonNullable<Operation["blocker"]>} blocker @returns {Explanation} */
function blockedByAccount({ account, active = 0, maxParallel }) {
  const link = { text: "Open the account", href: accountHref(account) };
  if (!maxParallel) {
    const next = "Raise the account's limit, which is 0.";
    return { reason: `Paused with its account, ${account}`, next, link };
  }
  const reason = `Account at its limit: ${active} of ${maxParallel} in use by ${account}`;
  return { reason, next: "Wait for a slot, or raise the account's limit.", link };
}

/** @param {Operation} operation @param {string} reason @returns {Explanation} */
function blocked({ blocker = {}, groupId }, reason) {
  const link = { text: "Open the group", href: groupHref(blocker.groupId || groupId) };
  const { lock, holderId, maxParallel, active = 0, windingDown, kept } = blocker;
  const open = (/** @type {string} */ text) =>
    holderId ? { text, href: operationHref(holderId) } : undefined;
  if (reason === "budget") {
    const where = blocker.groupId ? `${blocker.groupId}, the group of work above it` : groupId;
    const why = `Budget of ${exactDollars(blocker.budgetUsd)} used up in ${where}`;
    return { reason: why, next: "Raise the group's budget.", link };
  }
  if (reason === "winding_down") {
    return {
      reason: `Waiting for its original, ${holderId}, to wind down`,
      next: "It can start once the original's worker has stopped.",
      link: open("Open the original"),
    };
  }
  if (kept) {
    return {
      reason: `Lock ${lock} is kept for ${holderId}`,
      next: "Let that work go first, since it needs several locks.",
      link: open("Open that work"),
    };
  }
  if (reason === "volume_busy") {
    const stopping = windingDown ? ", which is winding down" : "";
    return {
      reason: `Lock ${lock} is held by ${holderId || "other work"}${stopping}`,
      next: windingDown
        ? "It is free once that worker has stopped."
        : "Let the lock's holder finish.",
      link: open("Open the holder"),
    };
  }
  if (!maxParallel)
    return { reason: `Paused with its group, ${groupId}`, next: "Resume the group.", link };
  const why = `No free slot: ${active} of ${maxParallel} in use in ${groupId}`;
  return { reason: why, next: "Wait for a slot, or raise the group's limit.", link };
}
