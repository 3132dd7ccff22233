// Days and clock times in a named time zone. Days are like "2026-03-01".
export const DAY_MILLIS = 86_400_000;
export const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map();

/** @param {string} timeZone */
function formatOf(timeZone) {
  const format =
    formats.get(timeZone) ??
    new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  formats.set(timeZone, format);
  return format;
}

/** Reads an IANA name in any case. @param {string} text */
export function readZone(text) {
  const name = text.trim().replaceAll(" ", "_");
  try {
    const { timeZone } = formatOf(name).resolvedOptions();
    // Browsers take offsets too, which the server does not.
    if (/^[a-z]/i.test(timeZone)) return timeZone;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  throw new RangeError(`“${text}” is not a time zone such as Europe/Paris or UTC.`);
}

/** The zone's offset from UTC at a time, like "+09:00". @param {number} time @param {string} zone */
const offsetAt = (time, zone) => /[+-]\d\d:\d\d/.exec(formatOf(zone).format(time))?.[0] ?? "+00:00";

/** @param {number} time @param {string} zone */
const millisAhead = (time, zone) => -Date.parse(`1970-01-01T00:00${offsetAt(time, zone)}`);

/** What the zone's clocks show, like "2026-03-01 14:30:00". @param {number} time @param {string} zone */
export const clockAt = (time, zone) =>
  new Date(time + millisAhead(time, zone)).toISOString().slice(0, 19).replace("T", " ");

/** @param {number} time @param {string} zone */
export const dayAt = (time, zone) => clockAt(time, zone).slice(0, 10);

/** A time that means the same in every zone, like "2026-03-01 14:30+09:00". @param {number} time @param {string} zone */
export const withOffset = (time, zone) =>
  clockAt(time, zone).replace(/:00$/, "") + offsetAt(time, zone).replace("+00:00", "Z");

/**
 * The time at which the zone's clocks show a reading. One that they skip or show twice is read by
 * the offset from before the change, as on the command line.
 * @param {number} reading It is given as if it were UTC. @param {string} zone
 */
export function timeOfReading(reading, zone) {
  const times = [-DAY_MILLIS, DAY_MILLIS].map((by) => reading - millisAhead(reading + by, zone));
  return times.find((time) => time + millisAhead(time, zone) === reading) ?? times[0];
}

/** @param {string} day @param {string} zone */
export const startOfDay = (day, zone) => timeOfReading(Date.parse(day), zone);

/** @param {string} day @param {number} days */
export const addDays = (day, days) =>
  new Date(Date.parse(day) + days * DAY_MILLIS).toISOString().slice(0, 10);
