// Turns a terminal's colour codes into class names, and drops its other sequences.
/* eslint-disable no-control-regex */

/** @typedef {{colour?: number, bold?: boolean, dim?: boolean}} Style */

const SEQUENCE = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]/g;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f]/g;

/** @param {string} line */
export const plain = (line) => (line.includes("\x1b") ? line.replace(SEQUENCE, "") : line);

/**
 * Splits a line into pieces of one style each, and gives the style in which it ends.
 * @param {string} line @param {Style} style
 */
export function paint(line, style) {
  /** @type {{text: string, classes: string}[]} */
  const pieces = [];
  const add = (/** @type {string} */ text) => {
    const classes = [style.colour && `ansi-${style.colour}`, style.bold && "b", style.dim && "dim"];
    if (text) pieces.push({ text: text.replace(CONTROL, picture), classes: join(classes) });
  };
  let from = 0;
  for (const match of line.matchAll(SEQUENCE)) {
    add(line.slice(from, match.index));
    from = match.index + match[0].length;
    if (match[2] === "m") style = restyle(style, match[1].split(/[;:]/).map(Number));
  }
  add(line.slice(from));
  return { pieces, style };
}

/** @param {unknown[]} names */
const join = (names) => names.filter(Boolean).join(" ");

/** Unicode's visible sign for a control character. @param {string} character */
const picture = (character) => String.fromCharCode(0x2400 + Math.min(character.charCodeAt(0), 33));

/** @param {Style} before @param {number[]} codes */
function restyle(before, codes) {
  let style = { ...before };
  for (let code; (code = codes.shift()) !== undefined;) {
    if (code === 0) style = {};
    else if (code === 1) style.bold = true;
    else if (code === 2) style.dim = true;
    else if (code === 22) style.bold = style.dim = false;
    else if (code === 39) style.colour = 0;
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = code % 10;
    else if (code === 38 || code === 48) {
      const colour = nearest(codes.splice(0, codes.shift() === 5 ? 1 : 3));
      if (code === 38) style.colour = colour;
    }
  }
  return style;
}

/**
 * The nearest of the eight basic colours, which are the ones known to be legible on the page.
 * @param {number[]} values One of a terminal's 256 colours, or red, green and blue.
 */
function nearest(values) {
  if (values.length === 1) {
    const cube = values[0] - 16;
    if (cube < 0) return values[0] % 8;
    if (cube >= 216) return 0;
    values = [Math.floor(cube / 36), Math.floor(cube / 6) % 6, cube % 6];
  }
  const middle = Math.max(...values) / 2;
  return values.reduce((colour, value, bit) => colour | (Number(value > middle) << bit), 0);
}
