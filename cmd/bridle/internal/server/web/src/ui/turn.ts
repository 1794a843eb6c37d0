import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { repeat } from "lit/directives/repeat.js";
import type { Run, Usage } from "../client/client";
import { isAwaitingUser, type Message, type Turn } from "../state/turn";
import "./approval";
import { renderCall } from "./call";
import { renderMessageFiles, renderUnseenFiles, type MessageFiles } from "./attachments";
import { renderCitations } from "./citations";
import "./connection";
import { renderReplacedWrites, renderRetryButton } from "./edit";
import { runErrorLabels } from "./error-labels";
import "./feedback";
import { renderIcon } from "./icons";
import type { Translate } from "./labels";
import "./markdown";
import type { Context } from "./component";
import { renderCallDecision } from "./outcome";
import "./question";
import { formatSentence, renderNotice } from "./text";

export function renderTurn(context: Context, turn: Turn): unknown {
  const { t } = context;
  const waiting = isAwaitingUser(turn);
  const detachedIndex = turn.messages.findLastIndex(hasDetachedCall);
  const renderMessage = (m: Message, index: number) => {
    if (m.role !== "user") return renderReply(context, m, turn);
    if (index > 0) return renderUserMessage(context, m);
    return html`<bridle-editable-message
      .context=${context}
      .message=${m}
      .content=${renderUserMessage(context, m)}
    ></bridle-editable-message>`;
  };
  return html`<div class="turn" data-run=${turn.id}>
    ${turn.messages.map((m, i) => [guard([context, m, waiting, turn.progress], () => renderMessage(m, i)), renderMessageMark(t, turn, i), i === detachedIndex ? renderApprovals(context, turn, true) : nothing])}
    ${turn.unavailableSources.map((source) => renderNotice("warning", t("unavailable", { source: context.session.getSourceTitle(source) })))}
    ${renderSubagentDecisions(context, turn)} ${renderCards(context, turn)}
    ${turn.finishedRun ? renderTurnFooter(context, turn.finishedRun, canRetry(turn)) : renderActivity(context, turn)}
  </div>`;
}

export function renderUserMessage(context: Context, message: MessageFiles & { text: string }): unknown {
  const [{ t }, { text }] = [context, message];
  return html`<div class="user" part="message user">
    <span class="visually-hidden">${t("you")}:</span>
    ${renderMessageFiles(context, message)} ${text ? html`<p dir="auto">${text}</p>` : nothing}
  </div>`;
}

/** Marks a user's message that the model has not read yet, or that was added to a run in progress. */
function renderMessageMark(t: Translate, { messages, finishedRun, queuePosition }: Turn, index: number): unknown {
  if (messages[index]?.role !== "user") return nothing;
  const isAnswered = Boolean(finishedRun) || messages.slice(index).some(({ role }) => role !== "user");
  const isQueued = !isAnswered && (index > 0 || Boolean(queuePosition));
  if (!isQueued && index === 0) return nothing;
  return html`<p class="message-mark" part="mark">
    ${renderIcon(isQueued ? "clock" : "check")}${t(isQueued ? "markQueued" : "markSteering")}
  </p>`;
}

function renderReply(
  context: Context,
  { text, reasoning, calls = [], streaming = false, incomplete }: Message,
  turn: Turn,
): unknown {
  const { t } = context;
  const renderMarkdown = (source: string) =>
    html`<bridle-markdown dir="auto" .context=${context} .text=${source} .streaming=${streaming}></bridle-markdown>`;
  return html`<div class="reply" part="message assistant" aria-busy=${streaming}>
    <span class="visually-hidden">${t("assistant")}:</span>
    ${
      reasoning
        ? html`<details class="disclosure" part="reasoning">
            <summary>
              ${renderIcon(streaming && !text ? "spinner" : "chat")}<span class="name">${t("reasoning")}</span
              >${renderIcon("chevron")}
            </summary>
            <div class="disclosure-body muted">${renderMarkdown(reasoning)}</div>
          </details>`
        : nothing
    }
    ${text ? renderMarkdown(text) : nothing}
    ${incomplete ? html`<p class="muted" part="incomplete">${t("incomplete")}</p>` : nothing}
    ${calls.map((call) => renderCall(context, call, isAwaitingUser(turn), turn.progress[call.id]))}
  </div>`;
}

/** Cards are keyed by object identity, so a repeated request gets a new card. */
function renderCards(context: Context, turn: Turn): unknown {
  const getKey = (item: object) => item;
  return [
    repeat(
      turn.connections,
      getKey,
      (c) => html`<bridle-connection .context=${context} .connection=${c} .runId=${turn.id}></bridle-connection>`,
    ),
    repeat(turn.questions, getKey, (q) => html`<bridle-question .context=${context} .question=${q}></bridle-question>`),
    renderApprovals(context, turn, false),
  ];
}

