/** @param {number | string} [number] */
export const count = (number) => BigInt(number ?? 0).toLocaleString("en-US");

/** @param {number | string | undefined} number @param {string} noun */
export const plural = (number, noun, nouns = `${noun}s`) =>
  `${count(number)} ${Number(number) === 1 ? noun : nouns}`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** "STATE_TIMED_OUT" gives "timed_out". @param {string | undefined} value @param {string} prefix */
export const word = (value, prefix) => (value ?? "").slice(prefix.length + 1).toLowerCase();

/** @param {string} name */
export const label = (name) => capital(name.replaceAll("_", " "));

/** Milliseconds since 1970, or NaN. @param {string} [timestamp] */
export const millis = (timestamp) => Date.parse(timestamp ?? "");

/** @param {string} [timestamp] */
export function micros(timestamp = "") {
  const [seconds, fraction = ""] = timestamp.slice(0, -1).split(".");
  return BigInt(Date.parse(`${seconds}Z`)) * 1000n + BigInt(fraction.padEnd(6, "0").slice(0, 6));
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds > 0 && milliseconds < 1000) return "<1s";
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  const two = (/** @type {number} */ number) => String(number).padStart(2, "0");
  if (days) return `${count(days)}d ${two(hours % 24)}h`;
  if (hours) return `${hours}h ${two(minutes % 60)}m`;
  return minutes ? `${minutes}m ${two(seconds % 60)}s` : `${seconds}s`;
}

/** "5m ago" or "in 5m". @param {string | undefined} timestamp @param {number} now */
export function relative(timestamp, now) {
  const since = now - millis(timestamp);
  if (Math.abs(since) < 2000) return "just now";
  const [length] = duration(Math.abs(since)).split(" ");
  return since > 0 ? `${length} ago` : `in ${length}`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

const SHORT_MOMENTS = [{ year: "numeric" }, { second: "2-digit" }].map(
  (extra) =>
    new Intl.DateTimeFormat(
      undefined,
      /** @type {Intl.DateTimeFormatOptions} */ ({
        month: "short",
        day: "numeric",
        hour: "2-digit",
        minute: "2-digit",
        hourCycle: "h23",
        ...extra,
      }),
    ),
);

/** @param {string | number} time */
export const moment = (time) => MOMENT.format(new Date(time));

/** Such as "Mar 1, 14:30:05", with the year in place of the seconds if it is not this one. @param {string} time */
export function shortMoment(time) {
  const date = new Date(time);
  const thisYear = date.getFullYear() === new Date().getFullYear();
  return SHORT_MOMENTS[Number(thisYear)].format(date);
}

/** @param {number | string} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Number(size) || 1) / 10));
  const scaled = Number((Number(size) / 1024 ** power).toFixed(1));
  return `${scaled} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** A metric's value, to four significant digits. @param {number} value */
export function figure(value) {
  const size = Math.abs(value);
  if (!Number.isFinite(value) || !value) return String(value);
  if (size < 1e-3 || size >= 1e9) return Number(value.toPrecision(3)).toExponential();
  return value.toLocaleString("en-US", { maximumSignificantDigits: size < 1e4 ? 4 : 9 });
}

const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 4,
});

/** @param {number} tick */
export const tickLabel = (tick) =>
  Math.abs(tick) >= 1e4 && Math.abs(tick) < 1e15 ? COMPACT.format(tick) : figure(tick);

/** Labels for an axis, with as many digits as it takes to tell them apart. @param {number[]} ticks */
export function tickLabels(ticks) {
  const rounded = ticks.map(tickLabel);
  const gap = Math.min(...ticks.slice(1).map((tick, place) => Math.abs(tick - ticks[place])));
  const largest = Math.max(...ticks.map(Math.abs));
  // Two digits of the gap are kept, since it may be like 0.25.
  const digits = Math.floor(Math.log10(largest)) - Math.floor(Math.log10(gap)) + 2;
  if (!(digits > 4) || !gap) return rounded;
  const maximumSignificantDigits = Math.min(17, digits);
  const notation = largest < 1e-3 || largest >= 1e15 ? "scientific" : "standard";
  const format = new Intl.NumberFormat("en-US", { maximumSignificantDigits, notation });
  return ticks.map((tick) => format.format(tick).toLowerCase());
}

/** The URL if it is http or https, and otherwise nothing. @param {string} [text] */
export function webUrl(text = "") {
  return /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text).href : undefined;
}
