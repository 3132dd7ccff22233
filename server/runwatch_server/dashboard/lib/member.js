// A row of Output/Compare, and what tells the rows of a group apart.
import { figure, millis } from "./format.js";
import { lengthOf, runningTimeOf } from "./operation.js";

/**
 * @typedef {object} Member
 * @property {string} id
 * @property {Operation} operation
 * @property {Map<string, unknown>} settings Its name, inputs and tags, by `name`, `input:KEY` and `tag:KEY`.
 * @property {Map<string, MetricSummary>} metrics
 */
/** @typedef {"last" | "min" | "max"} Statistic */

const LONGEST_TEXT = 200;
const LABEL_SETTINGS = 4;

/** A JSON value's parts, by keys such as `input:optimizer.lr`. @param {string} source @param {unknown} value @param {string} [path] @returns {[string, unknown][]} */
export function flatten(source, value, path) {
  if (value === undefined || value === null) return [];
  if (typeof value !== "object" || Array.isArray(value))
    return [[`${source}:${path ?? ""}`, value]];
  return Object.entries(value).flatMap(([key, inner]) =>
    flatten(source, inner, path === undefined ? key : `${path}.${key}`),
  );
}

/** @param {Comparison} row @param {number} [readAt] @returns {Member} */
export function memberOf({ operation: { input, ...operation } = {}, metrics = {} }, readAt) {
  const settings = new Map(flatten("input", input)).set("name", operation.name ?? "");
  for (const [key, text] of Object.entries(operation.tags ?? {})) settings.set(`tag:${key}`, text);
  return {
    id: operation.id ?? "",
    operation: { ...operation, readAt },
    settings,
    metrics: new Map(Object.entries(metrics)),
  };
}

/** The keys of the settings that not all members share: inputs, then the name, then tags. @param {Member[]} members */
export function differingSettings(members) {
  const keys = new Set(members.flatMap(({ settings }) => [...settings.keys()]));
  const differs = (/** @type {string} */ key) => {
    const first = JSON.stringify(members[0].settings.get(key));
    return members.some(({ settings }) => JSON.stringify(settings.get(key)) !== first);
  };
  return [...keys].filter(differs).sort();
}

/** "input:optimizer.lr" gives "optimizer.lr". @param {string} key */
export const settingTitle = (key) =>
  key.startsWith("tag:") ? `tag ${key.slice(4)}` : key.replace(/^input:/, "") || "input";

/** @param {unknown} value */
export function settingText(value) {
  if (value === undefined) return "–";
  // A seed keeps all its digits, and a rate that was drawn at random does not.
  if (typeof value === "number" && !Number.isInteger(value)) return figure(value);
  return (typeof value === "string" && value ? value : JSON.stringify(value)).slice(
    0,
    LONGEST_TEXT,
  );
}

/** Such as "lr=0.01 batch=32". It is empty if the member has none of them. @param {Member} member @param {string[]} keys */
export const labelOf = ({ settings }, keys) =>
  keys
    .filter((key) => settings.has(key))
    .slice(0, LABEL_SETTINGS)
    .map((key) => `${key.replace(/^\w+:(?=.)|:$/, "")}=${settingText(settings.get(key))}`)
    .join(" ");

/** @param {Member} member @param {string} name @param {Statistic} statistic */
export function metricOf({ metrics }, name, statistic) {
  const summary = metrics.get(name);
  // JSON leaves out a zero, and spells NaN and the infinities as text.
  return summary && Number(summary[statistic] ?? 0);
}

/** A guess from a metric's name. @param {string} name */
export const isScore = (name) =>
  !/loss|err/i.test(name) &&
  /acc|auc|bleu|f1|precision|recall|reward|rouge|score|(^|[^a-z])(m?iou|map|r2)/i.test(name);

/** Losses come first and then scores, since one of those is usually the aim. @param {Member[]} members */
export function metricNames(members) {
  const rank = (/** @type {string} */ name) => (/loss/i.test(name) ? 0 : isScore(name) ? 1 : 2);
  const names = new Set(members.flatMap(({ metrics }) => [...metrics.keys()]));
  return [...names].sort().sort((a, b) => rank(a) - rank(b));
}

/** The milliseconds that Compare orders by as `duration`. @param {Operation} operation @param {number} now */
export function timeTaken(operation, now) {
  const { startedAt, endedAt, attempts } = operation;
  const start = startedAt ?? attempts?.[0]?.startedAt;
  if (start === undefined) return undefined;
  const steps = (attempts ?? []).reduce((all, { clockStep }) => all + lengthOf(clockStep), 0);
  return runningTimeOf(operation, now) ?? (millis(endedAt) || now) - steps - millis(start);
}
