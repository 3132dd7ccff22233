// An operation's life, as spans of time.
import { label, millis, word } from "./format.js";
import { amount, exactDollars } from "./money.js";
import { machineCost, stateOf } from "./operation.js";
import { byWhom, plainFailure } from "./wording.js";

/** @typedef {{label: string, note?: string, tone: string, from: number, to: number, open: boolean, cost?: bigint, nested?: boolean}} Span */

/** @param {Operation} operation @param {number} now @returns {Span[]} */
export function spansOf(operation, now) {
  const { attempts = [], job, run, done } = operation;
  const end = done ? millis(operation.endedAt) : now;
  const state = stateOf(operation);
  const between = (
    /** @type {string | undefined} */ from,
    /** @type {string | undefined} */ to,
  ) => ({
    from: millis(from),
    to: Math.max(millis(from), millis(to) || end),
    open: !to && !done,
  });
  /** @type {Span[]} */
  const spans = [];
  const approvals = [...(run?.approvals ?? [])];

  /** Adds the approvals that were asked for before a time. @param {string | undefined} time @param {boolean} nested */
  function addApprovals(time, nested) {
    let last;
    while (approvals.length && !(millis(approvals[0].requestedAt) >= millis(time))) {
      last = /** @type {Approval} */ (approvals.shift());
      const verdict =
        label(word(last.decision, "DECISION")) + byWhom(last.decidedBy, last.onBehalfOf);
      const note = [last.prompt, verdict, last.comment].filter(Boolean).join(" · ");
      spans.push({
        label: "Approval",
        note,
        tone: "awaiting_approval",
        nested,
        ...between(last.requestedAt, last.decidedAt),
      });
    }
    return last;
  }

  /** @param {string | undefined} from @param {string | undefined} to */
  function addQueue(from, to) {
    const span = between(from, to);
    if (span.open || span.to > span.from) spans.push({ label: "Queued", tone: "queued", ...span });
  }

  // A run may be created awaiting an approval, and is queued only once it has that.
  const gate =
    approvals[0]?.requestedAt === operation.createdAt &&
    !attempts.some(({ startedAt }) => startedAt === operation.createdAt)
      ? addApprovals(attempts[0]?.startedAt, false)
      : undefined;
  let queuedAt = gate ? gate.decidedAt : operation.createdAt;
  for (const attempt of attempts) {
    addQueue(queuedAt, attempt.startedAt);
    const { failure, number, worker } = attempt;
    const last = attempt === attempts.at(-1);
    // A requeue pauses an attempt without ending it.
    queuedAt = attempt.endedAt ?? (state === "queued" ? operation.stateChangedAt : undefined);
    spans.push({
      label: `Attempt ${number}`,
      note: [failure && (plainFailure(failure).message || failure.code), worker]
        .filter(Boolean)
        .join(" · "),
      tone: failure ? "failed" : last && done ? state : "running",
      cost: attempt.endedAt ? amount(attempt.costUsd) : undefined,
      ...between(attempt.startedAt, queuedAt),
    });
    for (const machine of (job?.machines ?? []).filter((each) => each.attempt === number)) {
      spans.push({
        label: machine.name || "Machine",
        note: `${exactDollars(machine.costPerHour)} an hour`,
        tone: "money",
        nested: true,
        cost: machineCost(machine, end),
        ...between(machine.upAt, machine.downAt),
      });
    }
    addApprovals(last ? undefined : attempt.endedAt, true);
  }
  if (queuedAt) addQueue(queuedAt, undefined);
  return spans;
}
