import { html, nothing } from "lit";
import { state } from "lit/decorators.js";
import { repeat } from "lit/directives/repeat.js";
import type { Run } from "../client/client";
import { defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { renderNotice } from "../ui/text";
import { buildHref, buildRunHref, type Query } from "./address";
import type { RunDetails, Step } from "./api";
import { renderConversation } from "./conversation";
import { formatCost, formatCount, formatDuration, renderOutcome, renderTime } from "./format";
import { isLabel, type Translate } from "./labels";
import "./settlement";
import { renderTimeline } from "./timeline";
import { renderPageHeader, renderProperties, saveFile, View } from "./view";

/** Milliseconds between reloads, by status. */
const pollIntervals: Partial<Record<Run["status"], number>> = { running: 2000, waiting: 15_000 };
const maxTitleLength = 140;

@defineElement("bridle-run")
export class RunView extends View<RunDetails> {
  @state() private isConfirmingCancel = false;
  /** Defined once the eval file has been downloaded. */
  @state() private exportNotes?: string[];
  private pollTimer?: number;

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    clearTimeout(this.pollTimer);
  }

  protected override updated(): void {
    clearTimeout(this.pollTimer);
    const interval = this.data && pollIntervals[this.data.run.status];
    if (interval && this.isConnected)
      this.pollTimer = window.setTimeout(() => void this.loadData({ inBackground: true }), interval);
  }

  protected fetchData(): Promise<RunDetails> {
    return this.fetchJson(this.address.path);
  }

  /** The control that had the focus is removed, so the heading takes it. */
  private readonly reloadAfterAction = async () => {
    await this.loadData({ inBackground: true });
    this.querySelector("h1")?.focus({ preventScroll: true });
  };

  private readonly cancelRun = async () => {
    this.isConfirmingCancel = false;
    await this.context.session.client.request("POST", `v1/operator/${this.address.path}/cancel`, {});
    await this.reloadAfterAction();
  };

  private async downloadEval(runId: string): Promise<void> {
    const { file, notes = [] } = await this.fetchJson<{ file: string; notes?: string[] }>(`${this.address.path}/eval`);
    saveFile(`${runId}.eval.yaml`, new Blob([file], { type: "application/yaml" }));
    this.exportNotes = notes;
  }

  protected renderHeader(): unknown {
    const { t } = this.context;
    const message = this.data?.steps.find((step) => step.type === "message")?.text?.trim() ?? "";
    const title = message.length > maxTitleLength ? `${message.slice(0, maxTitleLength).toWellFormed()}…` : message;
    return renderPageHeader(title || t("run"), this.data && this.renderActions(this.data));
  }

  private renderActions({ run, conversation }: RunDetails): unknown {
    const { t } = this.context;
    const canExport = conversation && run.status !== "running";
    const download = html`<button class="button" @click=${() => this.runAction(() => this.downloadEval(run.id))}>
      ${renderIcon("down")}${t("downloadEval")}
    </button>`;
    const cancel = html`<button class="button" @click=${() => (this.isConfirmingCancel = !this.isConfirmingCancel)}>
        ${t(this.isConfirmingCancel ? "keepRun" : "cancelRun")}
      </button>
      ${this.isConfirmingCancel ? html`<button class="button destructive" @click=${() => this.runAction(this.cancelRun)}>${t("confirmCancelRun")}</button>` : nothing}`;
    return [canExport ? download : nothing, conversation && pollIntervals[run.status] ? cancel : nothing];
  }

  protected renderData(details: RunDetails): unknown {
    const { context } = this;
    const { t } = context;
    const { run, steps, conversation } = details;
    const unknownWrites = steps.filter(({ call }) => call?.write && call.status === "unknown");
    const exportNotice = (notes: string[]) =>
      renderNotice(
        "info",
        [t("evalSaved", { file: `${run.id}.eval.yaml` }), ...notes].map((text) => html`<p>${text}</p>`),
      );
    return html`<div role="status">${this.exportNotes ? exportNotice(this.exportNotes) : nothing}</div>
      ${
        run.error
          ? renderNotice(
              "danger",
              html`<strong>${t("runError", { code: run.error.code })}</strong>
                <pre>${run.error.message}</pre>`,
            )
          : nothing
      }
      ${run.replaced ? renderNotice("info", t("replacedNote")) : nothing} ${renderFeedback(t, run)}
      ${steps.map((step) => renderSettlement(t, step))}
      <div class="stack" @answered=${this.reloadAfterAction} ?hidden=${!unknownWrites.length}>
        ${repeat(
          unknownWrites,
          ({ call }) => call?.id,
          ({ call }) => html`<bridle-settlement .context=${context} .call=${call}></bridle-settlement>`,
        )}
      </div>
      <div class="box">${renderSummary(t, details, unknownWrites.length > 0)}</div>
      <div class="run-columns">
        <div class="stack">
          <section class="box" aria-label=${t("timeline")}>
            <h2>${t("timeline")}</h2>
            ${renderTimeline(t, steps)}
          </section>
          ${renderOperatorActions(t, details)}
        </div>
        <section class="box" aria-label=${t("conversation")}>
          <h2>${t("conversation")}</h2>
          ${conversation ? renderConversation(context, conversation, run.id) : html`<p class="muted">${t("deletedNote")}</p>`}
        </section>
      </div>`;
  }
}

