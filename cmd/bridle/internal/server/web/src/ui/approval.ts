import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import type { Decision } from "../client/client";
import { isHttpError } from "../state/thread";
import type { PendingApproval } from "../state/turn";
import "./copy";
import "./countdown";
import { renderApprovalFiles } from "./attachments";
import { renderIcon } from "./icons";
import { renderOutcome, type Outcome } from "./outcome";
import { Card, defineElement } from "./component";
import {
  renderArguments,
  formatSentence,
  renderEscapedText,
  renderError,
  formatName,
  humanizeName,
  renderLinkButton,
  renderNotice,
} from "./text";

const decisionStyles = {
  approve: ["check", "approved"],
  reject: ["close", "rejected"],
  withdraw: ["back", "withdrawn"],
} as const;

const minOutcomePollInterval = 250;
const maxOutcomePollInterval = 10_000;

/** A call that awaits approval: its exact arguments, and the approve and reject buttons. */
@defineElement("bridle-approval")
export class ApprovalCard extends Card {
  @property({ attribute: false }) approval!: PendingApproval;
  /** The approval is in the inbox, so the user may decide it. */
  @property({ type: Boolean }) inInbox = false;
  /** The approval has left the inbox: it has been decided, or has expired. */
  @property({ type: Boolean }) resolved = false;
  @state() private reopened = false;
  @state() private mayDecide?: boolean;
  @state() private linkFollowed = false;
  @state() private rejecting = false;
  @state() private decided?: Decision["decision"];
  @state() private outcome?: Outcome;

