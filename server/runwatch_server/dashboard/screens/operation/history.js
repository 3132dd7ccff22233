import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { usePoll } from "../../hooks/use-poll.js";
import { label, plural, word } from "../../lib/format.js";
import { amount, roundedDollars } from "../../lib/money.js";
import { stateLabel, stateOf } from "../../lib/operation.js";
import { route } from "../../lib/router.js";
import { html, useRef } from "../../lib/ui.js";
import { byWhom } from "../../lib/wording.js";

const PAGE_EVENTS = 200;

/** @type {Record<string, string>} */
const CAUSES = {
  create: "Created",
  claim: "Claimed",
  cancel: "Asked to cancel",
  rerun: "Rerun",
  refund: "Refunded",
  adjust: "Cost adjusted",
};

/**
 * What a report or a timer did to work that had ended or stalled, unless that was minor.
 * @param {string} cause @param {Operation} operation @param {Operation} before
 */
function afterEnding(cause, { lateSpendUsd, windingDownUntil }, before) {
  if (cause === "timer")
    return { title: windingDownUntil ? "Given longer to wind down" : "Time to wind down ran out" };
  const spent = amount(lateSpendUsd) - amount(before.lateSpendUsd);
  const late = spent ? roundedDollars(spent) : "";
  if (before.windingDownUntil && !windingDownUntil)
    return { title: "Released", note: `Its worker has stopped${late && ` · ${late} late spend`}` };
  return late ? { title: "Late spend", note: late } : undefined;
}

/**
 * What an event did, in words. Most reports that left the state alone have none.
 * @param {OperationEvent} event @param {Operation} [before] As of the event before, if that is known.
 */
function describe(
  { cause, operation = {}, previousState, reason, actor, onBehalfOf },
  before = operation,
) {
  const name = word(cause, "CAUSE");
  const moved = previousState !== operation.state;
  const wasStopping = operation.done || before.windingDownUntil;
  if (wasStopping && !moved && (name === "report" || name === "timer"))
    return afterEnding(name, operation, before);
  if (name === "report" && !moved) return undefined;
  const approval = name === "decide" ? operation.run?.approvals?.at(-1) : undefined;
  const state = stateOf(operation);
  const stalled = state === "queued" && operation.windingDownUntil;
  const retried = moved && (stalled || operation.queueReason === "QUEUE_REASON_RETRY");
  const failure = retried
    ? operation.attempts?.at(-1)?.failure
    : moved
      ? operation.failure
      : undefined;
  const queued = word(operation.queueReason, "QUEUE_REASON");
  const wait = queued === "max_parallel" ? "No free slot" : label(queued);
  const notes = [
    name === "claim" && operation.holder?.worker,
    name === "cancel" && operation.cancelDetail?.reason,
    moved && state === "queued" && !retried && wait,
    failure?.code,
    moved && previousState !== "STATE_QUEUED" && operation.windingDownUntil && "began to wind down",
    approval?.comment,
    reason,
    byWhom(actor, onBehalfOf).trim(),
  ];
  const title = approval
    ? label(word(approval.decision, "DECISION"))
    : retried
      ? "Queued for a retry"
      : CAUSES[name];
  return { title: title ?? stateLabel(state), note: notes.filter(Boolean).join(" · ") };
}

/** Folds each run of plain reports into one entry. @param {OperationEvent[]} events The newest first. */
function entriesOf(events) {
  /** @type {{state: string, at?: string, title?: string, note?: string, reports: number}[]} */
  const entries = [];
  for (const [place, event] of events.entries()) {
    const [described, last] = [describe(event, events[place + 1]?.operation), entries.at(-1)];
    const { operation = {} } = event;
    if (!described && last?.reports) last.reports++;
    else
      entries.push({
        state: stateOf(operation),
        at: operation.updatedAt,
        reports: described ? 0 : 1,
        ...described,
      });
  }
  return entries;
}

/** @param {{operation: Operation}} props */
export function History({ operation: { id, revision, state, attempt } }) {
  const pageToken = route.value.query.get("history") ?? undefined;
  const read = useRef({ key: "", page: { entries: entriesOf([]), next: "", truncated: false } });
  const { value, error } = usePoll(
    async (signal) => {
      // An earlier page never changes, and the first only with the operation.
      const key = pageToken ?? `${revision}`;
      if (read.current.key !== key) {
        const request = { id, pageToken, pageSize: PAGE_EVENTS, newestFirst: true };
        const {
          events = [],
          nextPageToken: next = "",
          truncated = false,
        } = await call("Status/ListEvents", request, signal);
        read.current = { key, page: { entries: entriesOf(events), next, truncated } };
      }
      return read.current.page;
    },
    pageToken ?? "",
    { wake: `${state} ${attempt}` },
  );

  return html`<${Card} title="History">
    ${error && html`<${Problem} error=${error} />`}
    <ol class="history">
      ${value?.entries.map(
        ({ state, at, title, note, reports }) => html`<li class=${reports ? "minor" : ""}>
          <${StateBadge} state=${state} compact />
          <span>${title ?? plural(reports, "report")}${note && html`<small>${note}</small>`}</span>
          <small><${Time} at=${at} /></small>
        </li>`,
      )}
    </ol>
    ${value?.truncated && !value.next && html`<p class="nothing">Earlier events are no longer kept.</p>`}
    <${Pager} parameter="history" next=${value?.next ? () => value.next : undefined} />
  <//>`;
}
