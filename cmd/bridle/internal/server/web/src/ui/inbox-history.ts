import { html, nothing } from "lit";
import { state } from "lit/decorators.js";
import { repeat } from "lit/directives/repeat.js";
import type { Approval } from "../client/client";
import { defineElement, Component } from "./component";
import { renderIcon } from "./icons";
import { renderOutcome } from "./outcome";
import { formatName, renderArguments, renderError, renderEscapedText } from "./text";

const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The closed approvals of the selected workspace. The inbox replaces the element when that changes. */
@defineElement("bridle-inbox-history")
export class InboxHistory extends Component {
  @state() private approvals: Approval[] = [];
  @state() private cursor?: string;
  @state() private isLoading = true;
  @state() private error: unknown;

  protected override firstUpdated(): void {
    void this.loadNextPage();
  }

  private async loadNextPage(): Promise<void> {
    const { client, params } = this.context.session;
    [this.isLoading, this.error] = [true, undefined];
    try {
      const { items, next } = await client.approvals(this.cursor, { status: "closed", workspace: params.workspace });
      [this.approvals, this.cursor] = [[...this.approvals, ...items], next ?? undefined];
    } catch (error) {
      this.error = error;
    }
    this.isLoading = false;
  }

  protected override render(): unknown {
    const { t } = this.context;
    const loadNextPage = () => this.isLoading || this.loadNextPage();
    const retry = html`<button class="link" @click=${loadNextPage}>${t("retry")}</button>`;
    const placeholder = this.isLoading ? html`${renderIcon("spinner")}${t("loading")}` : t("emptyInboxHistory");
    return html`${repeat(
      this.approvals,
      ({ id }) => id,
      (approval) => this.renderEntry(approval),
    )}
    ${this.approvals.length || this.error ? nothing : html`<p class="loading muted">${placeholder}</p>`}
    ${renderError(t, this.error, retry)}
    ${this.cursor && !this.error ? html`<button class="button" part="button" aria-disabled=${this.isLoading} @click=${loadNextPage}>${t("more")}</button>` : nothing}`;
  }

  private renderEntry({ tool, preview, args, user, user_name, outcome }: Approval): unknown {
    const { t } = this.context;
    if (!outcome) return nothing;
    const title = preview ?? formatName(t, tool);
    return html`<div class="card closed" part="card approval" role="group" aria-label=${title}>
      <div>
        <p class="card-title">${renderEscapedText(t, title)}</p>
        <p class="muted">
          ${renderEscapedText(t, t("askedBy", { user: user_name ?? user }))} ·
          <time datetime=${outcome.at}>${timeFormat.format(new Date(outcome.at))}</time>
        </p>
      </div>
      ${renderArguments(t, args)} ${renderOutcome(t, outcome)}
    </div>`;
  }
}
