import { chosenKinds } from "../lib/filter.js";
import { go, hrefWith, route } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Select } from "./select.js";
import { UrlField } from "./url-field.js";

const KINDS = [
  ["", "Any"],
  ["run", "Run"],
  ["job", "Job"],
  ["generation", "Generation"],
  ["run,job", "Run or job"],
  ["run,generation", "Run or generation"],
  ["job,generation", "Job or generation"],
];
const LEVELS = [
  ["", "All"],
  ["only", "Tops only"],
];
// A name may hold commas, so several are told apart by a bar between spaces.
const BETWEEN_NAMES = " | ";

/** @param {import("../lib/router.js").Changes} changes */
const choose = (changes) => go(hrefWith({ ...changes, page: "" }));

/** The controls for all that `readFilter` reads. */
export function FilterFields() {
  const { query } = route.value;
  const kinds = chosenKinds(query).join();
  const tops = query.get("roots") === "only" && !query.get("parent");
  return html`<${Select} label="Kind" value=${KINDS.some(([key]) => key === kinds) ? kinds : ""} options=${KINDS} onChange=${(/** @type {string} */ kind) => choose({ kind })} />
    <${UrlField} name="name" label="Name" placeholder="Any, or a | b"
      show=${(/** @type {string[]} */ names) => names.join(BETWEEN_NAMES)}
      store=${(/** @type {string} */ text) => text.split(BETWEEN_NAMES).map((name) => name.trim())} />
    <${UrlField} name="group" label="Group" placeholder="Any" />
    <${UrlField} name="account" label="Account" placeholder="Any" />
    <${UrlField} name="tag" label="Tags" placeholder="key:value, …" show=${(/** @type {string[]} */ tags) => tags.join(", ")} />
    <${Select} label="Levels" value=${tops ? "only" : ""} options=${LEVELS} onChange=${(/** @type {string} */ roots) => choose({ roots, parent: "" })} />
    <${UrlField} name="parent" label="Parent" placeholder="Any id" />
    <${UrlField} name="root" label="Root" placeholder="Any id" />`;
}
