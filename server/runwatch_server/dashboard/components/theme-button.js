import { Store, useStore } from "../lib/store.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

const KEY = "runwatch-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (prefersDark.matches ? "dark" : "light");

export const theme = new Store("");

function apply() {
  theme.set(localStorage.getItem(KEY) ?? systemTheme());
  document.documentElement.style.colorScheme = theme.value;
}

apply();
prefersDark.addEventListener("change", apply);

export function ThemeButton() {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  const toggle = () => {
    // Choosing the system's own theme means following the system again.
    if (other === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    apply();
  };
  const label = `Use the ${other} theme`;
  return html`<button class="ghost square" aria-label=${label} title=${label} data-repeats onClick=${toggle}>
    <${Icon} name=${other === "dark" ? "moon" : "sun"} />
  </button>`;
}
