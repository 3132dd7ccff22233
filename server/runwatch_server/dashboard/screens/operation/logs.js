import { Card } from "../../components/card.js";
import { Icon } from "../../components/icon.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { UrlField } from "../../components/url-field.js";
import { useLog } from "../../hooks/use-log.js";
import { bytes, count, plural } from "../../lib/format.js";
import { go, hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { LogLines } from "./log-lines.js";

/** @param {{id: string, done?: boolean}} props */
export function Logs({ id, done }) {
  const [wanted, stream] = ["find", "stream"].map((name) => route.value.query.get(name) ?? "");
  const log = useLog(id, { wanted, streams: stream ? [stream] : [] });
  const { lines, total } = log.buffer.view();
  const cut = total > lines.length;
  if (!lines.length && !wanted && !stream && !log.error) {
    const none = done ? "It wrote no text." : "No text yet. It appears here as it is written.";
    return html`<${Card} title="Logs"><p class="nothing">${log.caughtUp ? none : "Loading…"}</p><//>`;
  }

  function summary() {
    if (wanted && !log.caughtUp) return `Searching… ${bytes(log.buffer.read)} read`;
    if (wanted)
      return `${plural(total, "line matches", "lines match")}${cut ? `; the last ${count(lines.length)} are shown` : ""}`;
    return cut || log.partial
      ? `The last ${plural(lines.length, "line")}; search and download cover all`
      : plural(total, "line");
  }

  const options = [["", "All streams"], ...log.streams.map((name) => [name])];
  const tools = html`
    ${(stream || log.streams.length > 1) && html`<${Select} label="Stream" value=${stream} options=${options} onChange=${(/** @type {string} */ name) => go(hrefWith({ stream: name }))} />`}
    <${UrlField} name="find" label="Search the logs" placeholder="Search, then Enter" />
    <button onClick=${log.save} aria-disabled=${log.saving}><${Icon} name="download" />${log.saving ? "Reading…" : "Download"}</button>`;
  return html`<${Card} title="Logs" note=${summary()} tools=${tools}>
    ${log.error && html`<${Problem} error=${log.error} />`}
    <${LogLines} key=${`${stream}\n${wanted}`} lines=${lines} wanted=${wanted} />
  <//>`;
}
