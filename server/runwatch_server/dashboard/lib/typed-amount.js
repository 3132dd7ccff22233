// Amounts as people type them. The page checks them itself, to name the field as its form does.
import { exactDollars } from "./money.js";

/** @param {string} text @param {string} name @param {number} places */
function typed(text, name, places) {
  const bare = /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text) ? text.replaceAll(",", "") : text;
  const [, whole, fraction] = /^(?=\.?\d)(\d*)\.?(\d*)$/.exec(bare) ?? [];
  if (whole === undefined)
    throw new Error(`${name} must be an amount such as 12.50, and “${text}” is not one.`);
  if (whole.length > 9 || fraction.length > places)
    throw new Error(
      `${name} may have nine digits before the decimal point and ${places} after it.`,
    );
  return (whole || "0") + (fraction && `.${fraction}`);
}

/** An amount from the API, as a field should start with it. @param {string} [text] */
export const editableDollars = (text) => (text ? exactDollars(text).slice(1) : "");

/** @param {string} text @param {string} name Such as "The budget". */
export const typedDollars = (text, name) => typed(text.trim().replace(/^\$\s*/, ""), name, 18);

/** @param {string} text @param {string} name */
export const typedPoints = (text, name) => typed(text.trim(), name, 6);
