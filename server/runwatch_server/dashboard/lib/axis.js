// Where values lie along an axis of a plot, from 0 to 1.
import { tickLabel, tickLabels } from "./format.js";
import { settingText } from "./member.js";

/** @typedef {{kind: string, place: (value: any) => number, ticks: {at: number, text: string}[]}} Axis */

const TICKS = 6;
const CATEGORY_TICKS = 12;
const LOGARITHMIC_RATIO = 30;

/** Numbers get a scale, also where they come as text, as tags do. @param {unknown[]} values @returns {Axis} */
export function axisOf(values) {
  if (!values.every(isNumber)) return categories(values);
  const numbers = [...new Set(values.map(Number))].sort((a, b) => a - b);
  return spansDecades(numbers) ? logarithmic(numbers) : linear(numbers);
}

/** @param {unknown} value */
const isNumber = (value) =>
  typeof value === "number" ||
  (typeof value === "string" && value.trim() !== "" && Number.isFinite(Number(value)));

/** Evenly spread values, such as seeds, stay linear however far they reach. @param {number[]} sorted */
function spansDecades(sorted) {
  const positive = sorted.filter((value) => value > 0);
  const [least, most] = [positive[0], positive[positive.length - 1]];
  const median = positive[(positive.length - 1) >> 1];
  return sorted[0] >= 0 && most / least >= LOGARITHMIC_RATIO && median < most / 3;
}

/** @param {number} from @param {number} to @param {number} step */
const range = (from, to, step) =>
  Array.from({ length: Math.round((to - from) / step) + 1 }, (_, index) => from + index * step);

/** A zero, such as no weight decay, gets a tick of its own below the rest. @param {number[]} sorted @returns {Axis} */
function logarithmic(sorted) {
  const powers = sorted.filter(Boolean).map(Math.log10);
  const [low, high] = [Math.floor(powers[0]), Math.ceil(powers[powers.length - 1])];
  const step = Math.ceil((high - low) / TICKS);
  const ticks = range(low, low + Math.ceil((high - low) / step) * step, step);
  const [from, to] = [sorted[0] ? low : low - step, ticks[ticks.length - 1]];
  const at = (/** @type {number} */ power) => (power - from) / (to - from);
  return {
    kind: "logarithmic",
    place: (value) => (Number(value) ? at(Math.log10(value)) : 0),
    ticks: [
      ...(sorted[0] ? [] : [{ at: 0, text: "0" }]),
      ...ticks.map((power) => ({ at: at(power), text: tickLabel(Number(`1e${power}`)) })),
    ],
  };
}

/** @param {number[]} sorted @returns {Axis} */
function linear(sorted) {
  const [least, most] = [sorted[0], sorted[sorted.length - 1]];
  // A finer step would need labels that are too long.
  const rough = Math.max(most / TICKS - least / TICKS, Math.abs(most) / 1000);
  if (least === most || !rough)
    return { kind: "linear", place: () => 0.5, ticks: [{ at: 0.5, text: tickLabel(least) }] };
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((each) => each * unit >= rough) ?? 10);
  const [from, to] = [Math.floor(least / step), Math.ceil(most / step)];
  const at = (/** @type {number} */ steps) => (steps - from) / (to - from);
  const labels = tickLabels(range(from, to, 1).map((steps) => steps * step));
  return {
    kind: "linear",
    place: (value) => at(value / step),
    ticks: labels.map((text, place) => ({ at: at(from + place), text })),
  };
}

/** @param {unknown[]} values @returns {Axis} */
function categories(values) {
  const texts = [...new Set(values.map(settingText))].sort(
    new Intl.Collator("en", { numeric: true }).compare,
  );
  const places = new Map(texts.map((text, index) => [text, (index + 0.5) / texts.length]));
  const every = Math.ceil(texts.length / CATEGORY_TICKS);
  return {
    kind: "categories",
    place: (value) => places.get(settingText(value)) ?? 0,
    ticks: [...places]
      .filter((_, index) => index % every === 0)
      .map(([text, at]) => ({ at, text })),
  };
}