  private isPollingOutcome = false;

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("approval") && this.decided && !this.approval.detached) {
      // It is pending after a decision, so it has been reopened.
      [this.reopened, this.decided, this.busy, this.rejecting] = [true, undefined, false, false];
      this.outcome = undefined;
    }
    if (this.hasUpdated) return;
    if (this.inInbox || !this.approval.delegated) this.mayDecide = true;
    else {
      this.context.session.client.approval(this.approval.id).then(
        () => (this.mayDecide = true),
        (error: unknown) => (this.mayDecide = !isHttpError(error, 404)),
      );
    }
  }

  protected override updated(changed: PropertyValues): void {
    if (changed.get("rejecting") !== undefined) this.querySelector<HTMLElement>("[name=reason], .reject")?.focus();
    if (this.inInbox && this.isClosed && !this.outcome && !this.isPollingOutcome) void this.pollOutcome();
  }

  private get isClosed(): boolean {
    return Boolean(this.decided) || this.resolved;
  }

  /** Fetches the approval's history entry until its call has ended. After a failure it keeps what is shown, and retries. */
  private async pollOutcome(): Promise<void> {
    this.isPollingOutcome = true;
    for (
      let delay = minOutcomePollInterval;
      this.isConnected && this.isClosed;
      delay = Math.min(2 * delay, maxOutcomePollInterval)
    ) {
      const entry = await this.context.session.client.closedApproval(this.approval.id).catch(() => undefined);
      this.outcome = entry?.outcome ?? this.outcome;
      if (this.outcome && this.outcome.call_status !== "pending") break;
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
    this.isPollingOutcome = false;
  }

  private submitDecision(event: SubmitEvent, decision: Decision["decision"]): void {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    const reason = (form.get("reason") as string | null)?.trim() || undefined;
    void this.submitResponse(async () => {
      await this.context.session.client.decide(this.approval.id, { decision, reason, always: form.has("always") || undefined });
      this.decided = decision;
      if (this.approval.detached) await this.context.session.thread.detachedApprovals.pollRuns();
    });
  }

  protected override render(): unknown {
    const { t, session } = this.context;
    const { tool, preview, reason, warning, args, user, user_name, workspace, expires_at } = this.approval;
    const reopened = this.reopened || this.approval.reopened; // if so, `reason` says why the first attempt failed
    const details = [
      user !== session.me.user?.id && t("askedBy", { user: user_name ?? user }),
      this.inInbox && workspace,
      !reopened && formatSentence(t, reason),
    ].filter((text): text is string => Boolean(text));
    const heading = t(this.isClosed ? "approvalClosed" : "approval");
    const warningText =
      warning &&
      formatSentence(
        t,
        warning.replace(tool, () => `“${humanizeName(tool)}”`),
      );
    return html`<div class="card ${this.isClosed ? "closed" : ""}" part="card approval" role="group" aria-label=${heading}>
      <div class="card-head">
        ${renderIcon("shield")}<strong>${heading}</strong>
        ${this.isClosed ? nothing : html`<bridle-countdown .context=${this.context} until=${expires_at}></bridle-countdown>`}
      </div>
      <div>
        <p class="card-title">${renderEscapedText(t, preview ?? formatName(t, tool))}</p>
        <p class="muted">
          <code>${renderEscapedText(t, tool)}</code>${details.map((text) => html` · ${renderEscapedText(t, text)}`)}
        </p>
      </div>
      ${renderArguments(t, args)} ${renderApprovalFiles(t, this.approval)} ${this.renderContext()}
      ${reopened ? renderNotice("warning", formatSentence(t, reason)) : nothing}
      ${warningText ? renderNotice("warning", renderEscapedText(t, warningText)) : nothing} ${renderError(t, this.error)}
      ${this.renderActions()}
    </div>`;
  }

  /** Renders, for an approver, the condition of the rule that asked and the requester's message. */
  private renderContext(): unknown {
    const { t } = this.context;
    const { condition, request, user, user_name } = this.approval;
    if (!this.inInbox || !(condition ?? request)) return nothing;
    return html`<dl class="approval-context">
      ${
        condition
          ? html`<dt>${t("approvalCondition")}</dt>
              <dd><code>${renderEscapedText(t, condition)}</code></dd>`
          : nothing
      }
      ${
        request
          ? html`<dt>${renderEscapedText(t, t("approvalRequest", { user: user_name ?? user }))}</dt>
              <dd class="quote" dir="auto">${renderEscapedText(t, request)}</dd>`
          : nothing
      }
    </dl>`;
  }

  private renderActions(): unknown {
    const { t } = this.context;
    if (this.outcome && this.isClosed) return html`<div role="status">${renderOutcome(t, this.outcome)}</div>`;
    if (this.decided) {
      const [icon, label] = decisionStyles[this.decided];
      return html`<p class="outcome">${renderIcon(icon)}${t(label)}</p>`;
    }
    if (this.resolved) return html`<p class="outcome">${renderIcon("info")}${t("settled")}</p>`;
    if (this.mayDecide === undefined) return nothing;
    if (!this.mayDecide) return this.renderAwaitingApprover();
    return this.rejecting ? this.renderRejectForm() : this.renderApproveForm();
  }

  private renderAwaitingApprover(): unknown {
    const { t, session } = this.context;
    const getApprovalUrl = () => `${session.client.server}#approval=${this.approval.id}`;
    return html`<form @submit=${(event: SubmitEvent) => this.submitDecision(event, "withdraw")}>
      <p class="outcome">${renderIcon("user")}${t("otherApprover")}</p>
      <div class="actions spread">
        <button class="button" part="button" aria-disabled=${this.busy}>${t("withdraw")}</button>
        <bridle-copy .context=${this.context} .text=${getApprovalUrl} label=${t("copyLink")}></bridle-copy>
      </div>
    </form>`;
  }

  private renderApproveForm(): unknown {
    const { t } = this.context;
    const { link, grantable } = this.approval;
    const confirmFirst = link && !this.reopened && !this.approval.reopened;
    return html`<form @submit=${(event: SubmitEvent) => this.submitDecision(event, "approve")}>
      ${confirmFirst ? renderNotice("info", t("confirmFirst")) : nothing}
      ${grantable ? html`<label class="choice"><input type="checkbox" name="always" />${t("always")}</label>` : nothing}
      <div class="actions">
        ${renderLinkButton(t, link, { primary: !this.linkFollowed, onClick: () => (this.linkFollowed = true) })}
        <button class="button ${link && !this.linkFollowed ? "" : "primary"}" part="button" aria-disabled=${this.busy}>
          ${t("approve")}
        </button>
        <button type="button" class="button reject" part="button" @click=${() => (this.rejecting = true)}>${t("reject")}</button>
      </div>
    </form>`;
  }

  private renderRejectForm(): unknown {
    const { t } = this.context;
    return html`<form @submit=${(event: SubmitEvent) => this.submitDecision(event, "reject")}>
      <label class="field">${t("rejectReason")}<input name="reason" autocomplete="off" maxlength="1000" /></label>
      <div class="actions">
        <button class="button destructive" part="button" aria-disabled=${this.busy}>${t("reject")}</button>
        <button type="button" class="button" part="button" @click=${() => (this.rejecting = false)}>${t("cancel")}</button>
      </div>
    </form>`;
  }
}
