// The table's columns of inputs and metrics.
import { figure } from "../../lib/format.js";
import { flatten, metricOf, settingText, settingTitle } from "../../lib/member.js";
import { route } from "../../lib/router.js";

/**
 * @typedef {object} Column
 * @property {string} key As Compare's `order_by` has it.
 * @property {string} title
 * @property {string} kind
 * @property {(member: import("../../lib/member.js").Member) => string} text
 */

// So many of each kind are shown at first, and so many at most.
const [FEW, MOST] = [5, 100];

/** A result has a column only while the rows are ordered by it. @param {string} key @returns {Column} */
function resultColumn(key) {
  const name = key.slice("result:".length);
  const text = (/** @type {unknown} */ result) =>
    settingText(new Map(flatten("result", result)).get(`result:${name}`));
  return {
    key,
    title: `result ${name}`,
    kind: "metric",
    text: ({ operation }) => text(operation.result),
  };
}

/** @param {import("./use-comparison.js").GroupComparison} comparison */
export function columnsOf({ settings, metrics, choices: { statistic, order, metric } }) {
  /** @type {Column[][]} */
  const kinds = [
    // A member's first cell has its name already.
    settings
      .filter((key) => key !== "name")
      .map((key) => ({
        key,
        title: settingTitle(key),
        kind: "setting",
        text: (member) => settingText(member.settings.get(key)),
      })),
    /^result(:|$)/.test(order.orderBy) ? [resultColumn(order.orderBy)] : [],
    metrics.map((name) => ({
      key: `${statistic}:${name}`,
      title: name,
      kind: "metric",
      text(member) {
        const value = metricOf(member, name, statistic);
        return value === undefined ? "–" : figure(value);
      },
    })),
  ];
  const inUse = [order.orderBy, `${statistic}:${metric}`];
  const first = (/** @type {number} */ most) =>
    kinds.flatMap((kind) => kind.filter(({ key }, place) => place < most || inUse.includes(key)));
  const [few, all] = [first(FEW), first(MOST)];
  const unfolded = route.value.query.get("columns") === "all";
  return { columns: unfolded ? all : few, unfolded, folded: all.length - few.length };
}
