import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { BridleError } from "../client/client";
import { Component, type Context } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { capitalizeFirst, renderError, renderNotice } from "../ui/text";
import { encodeQuery, type Address, type Query } from "./address";
import type { Translate } from "./labels";

export interface ConsoleContext extends Context {
  readonly t: Translate;
}

/** A component of the console, whose `context.t` has the console's labels too. */
export class ConsoleComponent extends Component {
  declare context: ConsoleContext;

  /** `route` is relative to /v1/operator/. */
  protected fetchJson<T>(route: string, query: Query = {}): Promise<T> {
    return this.context.session.client.request("GET", `v1/operator/${route}${encodeQuery(query)}`);
  }
}

/** A page that loads its data whenever `address` changes, and keeps the previous data visible meanwhile. */
export abstract class View<Data> extends ConsoleComponent {
  @property({ attribute: false }) address!: Address;
  @state() protected data?: Data;
  /** Of the latest load or action. */
  @state() protected error: unknown;
  @state() private loading = false;
  private loadSequence = 0;

  protected abstract fetchData(): Promise<Data>;
  protected abstract renderHeader(): unknown;
  protected abstract renderData(data: Data): unknown;

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("address")) void this.loadData();
  }

  /** A background load shows no progress, and keeps the data if it fails. */
  protected async loadData({ inBackground = false } = {}): Promise<void> {
    const sequence = ++this.loadSequence;
    this.loading = !inBackground;
    const [result] = await Promise.allSettled([this.fetchData()]);
    if (sequence !== this.loadSequence) return;
    this.loading = false;
    if (result.status === "fulfilled") [this.data, this.error] = [result.value, undefined];
    else [this.data, this.error] = [inBackground ? this.data : undefined, result.reason as unknown];
  }

  protected async runAction(action: () => Promise<unknown>): Promise<void> {
    this.error = undefined;
    await action().catch((error: unknown) => (this.error = error));
  }

  /** Renders buttons that download the audit trail and the spending report for `query`. */
  protected renderCsvButtons(query: Query): unknown {
    const { t, session } = this.context;
    const downloadCsv = async (report: string) => {
      const path = `v1/operator/${report}${encodeQuery({ ...query, sort: undefined, cursor: undefined, format: "csv" })}`;
      const response = await session.identity.fetch(session.identity.resolveUrl(path), {});
      if (!response.ok) throw new BridleError(t("downloadFailed", { status: response.status }), response.status, "http");
      saveFile(`${report}.csv`, await response.blob());
    };
    return (["audit", "spending"] as const).map(
      (report) =>
        html`<button class="button" @click=${() => this.runAction(() => downloadCsv(report))}>
          ${renderIcon("down")}${t(`csv.${report}`)}
        </button>`,
    );
  }

  protected override render(): unknown {
    const { t } = this.context;
    const retry = html`<button class="link" @click=${() => this.loadData()}>${t("retry")}</button>`;
    const placeholder = this.error ? nothing : renderLoading(t);
    return html`${this.renderHeader()} ${renderFailure(t, this.error, retry)}
      <div class="stack" aria-busy=${this.loading}>${this.data ? this.renderData(this.data) : placeholder}</div>`;
  }
}

/** Shows the server's own message, which the chat replaces with wording for end users. */
export function renderFailure(t: Translate, error: unknown, action: unknown = nothing): unknown {
  if (!(error instanceof BridleError)) return renderError(t, error, action);
  return html`<div role="alert">${renderNotice("danger", html`${capitalizeFirst(error.message)} ${action}`)}</div>`;
}

export function renderLoading(t: Translate): unknown {
  return html`<p class="loading muted">${renderIcon("spinner")}${t("loading")}</p>`;
}

export function renderPageHeader(title: string, actions: unknown = nothing): unknown {
  return html`<div class="page-header">
    <h1 tabindex="-1" dir="auto">${title}</h1>
    <div class="actions">${actions}</div>
  </div>`;
}

export function renderEmptyState(title: string, explanation: string): unknown {
  return html`<div class="box empty">
    <h2>${title}</h2>
    <p class="muted">${explanation}</p>
  </div>`;
}

export type Tone = "success" | "warning" | "danger" | "info" | "limit" | "neutral";

export function renderBadge(tone: Tone, text: string): unknown {
  return html`<span class="tag ${tone}">${text}</span>`;
}

/** Renders a description list, without the rows whose value is empty. */
export function renderProperties(rows: [name: string, value: unknown][]): unknown {
  const renderRow = ([name, value]: [string, unknown]) =>
    html`<div>
      <dt>${name}</dt>
      <dd>${value}</dd>
    </div>`;
  return html`<dl class="properties">${rows.filter(([, value]) => value).map(renderRow)}</dl>`;
}

export function saveFile(name: string, content: Blob): void {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
