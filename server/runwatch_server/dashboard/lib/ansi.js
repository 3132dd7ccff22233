// Turns the style of a piece of a log's line into class names.

/** @param {string} style The parameters of an SGR code, as the server has tidied them. */
export function classesOf(style) {
  const codes = style.split(";").map(Number);
  const classes = [];
  for (let code; (code = codes.shift()) !== undefined;) {
    if (code === 1) classes.push("b");
    else if (code === 2) classes.push("dim");
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97))
      classes.push(`ansi-${code % 10}`);
    else if (code === 38 || code === 48) {
      const colour = nearest(codes.splice(0, codes.shift() === 5 ? 1 : 3));
      if (code === 38) classes.push(`ansi-${colour}`);
    }
  }
  return classes.join(" ");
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
