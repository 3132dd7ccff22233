import { useRef } from "../lib/ui.js";
import { useHold } from "./use-hold.js";

/**
 * Keeps the members and the order of a polled list while it is held, each with its latest content.
 * @template T
 * @param {T[] | undefined} rows What belongs in the list now.
 * @param {(row: T) => unknown} keyOf
 * @param {unknown} subject What is listed. When it changes, nothing is held over.
 * @param {T[]} [others] Later readings of rows that may have left the list.
 * @returns {{rows: (T & {gone?: boolean})[], note: string}} A row that is `gone` could not be read
 *   again, so its content may be old. The note counts the rows that wait for the hold to end.
 */
export function useHeldRows(rows = [], keyOf, subject, others = []) {
  const key = JSON.stringify(subject);
  const drawn = useRef({ key, rows });
  const held = useHold() && drawn.current.key === key && drawn.current.rows.length > 0;
  const latest = new Map([...others, ...rows].map((row) => [keyOf(row), row]));
  const kept = held
    ? drawn.current.rows.map((row) => latest.get(keyOf(row)) ?? { ...row, gone: true })
    : rows;
  drawn.current = { key, rows: kept };
  const shown = new Set(kept.map(keyOf));
  const unseen = rows.filter((row) => !shown.has(keyOf(row))).length;
  return { rows: /** @type {(T & {gone?: boolean})[]} */ (kept), note: heldNote(unseen) };
}

/** @param {number} unseen */
export const heldNote = (unseen) => (unseen > 0 ? `${unseen} new, held while you point` : "");
