import { readFirst, readMembers, readPage, readSample } from "../../api/members.js";
import { COLOURS } from "../../components/line-chart.js";
import { usePoll } from "../../hooks/use-poll.js";
import { differingSettings, metricNames } from "../../lib/member.js";
import { route } from "../../lib/router.js";
import { useLayoutEffect, useMemo, useRef, useState } from "../../lib/ui.js";
import { CREATED, readChoices } from "./choices.js";

/** @typedef {import("../../lib/member.js").Member} Member */
/** @typedef {import("./choices.js").Choices} Choices */
/** @typedef {NonNullable<ReturnType<typeof useComparison>["comparison"]>} GroupComparison */

const BEST = 5;
// The sample is the largest read, and the least urgent.
const SAMPLE_REST_FACTOR = 20;

/** @param {Member[]} members */
const idsOf = (members) => members.map(({ id }) => id);

/** Each member once, as its last mention has it. @param {Member[]} members */
const byId = (members) => new Map(members.map((member) => [member.id, member]));

/**
 * Reads the table's page, the best members, and any others that are on the screen.
 * @param {Filter} filter @param {Choices} choices @param {string} pageName @param {() => string[]} shownIds @param {AbortSignal} signal
 */
async function read(filter, { order, best, ticks }, pageName, shownIds, signal) {
  const orderBy = order.orderBy === CREATED ? "" : order.orderBy;
  const page = await readPage(filter, { ...order, orderBy }, pageName, signal);
  const onPage =
    page.total === undefined || (!page.first && JSON.stringify(best) === JSON.stringify(order));
  const leaders =
    ticks || !best || onPage ? page.members : await readFirst(filter, best, BEST, signal);
  const fresh = [...page.members, ...leaders];
  const others = await readMembers(
    filter.groupId,
    [...(ticks ?? []), ...shownIds()],
    fresh,
    signal,
  );
  return { page, leaders, fresh: byId([...fresh, ...others]) };
}

/** A member keeps its colour while others come and go. @param {string[]} ids @param {Map<string, number>} before */
function coloursOf(ids, before) {
  const free = [...Array(COLOURS).keys()].filter(
    (colour) => !ids.some((id) => before.get(id) === colour),
  );
  return new Map(ids.map((id) => [id, before.get(id) ?? free.shift() ?? 0]));
}

/**
 * Follows the members of a group as the URL asks for them.
 * @param {Filter} filter
 * @param {boolean} hold Rows and columns keep their places, and only their values change.
 */
export function useComparison(filter, hold) {
  const [, redraw] = useState({});
  // What was last drawn. It stays while another view loads, so that the page does not jump.
  const drawn = useRef({
    view: "",
    ids: /** @type {string[]} */ ([]),
    columns: { settings: /** @type {string[]} */ ([]), metrics: /** @type {string[]} */ ([]) },
    colours: /** @type {Map<string, number>} */ (new Map()),
    sample: /** @type {Member[]} */ ([]),
    reading: /** @type {Awaited<ReturnType<typeof read>> | undefined} */ (undefined),
  }).current;
  const { query } = route.value;
  const view = JSON.stringify([
    filter,
    ...["by", "desc", "value", "metric", "page"].map((name) => query.get(name)),
  ]);
  const holding = hold && drawn.view === view;

  const sample = usePoll((signal) => readSample(filter, signal), filter, {
    restFactor: SAMPLE_REST_FACTOR,
  });
  // The default order is by a metric, so the page is read once the sample has named those.
  const names = metricNames([...(sample.value ?? []), ...(drawn.reading?.fresh.values() ?? [])]);
  const choices = readChoices(holding ? drawn.columns.metrics : names);
  const held = () => (drawn.view === view ? drawn.ids : []);
  const { value, error } = usePoll(
    async (signal) => sample.value && read(filter, choices, query.get("page") ?? "", held, signal),
    [view, Boolean(sample.value)],
    { wake: JSON.stringify(choices) },
  );
  if (value) Object.assign(drawn, { sample: sample.value, reading: value });
  const { reading } = drawn;
  const { known, columns } = useMemo(() => {
    const known = byId([...drawn.sample, ...(reading?.fresh.values() ?? [])]);
    const all = [...known.values()];
    return { known, columns: { settings: differingSettings(all), metrics: metricNames(all) } };
  }, [drawn.sample, reading]);
  // A metric that only the page has may change the default choices.
  useLayoutEffect(() => redraw({}), [String(columns.metrics)]);
  if (!reading) return { error: sample.error ?? error };

  const { page, leaders, fresh } = reading;
  const ranked = idsOf(page.members);
  const stays = holding && drawn.ids.some((id) => fresh.has(id));
  if (value && !stays) Object.assign(drawn, { view, columns, ids: ranked });
  const { metric = "", ticks } = choices;
  const best = leaders.filter(({ metrics }) => metrics.has(metric)).slice(0, BEST);
  const charted = ticks?.flatMap((id) => known.get(id) ?? []) ?? best;
  drawn.colours = coloursOf(idsOf(charted), drawn.colours);
  const comparison = {
    ...drawn.columns,
    choices,
    page,
    known,
    charted,
    colours: drawn.colours,
    rows: drawn.ids.flatMap((id) => fresh.get(id) ?? []),
    /** How many rows of the page wait for the hold to end. */
    unseen: ranked.filter((id) => !drawn.ids.includes(id)).length,
    outOfOrder: String(ranked) !== String(drawn.ids),
    release() {
      drawn.view = "";
      redraw({});
    },
  };
  return { comparison, error: sample.error ?? error };
}
