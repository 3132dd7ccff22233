import { Icon } from "../../components/icon.js";
import { label, millis, webUrl } from "../../lib/format.js";
import { amount, points } from "../../lib/money.js";
import { html, useState } from "../../lib/ui.js";

/** @param {{index: number, image?: GeneratedImage, failure?: Operation["failure"], now: number}} props */
export function ImageTile({ index, image, failure, now }) {
  const [brokenUrl, setBrokenUrl] = useState("");
  const url = webUrl(image?.url);
  const blank = (/** @type {string} */ icon, /** @type {string} */ text) =>
    html`<span class="frame tone-${icon}"><${Icon} name=${icon} />${text}</span>`;

  function picture() {
    if (failure) return blank("failed", failure.message || label(failure.code ?? ""));
    if (!image) return blank("queued", "Pending");
    const expired =
      image.expired || [image.expiresAt, image.linkExpiresAt].some((at) => millis(at) < now);
    if (expired) return blank("timed_out", "Expired");
    if (!url) return blank("image", image.url?.slice(0, 200) || "Ready, with no link");
    if (url === brokenUrl) return blank("image", "Its link could not be loaded");
    return html`<a class="frame" href=${url} target="_blank" rel="noreferrer">
      <img src=${url} alt=${image.revisedPrompt || `Image ${index}`} loading="lazy" referrerpolicy="no-referrer" onError=${() => setBrokenUrl(url)} />
    </a>`;
  }

  const size = image?.width && `${image.width} × ${image.height}`;
  const price = image && amount(image.points) && `${points(amount(image.points))} pts`;
  return html`<li>${picture()}<small>${[`#${index}`, size, price].filter(Boolean).join(" · ")}</small></li>`;
}
