import { Icon } from "../../components/icon.js";
import { label, millis, webUrl } from "../../lib/format.js";
import { amount, pointsText } from "../../lib/money.js";
import { html, useEffect, useState } from "../../lib/ui.js";

const FIRST_RETRY_MILLIS = 1000;
const LONGEST_RETRY_MILLIS = 60_000;

/** Loads a broken image again, at growing intervals, until it comes. @param {string} url @param {() => void} loaded */
function retry(url, loaded) {
  const probe = Object.assign(new Image(), { referrerPolicy: "no-referrer" });
  let [timer, wait] = [0, FIRST_RETRY_MILLIS];
  function later() {
    timer = setTimeout(() => (document.hidden ? later() : (probe.src = url)), wait);
    wait = Math.min(LONGEST_RETRY_MILLIS, wait * 2);
  }
  probe.onload = loaded;
  probe.onerror = later;
  later();
  return () => {
    clearTimeout(timer);
    probe.onload = probe.onerror = null;
  };
}

/** @param {{index: number, image?: GeneratedImage, failure?: Operation["failure"], now: number}} props */
export function ImageTile({ index, image, failure, now }) {
  const [brokenUrl, setBrokenUrl] = useState("");
  const url = webUrl(image?.url);
  const expired =
    image?.expired || [image?.expiresAt, image?.linkExpiresAt].some((at) => millis(at) < now);
  const broken = url === brokenUrl && !expired;
  useEffect(() => (broken ? retry(url, () => setBrokenUrl("")) : undefined), [broken, url]);
  const blank = (/** @type {string} */ icon, /** @type {string} */ text) =>
    html`<span class="frame tone-${icon}"><${Icon} name=${icon} />${text}</span>`;

  function picture() {
    if (failure) return blank("failed", failure.message || label(failure.code ?? ""));
    if (!image) return blank("queued", "Pending");
    if (expired) return blank("timed_out", "Expired");
    if (!url) return blank("image", image.url?.slice(0, 200) || "Ready, with no link");
    if (broken) return blank("image", "It did not load, and will be tried again");
    return html`<a class="frame" href=${url} target="_blank" rel="noreferrer">
      <img src=${url} alt=${image.revisedPrompt || `Image ${index}`} loading="lazy" referrerpolicy="no-referrer" onError=${() => setBrokenUrl(url)} />
    </a>`;
  }

  const size = image?.width && `${image.width} × ${image.height}`;
  const price = image && amount(image.points) && pointsText(amount(image.points));
  return html`<li>${picture()}<small>${[`#${index}`, size, price].filter(Boolean).join(" · ")}</small></li>`;
}
