// The vendored libraries, with their types.
import htm from "../vendor/htm.js";
import * as hooks from "../vendor/preact-hooks.js";
import * as preact from "../vendor/preact.js";

export const { Component, h, options, render } = /** @type {typeof import("preact")} */ (
  /** @type {unknown} */ (preact)
);

export const { useEffect, useErrorBoundary, useId, useLayoutEffect, useMemo, useRef, useState } =
  /** @type {typeof import("preact/hooks")} */ (/** @type {unknown} */ (hooks));

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => import("preact").VNode} */
export const html = htm.bind(h);
