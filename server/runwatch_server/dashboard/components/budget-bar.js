import { share } from "../lib/money.js";
import { html } from "../lib/ui.js";
import { Bar } from "./bar.js";

/** @param {{used: bigint, budget: bigint}} props */
export function BudgetBar({ used, budget }) {
  const fraction = share(used, budget);
  const tone = fraction >= 1 ? "failed" : fraction >= 0.8 ? "awaiting_approval" : "money";
  return html`<${Bar} fraction=${fraction} tone=${tone} label="Budget used" />`;
}
