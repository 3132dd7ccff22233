// Each view lives in the URL's fragment, so it works under any path prefix and reaches no log.
import { Store } from "./store.js";

/** @typedef {Record<string, string | string[] | undefined>} Changes */

/** Who is signed in, and their default scope. @type {{person: string, scope: Record<string, string>} | undefined} */
let owner;
/** How far down each entry of the tab's history was scrolled when it was left. @type {Map<number, number>} */
const scrollTops = new Map();

function parse() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [screen, id = ""] = path.split("/");
  // Ids may hold no other character that a URL escapes.
  return { path, screen, id: id.replace(/%3A/gi, ":"), query: new URLSearchParams(search) };
}

/**
 * Reads the URL, and writes the scope into it so that a copy shows anyone the same work. Each entry
 * of the history is marked with its person, and leads anyone else to their own overview.
 */
function read() {
  /** @type {{person?: string, entry?: number}} */
  const { person, entry = Math.random() } = history.state ?? {};
  const foreign = owner && person && person !== owner.person;
  if (foreign) history.replaceState(null, "", "#/");
  if (owner) {
    const { path, query } = parse();
    const unnamed = Object.entries(owner.scope).filter(([name]) => !query.get(name));
    const link = unnamed.length ? build(path, query, Object.fromEntries(unnamed)) : location.hash;
    history.replaceState({ person: owner.person, entry }, "", link);
  }
  const scrollTop = foreign ? undefined : scrollTops.get(entry);
  return { ...parse(), hash: location.hash, entry, scrollTop };
}

export const route = new Store(read());

function follow() {
  const [left, next] = [route.value, read()];
  if (next.hash === left.hash && next.entry === left.entry) return;
  scrollTops.set(left.entry, scrollY);
  route.set(next);
}
addEventListener("hashchange", follow);

/** @param {string} person @param {Record<string, string>} scope Their default. */
export function enterHistory(person, scope) {
  owner = { person, scope };
  route.set(read());
}

/** Forgets the view of the person who was signed in. A link that nobody has seen yet is kept. */
export function leaveHistory() {
  if (owner) history.replaceState(null, "", "#/");
  owner = undefined;
  scrollTops.clear();
  route.set(read());
}

/** The parts of the scope that differ from the token's default. */
export const otherScope = () =>
  Object.entries(currentScope()).filter(([name, value]) => value !== owner?.scope[name]);

/** The chosen scope, which is empty until someone has signed in. */
export function currentScope() {
  const { query } = route.value;
  return { workspace: query.get("workspace") ?? "", environment: query.get("environment") ?? "" };
}

/** @param {string} path @param {URLSearchParams} query @param {Changes} changes */
function build(path, query, changes) {
  for (const [name, values] of Object.entries(changes)) {
    query.delete(name);
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  return `#/${path}${query.size ? `?${query}` : ""}`;
}

/** A link to a screen in the same scope. @param {string} path @param {Changes} [parameters] */
export const href = (path, parameters) =>
  build(path, new URLSearchParams(), { ...currentScope(), ...parameters });

/** A link to this view with some parameters changed. @param {Changes} changes */
export const hrefWith = (changes) =>
  build(route.value.path, new URLSearchParams(route.value.query), changes);

/** @param {string} [id] */
export const operationHref = (id) => href(`operations/${id}`);

/** @param {string} [id] */
export const groupHref = (id) => href(`groups/${id}`);

/** @param {string} [account] */
export const accountHref = (account) => href("cost", { view: "credits", account });

/** @param {string} link */
export function go(link) {
  location.hash = link;
  follow();
}
