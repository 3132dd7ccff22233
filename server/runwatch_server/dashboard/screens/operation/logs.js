import { Card } from "../../components/card.js";
import { Icon } from "../../components/icon.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { UrlField } from "../../components/url-field.js";
import { useLog } from "../../hooks/use-log.js";
import { plural } from "../../lib/format.js";
import { go, hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { LogLines } from "./log-lines.js";

/** @param {{id: string, done?: boolean}} props */
export function Logs({ id, done }) {
  const { query } = route.value;
  const [wanted, stream, line] = ["find", "stream", "line"].map((name) => query.get(name) ?? "");
  const chosen = wanted ? "" : line;
  const log = useLog(id, { wanted, streams: stream ? [stream] : [], cursor: chosen });
  const { length } = log.lines;
  if (!length && !log.droppedBytes && !wanted && !stream && !chosen && !log.error) {
    const none = done ? "It wrote no text." : "No text yet. It appears here as it is written.";
    return html`<${Card} title="Logs"><p class="nothing">${log.loaded ? none : "Loading…"}</p><//>`;
  }

  function summary() {
    if (!log.loaded) return wanted ? "Searching…" : "Loading…";
    const shown = wanted ? plural(length, "line matches", "lines match") : plural(length, "line");
    if (log.hasEarlier || log.hasLater) return `${shown}; scroll for more`;
    return wanted && length ? `${shown}; each opens in its place` : shown;
  }

  const options = [["", "All streams"], ...log.streams.map((name) => [name])];
  const tools = html`
    ${(stream || log.streams.length > 1) && html`<${Select} label="Stream" value=${stream} options=${options} onChange=${(/** @type {string} */ name) => go(hrefWith({ stream: name }))} />`}
    <${UrlField} name="find" label="Search the logs" placeholder="Search, then Enter" />
    <button onClick=${log.save} aria-disabled=${log.saving}><${Icon} name="download" />${log.saving ? "Reading…" : "Download"}</button>`;
  return html`<${Card} title="Logs" note=${summary()} tools=${tools}>
    ${log.error && html`<${Problem} error=${log.error} />`}
    <${LogLines} key=${`${stream}\n${wanted}\n${chosen}`} log=${log} wanted=${wanted} chosen=${chosen} />
  <//>`;
}
