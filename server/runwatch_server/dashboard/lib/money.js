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

/** A float, for the length of a bar and nothing else. @param {bigint} part @param {bigint} whole */
export const share = (part, whole) => (whole > 0n ? Number((part * 10_000n) / whole) / 10_000 : 0);

/**
 * Drops a dollar sign and commas between thousands. The server judges what is left.
 * @param {string} text
 */
export function typedAmount(text) {
  const bare = text.trim().replace(/^\$\s*/, "");
  return /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(bare) ? bare.replaceAll(",", "") : bare;
}