/** A detached approval is keyed by id, since each load of the transcript returns a new object. */
function renderApprovals(context: Context, { approvals }: Turn, isDetached: boolean): unknown {
  return repeat(
    approvals.filter(({ detached = false }) => detached === isDetached),
    (approval) => (isDetached ? approval.id : approval),
    (approval) => html`<bridle-approval .context=${context} .approval=${approval}></bridle-approval>`,
  );
}

/** A sub-agent's calls have no rows. Their decisions are shown in the turn that ends its task. */
function renderSubagentDecisions(context: Context, { finishedRun, messages }: Turn): unknown {
  if (messages.some(hasDetachedCall)) return nothing;
  return finishedRun?.calls.filter(({ agent }) => agent).map((call) => renderCallDecision(context, call));
}

function hasDetachedCall({ calls }: Message): boolean {
  return Boolean(calls?.some(({ detached }) => detached));
}

export function renderBusyIndicator(t: Translate): unknown {
  return html`<p class="working"><i></i><i></i><i></i><span class="visually-hidden">${t("working")}</span></p>`;
}

function renderActivity({ t, session }: Context, turn: Turn): unknown {
  if (turn.tokenExpired) {
    const path = session.options.isStandalone && session.me.sign_in;
    const link = path ? html`<a class="link" href=${session.identity.resolveUrl(path)}>${t("signIn")}</a>` : nothing;
    return renderNotice("warning", html`${t("tokenExpired")} ${link}`);
  }
  if (turn.offline) return renderNotice("warning", t("reconnecting"));
  if (turn.queuePosition) return renderNotice("info", t("queued", { position: turn.queuePosition }));
  if (turn.retrying) return renderNotice("info", t("retrying"));
  return isAwaitingUser(turn) ? nothing : renderBusyIndicator(t);
}

/** Returns why a run ended without an answer, or "". */
export function formatStopReason(t: Translate, { status, error }: Run): string {
  if (status === "failed") return t(status, { message: t(runErrorLabels[error?.code ?? ""] ?? "reasonOther") });
  if (status === "exhausted") return t(status, { message: t("reasonLimit") });
  return status === "cancelled" ? t(status) : "";
}

/** The server does not replace a run that has a pending call, or the outcome of an earlier run's call. */
function canRetry({ messages, approvals, finishedRun }: Turn): boolean {
  return messages[0]?.role === "user" && !approvals.length && !finishedRun?.calls.some(({ status }) => status === "pending");
}

function renderTurnFooter(context: Context, run: Run, isRetryable: boolean): unknown {
  const { t } = context;
  const stopReason = formatStopReason(t, run);
  const hasFailed = run.status === "failed" || run.status === "exhausted";
  const hasNoAnswer = run.status === "completed" && !run.output; // its call was detached
  const details = hasFailed
    ? html`<details class="error-details">
        <summary>${t("details")}</summary>
        <small>${formatSentence(t, run.error?.message.replace(` (run ${run.id})`, "") ?? "")}</small
        ><small>${t("runId", { id: run.id })}</small>
      </details>`
    : nothing;
  return html`${stopReason ? renderNotice(run.status === "cancelled" ? "info" : "danger", html`${stopReason}${details}`) : nothing}
    ${renderReplacedWrites(t, run.replaced_writes)} ${renderCitations(context, run.citations)} ${renderUnseenFiles(t, run)}
    <div class="turn-end">
      ${hasFailed && isRetryable ? renderRetryButton(context, run, false) : nothing}
      ${run.output ? html`<bridle-copy compact .context=${context} .text=${() => run.output} label=${t("copyAnswer")}></bridle-copy>` : nothing}
      ${hasFailed || !isRetryable ? nothing : renderRetryButton(context, run, true)}
      ${hasNoAnswer ? nothing : html`<bridle-feedback .context=${context} .run=${run}></bridle-feedback>`}
      ${run.usage.steps && context.session.options.showsUsage() ? html`<span part="usage">${formatUsage(t, run.usage)}</span>` : nothing}
    </div>`;
}

const countFormat = new Intl.NumberFormat();
const costFormat = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD", maximumSignificantDigits: 2 });

function formatUsage(t: Translate, { input_tokens, output_tokens, cost, estimated }: Usage): string {
  const tokens = t(estimated ? "usageEstimated" : "usage", {
    input: countFormat.format(input_tokens),
    output: countFormat.format(output_tokens),
  });
  return cost ? `${tokens} · ${costFormat.format(cost)}` : tokens;
}
