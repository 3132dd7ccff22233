import { amount } from "./money.js";

/** @param {Group} group */
export const isPaused = ({ limits }) => Boolean(limits?.paused) || limits?.maxParallel === 0;

/** What counts against its budget, or would if it had one. @param {Group} group */
export const spentBy = ({ budgetUsedUsd, costUsd }) => amount(budgetUsedUsd || costUsd);
