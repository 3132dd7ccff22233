import { go, hrefWith, route } from "../lib/router.js";
import { html, useId, useLayoutEffect, useRef } from "../lib/ui.js";

/**
 * A text field whose value is a parameter of the URL. It applies on Enter and on leaving it.
 * @param {object} props
 * @param {string} props.name
 * @param {string} props.label
 * @param {string} [props.placeholder]
 * @param {(values: string[]) => string} [props.show] Gives the text for the parameter's values.
 * @param {(text: string) => string | string[]} [props.store] Gives the values for a text.
 */
export function UrlField({
  name,
  label,
  placeholder,
  show = ([first]) => first ?? "",
  store = (text) => text,
}) {
  const id = useId();
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const value = show(route.value.query.getAll(name));
  // Setting the value in each render would undo typing whenever an event arrived.
  useLayoutEffect(() => {
    if (input.current) input.current.value = value;
  }, [value]);
  const apply = () => {
    const typed = input.current?.value.trim() ?? "";
    if (typed !== value) go(hrefWith({ [name]: store(typed), page: "" }));
  };
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <input id=${id} ref=${input} type="search" placeholder=${placeholder} autocomplete="off" autocapitalize="off"
      onChange=${apply} onInput=${() => input.current?.value || apply()} />
  </div>`;
}
