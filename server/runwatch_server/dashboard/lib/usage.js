// The keys of a usage report, and its rows arranged for a chart.
import { listed } from "./filter.js";
import { amount, sum } from "./money.js";
import { nextMonth } from "./period.js";

/** What a report can be split by, apart from time and tags. */
export const KEY_LABELS = new Map([
  ["name", "Name"],
  ["root_name", "Root name"],
  ["kind", "Kind"],
  ["group", "Group"],
  ["account", "Account"],
  ["workspace", "Workspace"],
  ["spend_key", "Spend key"],
]);
const TIME_WORDS = ["day", "month"];

/** @param {string} word */
export const keyLabel = (word) => KEY_LABELS.get(word) ?? word.slice("tag:".length);

/**
 * Reads `by` as `runwatch cost` does. A tag whose key is still to be typed is "tag:".
 * @param {URLSearchParams} query
 */
export function readKeys(query) {
  const words = listed(query, "by").map((text) => {
    const [head, ...key] = text.split(":");
    const word = head.trim().toLowerCase().replace(/[ -]/g, "_");
    if (word === "tag") return `tag:${key.join(":").trim()}`;
    if (!key.length && (KEY_LABELS.has(word) || [...TIME_WORDS, "none"].includes(word)))
      return word;
    const known = [...TIME_WORDS, ...KEY_LABELS.keys()].join(", ");
    throw new RangeError(`Cost cannot be split by “${text}”. Use ${known}, tag:KEY or none.`);
  });
  const keys = words.filter((word) => word !== "none" && !TIME_WORDS.includes(word));
  return {
    keys: words.length ? [...new Set(keys)] : ["name"],
    step: TIME_WORDS.find((word) => words.includes(word)),
  };
}

/** The day or month of a row. @param {UsageRow} row */
const dateOf = ({ keys = {} }) => keys.day ?? keys.month ?? "";

/** The months from the first row's to the last's. @param {UsageRow[]} rows */
export function monthsOf(rows) {
  const dates = rows.map((row) => dateOf(row).slice(0, 7)).sort();
  const months = dates.slice(0, 1);
  while (months[months.length - 1] < dates[dates.length - 1])
    months.push(nextMonth(months[months.length - 1]));
  return months;
}

/**
 * Adds up rows by their values of some keys, the largest first, and by day or month. All but the
 * first `most` are stacked as one.
 * @param {UsageRow[]} rows @param {string[]} by @param {"costUsd" | "netChargedPoints"} field
 * @param {string[]} dates Days, or months. @param {number} most
 */
export function arrange(rows, by, field, dates, most) {
  /** @type {Map<string, bigint>} */
  const sums = new Map();
  const idOf = (/** @type {UsageRow} */ { keys = {} }) =>
    JSON.stringify(by.map((word) => keys[word] ?? ""));
  for (const row of rows) {
    if (amount(row[field])) sums.set(idOf(row), (sums.get(idOf(row)) ?? 0n) + amount(row[field]));
  }
  const sorted = [...sums].sort(([, a], [, b]) => Number(a < b) - Number(a > b));
  const places = new Map(sorted.slice(0, most).map(([id], place) => [id, place]));
  const stacks = new Map(dates.map((date) => [date, Array.from({ length: most + 1 }, () => 0n)]));
  for (const row of rows) {
    const stack = stacks.get(dateOf(row)) ?? stacks.get(dateOf(row).slice(0, 7));
    if (stack) stack[places.get(idOf(row)) ?? most] += amount(row[field]);
  }
  return {
    totals: sorted.map(([id, total]) => ({
      id,
      values: /** @type {string[]} */ (JSON.parse(id)),
      total,
    })),
    bars: [...stacks].map(([date, parts]) => ({ date, parts, total: sum(parts) })),
  };
}

/** @param {string} date A day or a month. @param {"short" | "full"} [style] */
export function dateLabel(date, style = "short") {
  /** @type {Intl.DateTimeFormatOptions} */
  const parts =
    date.length === 7
      ? { month: style === "full" ? "long" : "short", year: "numeric" }
      : style === "full"
        ? { weekday: "short", month: "short", day: "numeric", year: "numeric" }
        : { month: "short", day: "numeric" };
  return new Date(date).toLocaleDateString(undefined, { ...parts, timeZone: "UTC" });
}
