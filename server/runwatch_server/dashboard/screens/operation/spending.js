import { Card } from "../../components/card.js";
import { Facts } from "../../components/facts.js";
import { amount, dollars, pointsText, sum } from "../../lib/money.js";
import { costOf } from "../../lib/operation.js";
import { html } from "../../lib/ui.js";

/** What the cost is made of. @param {{operation: Operation, now: number}} props */
export function Spending({ operation, now }) {
  const exact = (/** @type {bigint} */ value) => value !== 0n && dollars(value, 6);
  const inPoints = (/** @type {string | undefined} */ text) =>
    amount(text) !== 0n && pointsText(amount(text));
  const settlement = operation.generation?.settlement;
  const total = costOf(operation, now);
  const spend = Object.entries(operation.spendUsd ?? {}).sort();
  const machines = total - sum(spend.map(([, usd]) => amount(usd)));
  const facts = [
    ["Machines", operation.job?.machines && exact(machines)],
    ...spend.map(([key, usd]) => [key || "Other spend", exact(amount(usd))]),
    ["Total", exact(total)],
    ["Of which reported late", exact(amount(operation.lateSpendUsd))],
    ["Adjusted by", exact(amount(operation.adjustmentUsd))],
    ["Charged", inPoints(settlement?.chargedPoints)],
    ["Refunded", inPoints(settlement?.refundedPoints)],
    ["Refunded later", inPoints(settlement?.refundedLaterPoints)],
  ];
  if (!facts.some(([, value]) => value)) return null;
  return html`<${Card} title=${operation.tree ? "Its own cost" : "Cost"} kind="amounts"><${Facts} facts=${facts} /><//>`;
}
