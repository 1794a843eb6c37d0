import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { keyed } from "lit/directives/keyed.js";
import { repeat } from "lit/directives/repeat.js";
import type { Approval } from "../client/client";
import type { Session } from "../state/session";
import "./approval";
import { renderIcon } from "./icons";
import "./inbox-history";
import { defineElement, Component } from "./component";
import { formatError, renderNotice } from "./text";
import { renderPicker } from "./welcome";

/** The approvals that the user may decide. Cards keep their positions while it is open, so a click cannot hit the wrong one. */
@defineElement("bridle-inbox")
export class Inbox extends Component {
  @property({ attribute: false }) approvals: Approval[] = [];
  @property({ attribute: false }) status: Session["inboxStatus"] = {};
  @property({ attribute: false }) workspace?: string;
  /** The approval that the URL fragment named. Its card is the first. The layout replaces the element when it changes. */
  @property({ attribute: false }) linkedApprovalId?: string;
  @state() private showsHistory = false;
  /** The linked approval, if `approvals` lacks it: it is in another workspace, or on a later page. Null if it is not pending. */
  @state() private linkedApproval?: Approval | null;

  private readonly renderedApprovals = new Map<string, Approval>();

  protected override willUpdate(changed: PropertyValues): void {
    const { linkedApprovalId: linkedId } = this;
    if (changed.has("workspace") || changed.has("showsHistory")) this.renderedApprovals.clear();
    const isLinkedListed = this.approvals.some(({ id }) => id === linkedId);
    if (linkedId && !isLinkedListed && changed.has("approvals")) void this.fetchLinkedApproval(linkedId);
    if (isLinkedListed) this.linkedApproval = null;
    if (this.isLoadingLink) return;
    const sortedApprovals = this.pendingApprovals.toSorted((a, b) => Number(b.id === linkedId) - Number(a.id === linkedId));
    for (const approval of sortedApprovals) this.renderedApprovals.set(approval.id, approval);
  }

  private get isLoadingLink(): boolean {
    return Boolean(this.linkedApprovalId) && this.linkedApproval === undefined;
  }

  private get pendingApprovals(): Approval[] {
    return this.linkedApproval ? [this.linkedApproval, ...this.approvals] : this.approvals;
  }

  private async fetchLinkedApproval(id: string): Promise<void> {
    this.linkedApproval = await this.context.session.client.approval(id).catch(() => null);
  }

  protected override render(): unknown {
    const { context } = this;
    const { t, session } = context;
    const renderTab = (showsHistory: boolean, label: string) =>
      html`<button aria-pressed=${this.showsHistory === showsHistory} @click=${() => (this.showsHistory = showsHistory)}>
        ${label}
      </button>`;
    return html`<div class="scroller" tabindex="0" role="group" aria-label=${t("inbox")}>
      <div class="column sheet" part="inbox">
        <div class="actions spread">
          <div class="tabs" part="tabs">${renderTab(false, t("inboxPending"))}${renderTab(true, t("inboxHistory"))}</div>
          ${renderPicker(context, "workspace", session.me.user?.workspaces)}
        </div>
        ${this.showsHistory ? keyed(this.workspace, html`<bridle-inbox-history .context=${context}></bridle-inbox-history>`) : this.renderPending()}
      </div>
    </div>`;
  }

  private renderPending(): unknown {
    const { t, session } = this.context;
    const { error, hasMore } = this.status;
    const isLinkedMissing =
      this.linkedApprovalId && this.linkedApproval === null && !this.renderedApprovals.has(this.linkedApprovalId);
    const pending = new Set(this.pendingApprovals);
    const retry = html`<button class="link" @click=${() => session.refreshLists()}>${t("retry")}</button>`;
    return html`${error ? html`<div role="alert">${renderNotice("danger", html`${t("inboxUnavailable")} ${formatError(t, error)} ${retry}`)}</div>` : nothing}
    ${isLinkedMissing && !error ? renderNotice("info", t("approvalGone")) : nothing}
    ${repeat(
      this.renderedApprovals,
      ([key]) => key,
      ([, approval]) =>
        html`<bridle-approval
          inInbox
          ?resolved=${!pending.has(approval)}
          .context=${this.context}
          .approval=${approval}
        ></bridle-approval>`,
    )}
    ${hasMore ? html`<button class="button" part="button" @click=${() => session.loadMoreApprovals()}>${t("more")}</button>` : nothing}
    ${this.renderedApprovals.size || error ? nothing : this.renderEmptyState()}`;
  }

  private renderEmptyState(): unknown {
    const { t } = this.context;
    if (!this.status.isLoaded || this.isLoadingLink)
      return html`<p class="loading muted">${renderIcon("spinner")}${t("loading")}</p>`;
    return html`<div class="welcome">
      <div class="hero-icon">${renderIcon("shield")}</div>
      <p class="lead">${t("emptyInbox")}</p>
    </div>`;
  }
}
