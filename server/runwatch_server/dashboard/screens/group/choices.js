// What the URL says about the comparison, with the defaults for what it leaves out.
import { COLOURS } from "../../components/line-chart.js";
import { isScore } from "../../lib/member.js";
import { go, hrefWith, route } from "../../lib/router.js";

/** @typedef {import("../../lib/member.js").Statistic} Statistic */
/** @typedef {ReturnType<typeof readChoices>} Choices */

/** @type {Statistic[]} */
export const STATISTICS = ["last", "min", "max"];
/** The column of the order of creation, for which the server has no word. */
export const CREATED = "created";

/** @param {string[]} names The group's metrics. */
export function readChoices(names) {
  const { query } = route.value;
  const typed = query.get("by")?.replace(/^[^:]*/, (source) => source.trim().toLowerCase());
  const [, sortedStatistic, sortedMetric] = /^(last|min|max):(.+)$/s.exec(typed ?? "") ?? [];
  const descending = /^(1|true|)$/i.test(query.get("desc") ?? "0");
  const wanted = sortedStatistic ?? query.get("value")?.toLowerCase();
  const statistic = STATISTICS.find((each) => each === wanted) ?? "last";
  /** @type {string | undefined} */
  const metric = query.get("metric") || (sortedMetric ?? names[0]);
  const best = metric && {
    orderBy: `${statistic}:${metric}`,
    descending: metric === sortedMetric ? descending : isScore(metric),
  };
  const order = typed
    ? { orderBy: typed, descending }
    : best || { orderBy: CREATED, descending: true };
  const ticks = query.has("chart")
    ? [...new Set(query.getAll("chart").flatMap((text) => text.split(/[,\s]+/)))]
        .filter(Boolean)
        .slice(0, COLOURS)
    : undefined;
  return { statistic, metric, sortedMetric, best, order, ticks };
}

/** A column is first sorted with its best or its newest on top, and then the other way. @param {Choices} choices @param {string} by */
export function sortBy({ order, statistic }, by) {
  const highFirst = by === CREATED || (by.startsWith(`${statistic}:`) && isScore(by));
  const descending = by === order.orderBy ? !order.descending : highFirst;
  const value = statistic === "last" ? "" : statistic;
  go(hrefWith({ by, desc: descending ? "1" : "", value, page: "" }));
}

/** @param {Choices} choices @param {string} value */
export const chooseStatistic = ({ sortedMetric }, value) =>
  go(hrefWith({ value, page: "", ...(sortedMetric && { by: `${value}:${sortedMetric}` }) }));

/** A lone comma says that none is ticked, since no parameter means the best. @param {string[]} ids */
export const chooseTicks = (ids) => go(hrefWith({ chart: ids.length ? ids : "," }));
