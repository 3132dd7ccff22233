import { figure, tickLabels } from "../lib/format.js";
import { useStore } from "../lib/store.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import vendored from "../vendor/uplot.js";
import { theme } from "./theme-button.js";

const UPlot = /** @type {typeof import("uplot")} */ (/** @type {unknown} */ (vendored));

/** @typedef {{name: string, colour: number, dashed: boolean, steps: number[], values: (number | null)[]}} Curve */

/** As many as there are classes `series-N`. */
export const COLOURS = 10;

/**
 * A line for each attempt, dashed for all but the last. A step that an attempt reported twice has
 * its later value. NaN and the infinities leave a gap.
 * @param {string} name @param {Point[]} points @returns {Curve[]}
 */
export function curvesOf(name, points, colour = 0) {
  const attempts = [...Map.groupBy(points, ({ attempt }) => attempt)];
  return attempts.map(([attempt, own], place) => {
    const byStep = new Map(own.map(({ step = 0, value = 0 }) => [Number(step), Number(value)]));
    const sorted = [...byStep].sort(([a], [b]) => a - b);
    return {
      name: attempts.length > 1 ? `Attempt ${attempt} · ${name}` : name,
      colour,
      dashed: place < attempts.length - 1,
      steps: sorted.map(([step]) => step),
      values: sorted.map(([, value]) => (Number.isFinite(value) ? value : null)),
    };
  });
}

/** A line needs two points in a row. @param {Curve} curve */
const isDots = ({ values }) =>
  !values.some((value, place) => place && value !== null && values[place - 1] !== null);

/** The room that an axis needs for its labels. @param {unknown} _ @param {string[] | null} labels */
const widthFor = (_, labels) =>
  Math.max(52, ...(labels ?? []).map(({ length }) => length * 6.5 + 16));

/** A canvas cannot use the page's variables. @param {HTMLElement} element @param {string} name */
function resolve(element, name) {
  element.style.color = `var(--${name})`;
  const { color } = getComputedStyle(element);
  element.style.color = "";
  return color;
}

/** @param {HTMLElement} element @param {Curve[]} curves @returns {Pick<import("uplot").Options, "axes" | "series">} */
function looks(element, curves) {
  const axis = {
    stroke: resolve(element, "muted"),
    font: `11px ${getComputedStyle(element).fontFamily}`,
    ticks: { show: false },
    values: (/** @type {unknown} */ _, /** @type {number[]} */ ticks) => tickLabels(ticks),
  };
  const wholeSteps = Array.from({ length: 16 }, (_, power) =>
    [1, 2, 5].map((each) => each * 10 ** power),
  );
  return {
    axes: [
      { ...axis, size: 26, space: 80, grid: { show: false }, incrs: wholeSteps.flat() },
      { ...axis, size: widthFor, space: 28, grid: { stroke: resolve(element, "line"), width: 1 } },
    ],
    series: [
      {},
      ...curves.map((curve) => {
        const stroke = resolve(element, `series-${curve.colour}`);
        const fill = curves.length === 1 ? stroke.replace(")", ", 0.08)") : undefined;
        const points = { size: 4, space: 24, fill: stroke, ...(isDots(curve) && { show: true }) };
        const dash = [4 * devicePixelRatio, 4 * devicePixelRatio];
        return { stroke, fill, points, width: 1.75, ...(curve.dashed && { dash, width: 1.25 }) };
      }),
    ],
  };
}

/** @param {{label: string, curves: Curve[], height: number}} props */
export function LineChart({ label, curves, height }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const plot = useRef(/** @type {import("uplot") | undefined} */ (undefined));
  const [pointed, setPointed] = useState(
    /** @type {{step: number, left: boolean} | undefined} */ (undefined),
  );
  const scheme = useStore(theme);

  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (box.current);
    const point = (/** @type {import("uplot")} */ { cursor: { idx, left = 0 }, data, width }) =>
      setPointed(
        typeof idx === "number" ? { step: data[0][idx], left: left > width / 2.4 } : undefined,
      );
    const options = {
      ...looks(element, curves),
      width: element.clientWidth,
      height,
      padding: /** @type {import("uplot").Padding} */ ([8, 30, 0, 0]),
      legend: { show: false },
      scales: { x: { time: false } },
      cursor: { y: false, drag: { x: false, y: false } },
      hooks: { setCursor: [point] },
    };
    const chart = (plot.current = new UPlot(options, undefined, element));
    const observer = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
      setPointed(undefined);
    };
  }, [curves.map((curve) => [curve.colour, curve.dashed, isDots(curve)]).join(), scheme]);

  useLayoutEffect(() => {
    plot.current?.setData(UPlot.join(curves.map(({ steps, values }) => [steps, values])));
  }, [curves, scheme]);

  return html`<div class="chart">
    <div ref=${box} role="img" aria-label=${label} style=${{ height: `${height}px` }}></div>
    ${curves.some(({ dashed }) => dashed) && html`<small class="chart-note">Dashed: earlier attempts</small>`}
    ${
      pointed &&
      html`<div class="tip ${pointed.left ? "left" : ""}" aria-hidden="true">
      <small>Step ${pointed.step.toLocaleString("en-US")}</small>
      ${curves.map(({ name, colour, dashed, steps, values }) => {
        const value =
          pointed.step > steps[steps.length - 1]
            ? null
            : values[steps.findLastIndex((step) => step <= pointed.step)];
        return (
          typeof value === "number" &&
          html`<p><i class="swatch series-${colour} ${dashed ? "dashed" : ""}"></i><span class="clip">${name}</span><strong>${figure(value)}</strong></p>`
        );
      })}
    </div>`
    }
  </div>`;
}
