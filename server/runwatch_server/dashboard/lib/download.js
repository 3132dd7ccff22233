// A spreadsheet would run the first kind of text as a formula, and drop digits of the second.
// The rule is that of the command line's CSV.
const MISREAD = /^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]|(0\d+|\d{16,}|\d+[eE]\d+)$)/;

/** @param {string} name @param {BlobPart[]} parts @param {string} type */
export function download(name, parts, type) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A cell of CSV that stays text. @param {string} [text] */
export function textCell(text = "") {
  const marked = MISREAD.test(text) ? `'${text}` : text;
  return /[",\r\n]/.test(marked) ? `"${marked.replaceAll('"', '""')}"` : marked;
}

/** @param {string} name @param {string[][]} rows Numbers, and cells from `textCell`. */
export function downloadCsv(name, rows) {
  // Excel reads UTF-8 only behind a byte-order mark.
  download(name, ["\ufeff", ...rows.map((row) => `${row.join(",")}\r\n`)], "text/csv");
}
