// Times as people type them. The forms are those of the command line.
import { addDays, dayAt, startOfDay, timeOfReading, withOffset } from "./zone.js";

/** @type {[RegExp, number][]} */
const UNIT_SECONDS = [
  [/^ms$/, 0.001],
  [/^(s|secs?|seconds?|)$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
  [/^(w|weeks?)$/, 604_800],
];
const AGE_PART = /(\d{1,7}(?:\.\d*)?|\.\d+)(?!\d) ?([a-z]*) ?/g;
const DATE = /^(\d{4})(?:[-/](\d\d?)[-/](\d\d?)|(\d\d)(\d\d))(?:[ t]|$)/;
// A plus sign that is typed into a URL arrives as a space.
const CLOCK =
  /^(\d\d?)(?::(\d\d?)(?::(\d\d?)(\.\d+)?)?)?(?: ?(z|utc|gmt)| ?([+ -])(\d\d):?(\d\d)?)?$/;
const LATEST = Date.UTC(9999, 0);

/** @param {string} text */
const cleaned = (text) => text.trim().toLowerCase().replace(/\s+/g, " ");

/** The milliseconds of an age such as "1h30m" or "2 days ago", or NaN. @param {string} text */
function ageOf(text) {
  if (text === "now") return 0;
  const length = text.replace(/ ?ago$/, "");
  const parts = [...length.matchAll(AGE_PART)];
  if (!parts.length || length.replace(AGE_PART, "")) return NaN;
  if (parts.length > 1 && parts.some(([, , unit]) => !unit)) return NaN;
  const seconds = parts.map(
    ([, number, unit]) => Number(number) * (UNIT_SECONDS.find(([u]) => u.test(unit))?.[1] ?? NaN),
  );
  return seconds.reduce((all, each) => all + each) * 1000;
}

/** @param {string} text @param {number} now @param {string} zone */
function timeOf(text, now, zone) {
  const today = dayAt(now, zone);
  if (text === "today") return startOfDay(today, zone);
  if (text === "yesterday") return startOfDay(addDays(today, -1), zone);
  if (/^\d{9,}(\.\d+)?$/.test(text)) return Number(text) * 1000;
  const dated = /^\d\d?:/.test(text) ? `${today} ${text}` : text;
  const date = DATE.exec(dated);
  if (!date) return now - ageOf(text);
  const clock = CLOCK.exec(dated.slice(date[0].length) || "0");
  if (!clock) return NaN;
  const two = (digits = "") => digits.padStart(2, "0");
  const [, hours, minutes, seconds, fraction = "", utc, sign, ...offset] = clock;
  const day = date.slice(1).filter(Boolean).map(two).join("-");
  const written = `${day}T${[hours, minutes, seconds].map(two).join(":")}${fraction}`;
  const reading = new Date(`${written}Z`);
  // Browsers read February 30 as a day in March.
  if (!reading.toJSON()?.startsWith(day)) return NaN;
  if (sign) return Date.parse(`${written}${sign.trim() || "+"}${offset.map(two).join(":")}`);
  return utc ? reading.getTime() : timeOfReading(reading.getTime(), zone);
}

/**
 * Milliseconds since 1970. Other text is a RangeError.
 * @param {string} text @param {number} now @param {string} zone That of a time that names none.
 */
export function readTime(text, now, zone) {
  const time = timeOf(cleaned(text), now, zone);
  if (time >= 0 && time < LATEST) return Math.floor(time);
  throw new RangeError(
    `“${text}” is not a time such as 2026-03-01 or 2026-03-01 14:30, nor an age such as 2h.`,
  );
}

/**
 * Adds the zone's offset, so that a link means the same time to a reader in another zone. An age,
 * and text that is no time, stay as they are.
 * @param {string} text @param {number} now @param {string} zone
 */
export function portableTime(text, now, zone) {
  const time = timeOf(cleaned(text), now, zone);
  const fixed = time >= 0 && time < LATEST && Number.isNaN(ageOf(cleaned(text)));
  return fixed && time % 1000 === 0 ? withOffset(time, zone) : text;
}
