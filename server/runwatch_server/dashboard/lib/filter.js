// The filter of operations that a URL names. It has the options of `runwatch list`.
import { stateEnums, STATES } from "./operation.js";
import { readTime } from "./typed-time.js";
import { LOCAL_ZONE } from "./zone.js";

const KINDS = ["run", "job", "generation"];
// A comma begins another tag only if a key follows it.
const BETWEEN_TAGS = /,(?=[^,:=]+[:=])/;

/** The parameters that `readFilter` reads. */
export const FILTERS = ["kind", "name", "group", "account", "tag", "roots", "parent", "root"];

/**
 * Gives the result of `read`, or the RangeError that says what is wrong with the URL.
 * @template T @param {() => T} read @returns {{value?: T, mistake?: RangeError}}
 */
export function attempt(read) {
  try {
    return { value: read() };
  } catch (error) {
    if (error instanceof RangeError) return { mistake: error };
    throw error;
  }
}

/** A parameter's values, whether it is repeated or has commas. @param {URLSearchParams} query @param {string} name */
export const listed = (query, name) =>
  query
    .getAll(name)
    .flatMap((text) => text.split(","))
    .map((text) => text.trim())
    .filter(Boolean);

/** @param {string} text */
const kindWord = (text) => text.toLowerCase().replace(/^kind[ _-]?/, "");

/** The known kinds that the URL names, in their usual order. @param {URLSearchParams} query */
export const chosenKinds = (query) =>
  KINDS.filter((kind) => listed(query, "kind").map(kindWord).includes(kind));

/** @param {URLSearchParams} query */
function readKinds(query) {
  const unknown = listed(query, "kind").find((text) => !KINDS.includes(kindWord(text)));
  if (unknown) throw new RangeError(`“${unknown}” is not a kind. Use run, job or generation.`);
  return chosenKinds(query).map((kind) => /** @type {Kind} */ (`KIND_${kind.toUpperCase()}`));
}

/** @param {string[]} words */
export function readStates(words) {
  const unknown = words.find((word) => !STATES.includes(word));
  if (unknown) throw new RangeError(`“${unknown}” is not a state. Use ${STATES.join(", ")}.`);
  return stateEnums(...words);
}

/** Reads texts such as "team:vision, tier=gold". @param {string[]} texts */
function readTags(texts) {
  const tags = new Map();
  for (const text of texts.flatMap((each) => each.split(BETWEEN_TAGS))) {
    const [, key, value] = /^([^:=]+)[:=](.*)$/s.exec(text)?.map((part) => part.trim()) ?? [];
    if (!key) throw new RangeError("A tag needs a key and a value, as in team:vision.");
    if ((tags.get(key) ?? value) !== value)
      throw new RangeError(`The tag “${key}” has two values, and work can have only one.`);
    tags.set(key, value);
  }
  return Object.fromEntries(tags);
}

/** Everything but the states and the times. @param {URLSearchParams} query @returns {Filter} */
export function readFilter(query) {
  const all = (/** @type {string} */ name) => query.getAll(name).filter((text) => text.trim());
  const [groupId, account, parentId, rootId] = ["group", "account", "parent", "root"].map((name) =>
    query.get(name)?.trim(),
  );
  const [kinds, names, tags] = [readKinds(query), all("name"), all("tag")];
  return {
    ...(kinds.length && { kinds }),
    ...(names.length && { names }),
    ...(groupId && { groupId }),
    ...(account && { account }),
    ...(parentId && { parentId }),
    ...(rootId && { rootId }),
    ...(query.get("roots") === "only" && !parentId && { rootsOnly: true }),
    ...(tags.length && { tags: readTags(tags) }),
  };
}

/** @param {URLSearchParams} query @param {number} now @returns {Filter} */
export function readEnding(query, now) {
  const [endedAfter, endedBefore] = ["ended_after", "ended_before"].map((name) => {
    const text = query.get(name)?.trim();
    return text && new Date(readTime(text, now, LOCAL_ZONE)).toISOString();
  });
  if (endedAfter && endedBefore && endedBefore <= endedAfter)
    throw new RangeError("“Ended before” must be later than “Ended after”.");
  return { ...(endedAfter && { endedAfter }), ...(endedBefore && { endedBefore }) };
}
