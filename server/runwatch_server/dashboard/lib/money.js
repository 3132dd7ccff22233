// Amounts are BigInts with 18 decimals, which is all that the API allows.
const DECIMALS = 18;
const ONE = 10n ** BigInt(DECIMALS);

/** @param {string} [text] A decimal string from the API. */
export function amount(text) {
  const [whole, fraction = ""] = (text || "0").split(".");
  return BigInt(whole + fraction.padEnd(DECIMALS, "0"));
}

/** @param {bigint[]} amounts */
export const sum = (amounts) => amounts.reduce((total, each) => total + each, 0n);

/** Rounds half away from zero. @param {bigint} value @param {number} places */
function digits(value, places) {
  const unit = 10n ** BigInt(DECIMALS - places);
  const rounded = ((value < 0n ? -value : value) + unit / 2n) / unit;
  const scale = 10n ** BigInt(places);
  const fraction = places ? `.${String(rounded % scale).padStart(places, "0")}` : "";
  return (rounded / scale).toLocaleString("en-US") + fraction;
}

/** @param {bigint} value */
const sign = (value) => (value < 0n ? "−" : "");

/** @param {bigint} value */
export const dollars = (value, places = 2) => `${sign(value)}$${digits(value, places)}`;

/** Every decimal that is not a trailing zero, and at least the cents. @param {string} [text] */
export const exactDollars = (text) => dollars(amount(text), DECIMALS).replace(/0{1,16}$/, "");

/** @param {bigint} value */
export const points = (value) => sign(value) + digits(value, 6).replace(/\.?0{1,6}$/, "");

/** @param {bigint} value */
export const pointsUnit = (value) => (/^−?1$/.test(points(value)) ? "point" : "points");

/** Such as "1 point" or "2.5 points". @param {bigint} value */
export const pointsText = (value) => `${points(value)} ${pointsUnit(value)}`;

/** Writes points with as many decimals as any of a column needs, so that they line up. @param {bigint[]} column */
export function alignedPoints(column) {
  const places = column.reduce(
    (most, each) => Math.max(most, points(each).split(".")[1]?.length ?? 0),
    0,
  );
  return (/** @type {bigint} */ value) => sign(value) + digits(value, places);
}

/** Cents, unless they would hide most of so small an amount. @param {bigint} value */
export function placesFor(value) {
  const size = value < 0n ? -value : value;
  return size === 0n || size >= ONE ? 2 : size >= ONE / 100n ? 4 : 6;
}

/** Dollars, with as many decimals as their size needs. @param {bigint} value */
export const roundedDollars = (value) =>
  dollars(value, placesFor(value)).replace(/(?<=\.\d{4})00$/, "");

/** A float, for the length of a bar and nothing else. @param {bigint} part @param {bigint} whole */
export const share = (part, whole) => (whole > 0n ? Number((part * 10_000n) / whole) / 10_000 : 0);
