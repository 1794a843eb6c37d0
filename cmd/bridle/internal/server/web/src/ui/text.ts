import { html, nothing, type TemplateResult } from "lit";
import { BridleError, type Image, type Json } from "../client/client";
import { formatJson } from "../client/json";
import { LabelledError } from "../state/errors";
import { TokenFunctionError } from "../state/identity";
import { requestErrorLabels } from "./error-labels";
import { renderIcon, type Icon } from "./icons";
import type { Translate } from "./labels";

/** Returns `address` as a URL if it is safe to link to: absolute, and https, http or mailto. */
export function parseSafeUrl(address: string | null | undefined): URL | undefined {
  try {
    const url = new URL(address ?? "");
    return ["https:", "http:", "mailto:"].includes(url.protocol) ? url : undefined;
  } catch {
    return undefined;
  }
}

/** Renders a link styled as a button. The default label names the host of `address`. */
export function renderLinkButton(
  t: Translate,
  address: string | undefined,
  options: { primary?: boolean; label?: string; onClick?: (event: MouseEvent) => unknown } = {},
): unknown {
  const url = parseSafeUrl(address);
  if (!url) return nothing;
  return html`<a
    class="button ${options.primary ? "primary" : ""}"
    @click=${options.onClick}
    part="button"
    href=${url.href}
    title=${url.href}
    target="_blank"
    rel="noopener noreferrer"
    referrerpolicy="no-referrer"
  >
    ${options.label ?? t("openLink", { host: url.host || url.pathname })}${renderIcon("external")}
  </a>`;
}

/** Control characters, bidirectional marks, fillers and unusual spaces: those that are invisible or reorder text. */
const invisibleCharacter = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** Renders `text` with each invisible character replaced by its code point. */
export function renderEscapedText(t: Translate, text: string): unknown[] {
  return text.split(invisibleCharacter).map((segment, i) => {
    if (i % 2 === 0) return segment;
    const code = (segment.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
    return html`<mark title=${t("hiddenCharacter")}>U+${code}</mark>`;
  });
}

/** Renders `args` in full. Quotes distinguish the string "12" from the number. */
export function renderArguments(t: Translate, args: Record<string, Json>): TemplateResult {
  const rows = Object.entries(args).map(
    ([name, value]) =>
      html`<div>
        <dt>${renderEscapedText(t, name)}</dt>
        <dd>${renderEscapedText(t, typeof value === "string" ? `"${value}"` : formatJson(value))}</dd>
      </div>`,
  );
  return rows.length ? html`<dl class="arguments" part="arguments">${rows}</dl>` : html`<p class="muted">${t("noArguments")}</p>`;
}

export function capitalizeFirst(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** "hr.apply_to_job" becomes "Apply to job". */
export function humanizeName(name: string): string {
  return capitalizeFirst(name.slice(name.indexOf(".") + 1).replace(/[_-]+/g, " "));
}

/** Returns the name of a tool, an agent or a persona as users see it. */
export function formatName(t: Translate, name: string): string {
  return t("serverText", { text: humanizeName(name) });
}

/** Returns a message from the server as users see it. */
export function formatSentence(t: Translate, text: string): string {
  return t("serverText", { text: capitalizeFirst(text) });
}

export function formatError(t: Translate, error: unknown): string {
  if (error instanceof TokenFunctionError) return t("tokenUnavailable");
  if (error instanceof LabelledError) return t(error.label);
  if (!(error instanceof BridleError)) return t("unreachable");
  if (error.code === "unreadable_file") return t("serverText", { text: error.message }); // it starts with the file's name
  const label = requestErrorLabels[error.code];
  return label === null ? formatSentence(t, error.message) : t(label ?? "errorOther");
}

const noticeIcons = { info: "info", warning: "alert", danger: "alert" } satisfies Record<string, Icon>;

export function renderNotice(severity: keyof typeof noticeIcons, content: unknown): TemplateResult {
  return html`<div class="notice ${severity}" part="notice">
    ${renderIcon(noticeIcons[severity])}
    <div>${content}</div>
  </div>`;
}

/** Renders the `error` of a user action as an alert, which screen readers announce immediately. */
export function renderError(t: Translate, error: unknown, action: unknown = nothing): unknown {
  return error ? html`<div role="alert">${renderNotice("danger", html`${formatError(t, error)} ${action}`)}</div>` : nothing;
}

export function renderThumbnail(t: Translate, image: Image & { name?: string }, onError?: () => void): TemplateResult {
  const alt = image.name ? t("imageNamed", { name: image.name }) : t("image");
  return html`<img class="thumbnail" alt=${alt} src="data:${image.mime};base64,${image.data}" @error=${onError} />`;
}
