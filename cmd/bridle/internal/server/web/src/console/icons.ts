import { html, type TemplateResult } from "lit";

/** The icons that the widget does not need. */
const paths = {
  agents: "M7 8h10a3 3 0 0 1 3 3v6a3 3 0 0 1-3 3H7a3 3 0 0 1-3-3v-6a3 3 0 0 1 3-3zM12 8V4M9 13v2M15 13v2",
  runs: "M9 6h11M9 12h11M9 18h11M4.5 6v.1M4.5 12v.1M4.5 18v.1",
  variants: "M12 20v-7L6 6M12 13l6-7M6 10V5.5h4.5M18 10V5.5h-4.5",
};

export function renderConsoleIcon(name: keyof typeof paths): TemplateResult {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${paths[name]} /></svg>`;
}
