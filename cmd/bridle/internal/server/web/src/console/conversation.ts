import { html, nothing } from "lit";
import type { Conversation, Entry, Run } from "../client/client";
import { formatJson } from "../client/json";
import "../ui/markdown";
import { humanizeName, renderThumbnail } from "../ui/text";
import { buildRunHref } from "./address";
import { renderOutcome, renderTime } from "./format";
import type { ConsoleContext } from "./view";

/** How many runs are shown before the open one, and how many after it. */
const adjacentRunCount = 10;

/** Renders the messages of the runs around `runId`, with a link to each other run. */
export function renderConversation(context: ConsoleContext, { runs, messages }: Conversation, runId: string): unknown {
  const { t } = context;
  const index = runs.findIndex(({ id }) => id === runId);
  const [start, end] = [Math.max(index - adjacentRunCount, 0), index + adjacentRunCount + 1];
  const messagesByRun = Map.groupBy(messages, (message) => message.run);
  const renderLink = (run: Run | undefined, label: string) => run && html`<a href=${buildRunHref(run.id)}>${label}</a>`;
  const renderRun = (run: Run) =>
    html`<div class="turn" aria-current=${run.id === runId && runs.length > 1}>
      <p class="turn-header muted">
        ${renderTime(run.created_at)} ${run.status === "completed" ? nothing : renderOutcome(t, run.status)}
        ${run.id === runId ? html`<span>${t("thisRun")}</span>` : renderLink(run, t("openRun"))}
      </p>
      ${messagesByRun.get(run.id)?.map((message) => renderMessage(context, message))}
    </div>`;
  return html`${renderLink(runs[start - 1], t("earlierRuns"))}
    <div>${runs.slice(start, end).map(renderRun)}</div>
    ${renderLink(runs[end], t("laterRuns"))}`;
}

function renderMessage(context: ConsoleContext, entry: Entry): unknown {
  const { t } = context;
  const { role, text, images = [], attachments = [], calls = [], incomplete } = entry;
  if (role === "user") {
    return html`<div class="user">
      <span class="visually-hidden">${t("filter.user")}:</span>
      ${images.map((image) => renderThumbnail(t, image))}
      ${attachments.map(({ name }) => html`<span class="chip">${name}</span>`)}
      <p dir="auto">${text}</p>
      ${entry.context ? html`<small class="muted text">${t("pageContext", { context: formatJson(entry.context) })}</small>` : nothing}
    </div>`;
  }
  return html`<div class="reply">
    <span class="visually-hidden">${t("assistant")}:</span>
    ${text ? html`<bridle-markdown dir="auto" .context=${context} .text=${text}></bridle-markdown>` : nothing}
    ${incomplete ? html`<p class="muted">${t("incomplete")}</p>` : nothing}
    ${calls.length ? html`<div class="actions">${calls.map(({ tool, status }) => html`<span class="chip">${humanizeName(tool)} · ${t(`call.${status}`)}</span>`)}</div>` : nothing}
  </div>`;
}
