import { Card } from "../../components/card.js";
import { CopyButton } from "../../components/copy-button.js";
import { html, useMemo, useState } from "../../lib/ui.js";

const SHOWN_CHARACTERS = 20_000;

/** Protobuf keeps no order of keys, so they are sorted. @param {string} _ @param {unknown} value */
const sorted = (_, value) =>
  value && typeof value === "object" && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/** @param {{title: string, value: unknown}} props */
export function JsonCard({ title, value }) {
  const [all, setAll] = useState(false);
  const text = useMemo(
    () => (typeof value === "string" ? value : JSON.stringify(value, sorted, 2)),
    [value],
  );
  if (value === undefined || value === null) return null;
  const cut = !all && text.length > SHOWN_CHARACTERS;
  const tools = html`${cut && html`<button class="ghost" onClick=${() => setAll(true)}>Show all of it</button>`}
    <${CopyButton} text=${text} what="the ${title.toLowerCase()}" />`;
  return html`<${Card} title=${title} tools=${tools}>
    <pre class="json" tabindex="0">${cut ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text}</pre>
  <//>`;
}
