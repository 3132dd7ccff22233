import { paint, plain } from "./ansi.js";

export const MAX_LINES = 2000;
// A longer line is shown as several.
const MAX_LINE_LENGTH = 2000;

/**
 * @typedef {import("./ansi.js").Style} Style
 * @typedef {{key: number, text: string, style: Style, stream?: string, note?: boolean}} Line
 */

/** The latest lines of a log, or of those that hold some text. Its size is bounded. */
export class LogBuffer {
  /** @type {Line[]} */
  #lines = [];
  /** Each stream's unfinished line. @type {Map<string, {text: string, style: Style}>} */
  #open = new Map();
  #attempt = 0;
  #claim = 0;
  #keys = 0;
  /** How many whole lines have matched. */
  #matched = 0;
  /** Characters read so far. */
  read = 0;
  /** @type {string | undefined} */
  position;

  /** @param {string} wanted */
  constructor(wanted) {
    this.wanted = wanted.toLowerCase();
  }

  /** The lines to show, the unfinished ones last, and how many have matched in all. */
  view() {
    const open = [...this.#open]
      .map(([stream, { text, style }], place) => ({
        key: -1 - place,
        text: latest(text),
        style,
        stream,
      }))
      .filter(({ text }) => text && this.#matches(text));
    return {
      lines: [...this.#lines, ...open].slice(-MAX_LINES),
      total: this.#matched + open.length,
    };
  }

  /** @param {string} text */
  note(text) {
    this.#lines.push({ key: this.#keys++, text, style: {}, note: true });
  }

  /** @param {Chunk} chunk */
  add({ stream = "", text = "", attempt = 1, claim = 0 }) {
    if (attempt !== this.#attempt || claim !== this.#claim) this.#begin(attempt, claim);
    this.read += text.length;
    const open = this.#open.get(stream) ?? { text: "", style: {} };
    const lines = (open.text + text).split("\n");
    let rest = lines.pop() ?? "";
    let { style } = open;
    for (const line of lines) style = this.#finish(stream, latest(line), style);
    // A progress bar rewrites its line without end.
    rest = latest(rest) + (rest.endsWith("\r") ? "\r" : "");
    const whole = rest.length - (rest.length % MAX_LINE_LENGTH);
    if (whole) style = this.#finish(stream, rest.slice(0, whole), style);
    this.#open.set(stream, { text: rest.slice(whole), style });
    if (this.#lines.length > MAX_LINES) this.#lines.splice(0, this.#lines.length - MAX_LINES);
  }

  /** @param {number} attempt @param {number} claim */
  #begin(attempt, claim) {
    for (const [stream, { text, style }] of this.#open) {
      if (text) this.#finish(stream, latest(text), style);
    }
    this.#open.clear();
    const again = attempt === this.#attempt;
    if ((again || attempt > 1) && !this.wanted)
      this.note(again ? `Another claim of attempt ${attempt}` : `Attempt ${attempt}`);
    this.#attempt = attempt;
    this.#claim = claim;
  }

  /** Keeps a line if it matches, and gives the style after it. @param {string} stream @param {string} line @param {Style} style */
  #finish(stream, line, style) {
    const matches = this.#matches(line);
    if (matches) this.#matched++;
    for (let from = 0; from === 0 || from < line.length; from += MAX_LINE_LENGTH) {
      const text = line.slice(from, from + MAX_LINE_LENGTH);
      // A slice would keep its whole chunk in memory, which a search's few matches must not.
      const kept = this.wanted && matches ? structuredClone(text) : text;
      if (matches) this.#lines.push({ key: this.#keys++, text: kept, style, stream });
      if (text.includes("\x1b")) ({ style } = paint(text, style));
    }
    return style;
  }

  /** @param {string} text */
  #matches(text) {
    return !this.wanted || plain(text).toLowerCase().includes(this.wanted);
  }
}

/** What a terminal would leave of a line with carriage returns. @param {string} line */
const latest = (line) => (line.includes("\r") ? (line.split("\r").findLast(plain) ?? "") : line);