function renderSummary(t: Translate, { run, root }: RunDetails, hasUnknownWrite: boolean): unknown {
  const renderFilterLink = (text: string | undefined, query: Query) =>
    text && (root ? text : html`<a dir="auto" href=${buildHref("runs", query)}>${text}</a>`); // the list omits sub-agents' runs
  const { input_tokens, output_tokens, cost, estimated } = run.usage;
  const end = pollIntervals[run.status] ? Date.now() : Date.parse(run.updated_at);
  return renderProperties([
    [t("filter.status"), html`${renderOutcome(t, run.status)} ${hasUnknownWrite ? renderOutcome(t, "unknown_write") : nothing}`],
    [t("filter.user"), renderFilterLink(run.user_name ?? run.user, { user: run.user })],
    [t("filter.workspace"), run.workspace],
    [t("filter.agent"), renderFilterLink(run.agent, { agent: run.agent })],
    [t("personaName"), run.persona],
    [t("filter.model"), renderFilterLink(run.model, { model: run.model })],
    [t("filter.agent_version"), renderFilterLink(run.agent_version, { agent_version: run.agent_version })],
    [t("filter.variant"), renderFilterLink(run.variant, { agent: run.agent, variant: run.variant })],
    [t("started"), renderTime(run.created_at)],
    [t("elapsed"), formatDuration(Math.max(end - Date.parse(run.created_at), 0))],
    [
      t("tokens"),
      t(estimated ? "estimatedTokensInOut" : "tokensInOut", {
        input: formatCount(input_tokens),
        output: formatCount(output_tokens),
      }),
    ],
    [t("cost"), cost && formatCost(cost)],
    [t("rootRun"), root && html`<a href=${buildRunHref(root)}>${root}</a>`],
    [t("replacesRun"), run.replaces && html`<a href=${buildRunHref(run.replaces)}>${t("openRun")}</a>`],
    [t("id"), html`<code>${run.id}</code>`],
  ]);
}

function renderFeedback(t: Translate, { feedback }: Run): unknown {
  if (!feedback) return nothing;
  const comment = feedback.comment ? html`<p class="text" dir="auto">${feedback.comment}</p>` : nothing;
  return renderNotice(
    feedback.rating === "down" ? "warning" : "info",
    html`<strong>${t(`rated.${feedback.rating}`)}</strong>${comment}`,
  );
}

function renderSettlement(t: Translate, { name = "", settled }: Step): unknown {
  if (!settled) return nothing;
  const summary = t(settled.happened ? "settledHappened" : "settledNotHappened", {
    user: settled.by_name ?? settled.by,
    tool: name,
  });
  return renderNotice(
    "info",
    html`<strong>${summary}</strong>${settled.note ? html`<p class="text" dir="auto">${settled.note}</p>` : nothing}`,
  );
}

function renderOperatorActions(t: Translate, { actions }: RunDetails): unknown {
  if (!actions.length) return nothing;
  const renderAction = ({ at, name, by, by_name }: RunDetails["actions"][number]) => {
    const label = `action.${name}`;
    return html`<li><span>${isLabel(label) ? t(label, { user: by_name ?? by }) : name}</span>${renderTime(at)}</li>`;
  };
  return html`<section class="box" aria-label=${t("operatorActions")}>
    <h2>${t("operatorActions")}</h2>
    <ul class="activity">
      ${actions.map(renderAction)}
    </ul>
  </section>`;
}
