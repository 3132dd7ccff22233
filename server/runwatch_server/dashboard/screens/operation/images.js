import { Card } from "../../components/card.js";
import { html } from "../../lib/ui.js";
import { ImageTile } from "./image-tile.js";

/** @param {{operation: Operation, now: number}} props */
export function Images({ operation: { generation = {} }, now }) {
  const { images = [], failedImages = [], imageProgress = {} } = generation;
  const { total = 0, ready = 0, failed } = imageProgress;
  const at = (/** @type {number} */ place) => (/** @type {{index?: number}} */ each) =>
    each.index === place;
  return html`<${Card} title="Images" note="${ready} of ${total} ready${failed ? `, ${failed} failed` : ""}">
    <ul class="images">
      ${Array.from({ length: total }, (_, index) => {
        const [image, failure] = [images.find(at(index)), failedImages.find(at(index))?.failure];
        return html`<${ImageTile} key=${index} index=${index} image=${image} failure=${failure} now=${now} />`;
      })}
    </ul>
  <//>`;
}
