// Periods of whole days, and a usage report arranged for a chart.
import { amount, sum } from "./money.js";

const MOST_DAYS = 366;

/** Days in UTC or in the browser's zone. Days are like "2026-03-01". */
class Calendar {
  /** @param {boolean} utc */
  constructor(utc) {
    this.utc = utc;
  }

  /** The moment at which a day begins. @param {string} day */
  start(day) {
    return new Date(`${day}T00:00:00${this.utc ? "Z" : ""}`).toISOString();
  }

  /** @param {number} time */
  dayOf(time) {
    const offset = this.utc ? 0 : new Date(time).getTimezoneOffset() * 60_000;
    return new Date(time - offset).toISOString().slice(0, 10);
  }
}

/** @param {string} day @param {number} days */
const shift = (day, days) =>
  new Date(Date.parse(day) + days * 86_400_000).toISOString().slice(0, 10);

/** This month and those before it, like "2026-03". @param {number} now @param {boolean} utc @param {number} length */
export function recentMonths(now, utc, length) {
  const months = [new Calendar(utc).dayOf(now).slice(0, 7)];
  while (months.length < length) months.push(shift(`${months.at(-1)}-01`, -1).slice(0, 7));
  return months;
}

/**
 * Reads "30d", the last so many days, or a month such as "2026-03". Nothing, for other text.
 * @param {string} text @param {number} now @param {boolean} utc
 */
export function readPeriod(text, now, utc) {
  const calendar = new Calendar(utc);
  const today = calendar.dayOf(now);
  const from = (/** @type {string} */ first, /** @type {number} */ length) =>
    Array.from({ length }, (_, place) => shift(first, place));
  const length = Number(/^(\d+)d$/.exec(text)?.[1]);
  let days;
  if (length > 0 && length <= MOST_DAYS) days = from(shift(today, 1 - length), length);
  else if (/^2\d{3}-(0[1-9]|1[0-2])$/.test(text))
    days = from(`${text}-01`, 31).filter((day) => day.startsWith(text));
  else return undefined;
  const [start, end] = [days[0], shift(days[days.length - 1], 1)].map((day) => calendar.start(day));
  return { days, start, end, elapsed: days.filter((day) => day <= today).length };
}

/**
 * Adds up rows by one key, the largest first, and by day. All but the first `most` keys are
 * stacked as one.
 * @param {UsageRow[]} rows @param {string} by @param {"costUsd" | "netChargedPoints"} field
 * @param {string[]} days @param {number} most
 */
export function arrange(rows, by, field, days, most) {
  /** @type {Map<string, bigint>} */
  const totals = new Map();
  const keyOf = (/** @type {UsageRow} */ { keys = {} }) =>
    Object.entries(keys).find(([word]) => word === by)?.[1] ?? "";
  for (const row of rows) {
    if (amount(row[field]))
      totals.set(keyOf(row), (totals.get(keyOf(row)) ?? 0n) + amount(row[field]));
  }
  const keys = [...totals].sort(([, a], [, b]) => Number(a < b) - Number(a > b));
  const places = new Map(keys.slice(0, most).map(([key], place) => [key, place]));
  const stacks = new Map(days.map((day) => [day, Array.from({ length: most + 1 }, () => 0n)]));
  for (const row of rows) {
    const stack = stacks.get(row.keys?.day ?? "");
    if (stack) stack[places.get(keyOf(row)) ?? most] += amount(row[field]);
  }
  return { keys, days: [...stacks].map(([day, parts]) => ({ day, parts, total: sum(parts) })) };
}

/** @param {string} day @param {Intl.DateTimeFormatOptions} [parts] */
export const dayLabel = (day, parts = { month: "short", day: "numeric" }) =>
  new Date(day).toLocaleDateString(undefined, { ...parts, timeZone: "UTC" });
