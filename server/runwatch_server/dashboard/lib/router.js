// Each view lives in the URL's fragment, so it works under any path prefix and reaches no log.
import { Store } from "./store.js";

/** @typedef {Record<string, string | string[] | undefined>} Changes */

function read() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [screen, id = ""] = path.split("/");
  // Ids may hold no other character that a URL escapes.
  return { path, screen, id: id.replace(/%3A/gi, ":"), query: new URLSearchParams(search) };
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** The chosen scope. An empty field means the token's default. */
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
  route.set(read());
}
