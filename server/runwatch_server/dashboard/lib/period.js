// The stretch of time that a report of cost covers. It has the options of `runwatch cost`.
import { readTime } from "./typed-time.js";
import { addDays, clockAt, DAY_MILLIS, dayAt, readZone, startOfDay } from "./zone.js";

/** A longer period has a bar for each month. */
const MOST_DAYS = 366;
const MONTH_NAMES = Array.from({ length: 12 }, (_, month) =>
  new Date(2000, month).toLocaleDateString("en-US", { month: "long" }).toLowerCase(),
);

/**
 * @typedef {object} Period
 * @property {string} zone
 * @property {string} choice Its usual spelling in a URL, such as "30d", "2026-03" or "custom".
 * @property {number} [start]
 * @property {number} [end] It is not included.
 * @property {string[]} [days] All of its days, unless it is too long or has no start.
 * @property {string} today
 */

/** Months are like "2026-03". @param {string} month */
export const nextMonth = (month) => addDays(`${month}-01`, 31).slice(0, 7);

/** This month and those before it. @param {string} today @param {number} length */
export function recentMonths(today, length) {
  const months = [today.slice(0, 7)];
  while (months.length < length) months.push(addDays(`${months.at(-1)}-01`, -1).slice(0, 7));
  return months;
}

/** Reads "2026-11", "Nov 2026", "this" or "last". @param {string} text @param {string} today */
function readMonth(text, today) {
  const recent = ["this", "last"].indexOf(text);
  if (recent >= 0) return recentMonths(today, 2)[recent];
  const words = text.split(/[\s/.,-]+/);
  const year = words.find((word) => /^(19[7-9]|2\d\d)\d$/.test(word));
  const other = words.find((word) => word !== year) ?? "";
  const month = /^\d\d?$/.test(other)
    ? Number(other)
    : MONTH_NAMES.findIndex((name) => other.length >= 3 && name.startsWith(other)) + 1;
  if (words.length === 2 && year && month >= 1 && month <= 12)
    return `${year}-${String(month).padStart(2, "0")}`;
  throw new RangeError(`“${text}” is not a period such as 30d, 2026-03, this, last or all.`);
}

/** @param {URLSearchParams} query @param {string} today @param {number} typedAt @param {string} zone */
function readBounds(query, today, typedAt, zone) {
  const text = (query.get("period") ?? query.get("month"))?.trim().toLowerCase() || "30d";
  const [start, end] = ["start", "end"].map((name) => {
    const typed = query.get(name)?.trim();
    return typed ? readTime(typed, typedAt, zone) : undefined;
  });
  if (end !== undefined && end <= (start ?? 0))
    throw new RangeError("The period must end after it starts.");
  if (start !== undefined || end !== undefined || text === "custom")
    return { choice: "custom", start, end };
  if (text === "all") return { choice: text };
  const between = (/** @type {string} */ first, /** @type {string} */ next) => ({
    start: startOfDay(first, zone),
    end: startOfDay(next, zone),
  });
  const length = Number(/^(\d{1,4})d$/.exec(text)?.[1]);
  if (length) return { choice: text, ...between(addDays(today, 1 - length), addDays(today, 1)) };
  const month = readMonth(text, today);
  return { choice: month, ...between(`${month}-01`, `${nextMonth(month)}-01`) };
}

/**
 * The zone is UTC by default, so that everyone gets the same report.
 * @param {URLSearchParams} query @param {number} now
 * @param {number} [typedAt] The time from which an age is counted.
 * @returns {Period}
 */
export function readPeriod(query, now, typedAt = now) {
  const zone = readZone(query.get("zone")?.trim() || "UTC");
  const today = dayAt(now, zone);
  /** @type {Period} */
  const period = { zone, today, ...readBounds(query, today, typedAt, zone) };
  if (period.start === undefined) return period;
  const [first, last] = [period.start, (period.end ?? now) - 1].map((time) => dayAt(time, zone));
  const length = Math.max(1, (Date.parse(last) - Date.parse(first)) / DAY_MILLIS + 1);
  if (length > MOST_DAYS) return period;
  return { ...period, days: Array.from({ length }, (_, place) => addDays(first, place)) };
}

/** Such as "2026-03-01 to 2026-03-31". A last day is included. @param {Period} period */
export function periodText({ start, end, zone }) {
  const written = (/** @type {number} */ time, /** @type {number} */ dayOfMidnight) =>
    startOfDay(dayAt(time, zone), zone) === time
      ? dayAt(dayOfMidnight, zone)
      : clockAt(time, zone).slice(0, 16);
  const from = start !== undefined && written(start, start);
  const to = end !== undefined && written(end, end - 1);
  if (from && to) return `${from} to ${to}`;
  return from ? `since ${from}` : to ? `up to ${to}` : "all time";
}
