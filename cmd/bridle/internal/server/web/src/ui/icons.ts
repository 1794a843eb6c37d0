import { html, type TemplateResult } from "lit";

const circle = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";

const paths = {
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.2v.1",
  back: "M19 12H5M11 6l-6 6 6 6",
  blocked: `${circle}M5.7 5.7l12.6 12.6`,
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  chat: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-7l-5 4v-4a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M9.5 6l6 6-6 6",
  clock: `${circle}M12 7.5V12l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  copy: "M10 9h9a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-9a1 1 0 0 1-1-1v-9a1 1 0 0 1 1-1zM5.5 15H5a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1h9a1 1 0 0 1 1 1v.5",
  document: "M7 3h7l5 5v11a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM14 3v5h5M9 13h6M9 17h4",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4.5 19.5l1-4.2L16 4.8a2.2 2.2 0 0 1 3.2 3.2L8.7 18.5zM14.3 6.5l3.2 3.2",
  external: "M8 16 17 7M9 7h8v8",
  info: `${circle}M12 11v5M12 8v.1`,
  link: "M6.5 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM17.5 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM10.5 12h3",
  menu: "M4 7h16M4 12h16M4 17h10",
  paperclip: "M19 11.5l-7 7a4.6 4.6 0 0 1-6.5-6.5l7.5-7.5a3.1 3.1 0 0 1 4.4 4.4L10 16.3a1.55 1.55 0 0 1-2.2-2.2l6.7-6.7",
  plus: "M12 5v14M5 12h14",
  retry: "M19.5 13a7.5 7.5 0 1 1-1.9-6l2.2 2.5M20 4.5v5h-5",
  search: "M10.5 4.5a6 6 0 1 0 0 12 6 6 0 0 0 0-12zM15 15l5 5",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3l7.5 3v6c0 4.5-3.3 7.5-7.5 9-4.2-1.5-7.5-4.5-7.5-9V6zM9 12l2.2 2.2L15 10",
  spinner: "M12 4a8 8 0 1 1-8 8",
  stop: "M7.5 7.5h9v9h-9z",
  thumbDown: "M16 14h4V4h-4zM16 14l-3.5 7a2.5 2.5 0 0 1-2.5-3l.6-3H6a2 2 0 0 1-2-2.4l1.3-7A2 2 0 0 1 7.3 4H16z",
  thumbUp: "M8 10H4v10h4zM8 10l3.5-7A2.5 2.5 0 0 1 14 6l-.6 3H18a2 2 0 0 1 2 2.4l-1.3 7a2 2 0 0 1-2 1.6H8z",
  trash: "M4.5 7h15M9.5 7V4.5h5V7M6.5 7l.8 12.5h9.4L17.5 7",
  user: "M12 4.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM5 20c.5-3.3 3.3-5 7-5s6.5 1.7 7 5",
};

export type Icon = keyof typeof paths;

export function renderIcon(name: Icon): TemplateResult {
  return html`<svg class="icon icon-${name}" viewBox="0 0 24 24" aria-hidden="true"><path d=${paths[name]} /></svg>`;
}

export function renderIconButton(name: Icon, label: string, onClick: () => unknown, className = ""): TemplateResult {
  return html`<button type="button" class="icon-button ${className}" aria-label=${label} title=${label} @click=${onClick}>
    ${renderIcon(name)}
  </button>`;
}
