// What can be read off an operation.
import { count, label, micros, millis, word } from "./format.js";
import { amount, exactDollars, sum } from "./money.js";

export const STATES = [
  "running",
  "starting",
  "awaiting_approval",
  "queued",
  "succeeded",
  "failed",
  "timed_out",
  "cancelled",
];

/** @param {string[]} names */
export const stateEnums = (...names) =>
  names.map((name) => /** @type {State} */ (`STATE_${name.toUpperCase()}`));

/** @param {Operation} operation */
export const stateOf = (operation) => word(operation.state, "STATE");

/** @param {Operation} operation */
export const kindOf = (operation) => word(operation.kind, "KIND");

/** @param {string} state */
export const stateLabel = (state) =>
  state === "awaiting_approval" ? "Needs approval" : label(state);

/** Whether a limit blocks it. A blocker may also say that only a worker is missing. @param {Operation} operation */
export const isBlocked = ({ blocker }) => Boolean(blocker) && !blocker?.noWorker;

/** Whether another scheduler, such as Celery, hands it out. @param {Operation} operation */
export const isScheduled = ({ tags = {} }) => "runwatch.scheduler" in tags;

/** Whether it has ended, and its worker has stopped too. @param {Operation} operation */
export const isOver = ({ done, windingDownUntil }) => Boolean(done) && !windingDownUntil;

/** @param {Operation} operation */
export const pendingApproval = (operation) =>
  stateOf(operation) === "awaiting_approval" && !operation.cancelRequested
    ? operation.run?.approvals?.at(-1)
    : undefined;

/** @param {Operation} operation */
export function machineUp(operation) {
  const machine = operation.job?.machines?.at(-1);
  return operation.done || machine?.downAt ? undefined : machine;
}

/** Such as "$2.40/h", while a paid machine is up. @param {Operation} operation */
export function rateText(operation) {
  const rate = machineUp(operation)?.costPerHour;
  return amount(rate) ? `${exactDollars(rate)}/h` : undefined;
}

/** The milliseconds of a duration from the API. @param {string} [text] */
export const lengthOf = (text) => parseFloat(text ?? "0") * 1000;

/** @param {Machine} machine @param {number} now */
export function machineCost({ costPerHour, upAt, downAt, clockStep }, now) {
  const until = downAt ? micros(downAt) : BigInt(Math.floor(now)) * 1000n;
  const length = until - micros(upAt) - BigInt(Math.round(lengthOf(clockStep) * 1000));
  return length > 0n ? (amount(costPerHour) * length) / 3_600_000_000n : 0n;
}

/**
 * The whole cost so far, with late spend. A machine that is up makes no events, so this uses the
 * server's formula. Without `now`, it is as of the read.
 * @param {Operation} operation @param {number} [now]
 */
export function costOf(operation, now) {
  const known = amount(operation.costUsd) + amount(operation.lateSpendUsd);
  if (now === undefined || !machineUp(operation)) return known;
  let cost = sum([
    ...(operation.job?.machines ?? []).map((machine) => machineCost(machine, now)),
    ...Object.values(operation.spendUsd ?? {}).map(amount),
  ]);
  // The server stops the machine at the budget.
  const budget = operation.policy?.budgetUsd;
  if (budget && cost > amount(budget)) cost = amount(budget);
  return cost > known ? cost : known;
}

/** The points that a generation task has kept. @param {Operation} operation */
export function pointsOf({ generation }) {
  const settlement = generation?.settlement;
  return amount(settlement?.netChargedPoints) - amount(settlement?.refundedLaterPoints);
}

/** How far it has got, if it has said. @param {Operation} operation */
export function progressOf({ progress, generation }) {
  const images = generation?.imageProgress;
  if (images?.total) {
    const fraction = (images.ready ?? 0) / images.total;
    return { fraction, text: `${images.ready ?? 0} of ${images.total} images` };
  }
  const { current = "0", total } = progress ?? {};
  if (!total) return current === "0" ? undefined : { fraction: undefined, text: count(current) };
  const fraction = Math.min(1, Number(current) / Number(total));
  return { fraction, text: `${count(current)} of ${count(total)}` };
}

/**
 * A total from the server, which counts up to the last change of state, brought up to now.
 * @param {Operation} operation @param {string | undefined} total @param {string[]} states @param {number} now
 */
function timeIn(operation, total, states, now) {
  if (total === undefined) return undefined;
  const since = millis(operation.stateChangedAt ?? operation.createdAt);
  return lengthOf(total) + (states.includes(stateOf(operation)) ? Math.max(0, now - since) : 0);
}

/** The milliseconds that it has been queued, if those were recorded. @param {Operation} operation @param {number} now */
export const queuedTimeOf = (operation, now) =>
  timeIn(operation, operation.timeQueued, ["queued"], now);

/** The milliseconds that it has been starting or running, if those were recorded. @param {Operation} operation @param {number} now */
export function runningTimeOf(operation, now) {
  // An attempt spends most of its time in its last state, so a step of the clock is taken to fall in that.
  const step = lengthOf(operation.attempts?.at(-1)?.clockStep);
  return timeIn(operation, operation.timeRunning, ["starting", "running"], now - step);
}

/**
 * The milliseconds that it has run, or those of its machines if they were reported after the
 * fact. Nothing if it has not begun.
 * @param {Operation} operation @param {number} now
 */
export function runtimeOf(operation, now) {
  const { attempts, job, state, stateChangedAt, done } = operation;
  if (!attempts?.length) return undefined;
  // A requeue pauses an attempt without ending it.
  const stoppedAt = done || state === "STATE_QUEUED" ? stateChangedAt : undefined;
  const total = (/** @type {(string | undefined)[][]} */ spans) =>
    spans.reduce(
      (all, [from, to, step]) =>
        all + (millis(to ?? stoppedAt) || now) - millis(from) - lengthOf(step),
      0,
    );
  return Math.max(
    runningTimeOf(operation, now) ??
      total(attempts.map((attempt) => [attempt.startedAt, attempt.endedAt, attempt.clockStep])),
    total(
      (job?.machines ?? []).map((machine) => [machine.upAt, machine.downAt, machine.clockStep]),
    ),
  );
}

/** @param {Operation} operation @param {Operation} other */
export const isOlder = (operation, other) =>
  BigInt(operation.revision ?? 0) < BigInt(other.revision ?? 0);

/** @param {Operation} operation */
export const titleOf = (operation) => operation.name || label(kindOf(operation));
