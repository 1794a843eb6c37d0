import { html, nothing } from "lit";
import type { Call } from "../client/client";
import { formatJson, parseJson } from "../client/json";
import { renderIcon, type Icon } from "../ui/icons";
import { renderArguments } from "../ui/text";
import { buildRunHref } from "./address";
import type { Fact, Step } from "./api";
import { formatCost, formatCount, formatDuration } from "./format";
import { isLabel, type Translate } from "./labels";
import { renderBadge, type Tone } from "./view";

const stepIcons: Record<Step["type"], Icon> = {
  message: "user",
  queue: "clock",
  model: "chat",
  compaction: "document",
  call: "external",
  approval: "shield",
  question: "info",
  sign_in: "link",
};

const callTones: Record<Call["status"], Tone> = {
  pending: "info",
  ok: "success",
  error: "danger",
  denied: "danger",
  rejected: "neutral",
  expired: "neutral",
  withdrawn: "neutral",
  unknown: "warning",
};

/** The maximum width of all waits for people, relative to that of the rest of the run. */
const maxWaitRatio = 0.3;

const isWaitForPerson = ({ type }: Step) => type === "approval" || type === "question" || type === "sign_in";

function getInterval({ started_at, ended_at }: Step): [start: number, end: number] {
  const start = Date.parse(started_at);
  return [start, Math.max(ended_at ? Date.parse(ended_at) : Date.now(), start)];
}

/** Returns a function from a time to its position between 0 and 1. Waits for people are compressed, since they can last for days. */
function createTimeScale(steps: Step[]): (time: number) => number {
  const intervals = steps.map(getInterval);
  const [start, end] = [Math.min(...intervals.map(([time]) => time)), Math.max(...intervals.map(([, time]) => time))];
  const waits = steps
    .filter(isWaitForPerson)
    .map(getInterval)
    .sort(([a], [b]) => a - b);
  const sumWaitsBefore = (time: number) => {
    let [sum, countedUntil] = [0, start];
    for (const [waitStart, waitEnd] of waits) {
      sum += Math.max(Math.min(waitEnd, time) - Math.max(waitStart, countedUntil), 0);
      countedUntil = Math.max(countedUntil, waitEnd);
    }
    return sum;
  };
  const totalWait = sumWaitsBefore(end);
  const waitFactor = Math.min((maxWaitRatio * Math.max(end - start - totalWait, 1)) / totalWait, 1);
  const getOffset = (time: number) => time - start - sumWaitsBefore(time) * (1 - waitFactor);
  const length = getOffset(end) || 1;
  return (time) => getOffset(time) / length;
}

export function renderTimeline(t: Translate, steps: Step[]): unknown {
  if (!steps.length) return html`<p class="muted">${t("noSteps")}</p>`;
  const scaleTime = createTimeScale(steps);
  const renderStep = (step: Step) => {
    const [start, end] = getInterval(step);
    const [tone, status] = getStepStatus(t, step);
    const needsAttention = tone === "danger" || tone === "warning";
    const barStyle = `--start: ${scaleTime(start)}; --end: ${scaleTime(end)}`;
    return html`<li class=${step.agent ? "nested" : ""}>
      <details class="step" ?open=${needsAttention}>
        <summary>
          <span class="step-name">
            ${renderIcon(stepIcons[step.type])}<span
              >${step.agent ? `${step.agent} · ` : nothing}${t(`step.${step.type}`)}
              ${step.name ? html`<code>${step.name}</code>` : nothing}</span
            >
            ${status ? renderBadge(tone, status) : nothing}
          </span>
          <span class="track"><i class="${tone} ${isWaitForPerson(step) ? "striped" : ""}" .style=${barStyle}></i></span>
          <span class="number muted">${step.type === "message" ? nothing : formatDuration(end - start)}</span
          >${renderIcon("chevron")}
        </summary>
        <div class="step-body">${renderStepBody(t, step)}</div>
      </details>
    </li>`;
  };
  return html`<ol class="timeline">
    ${steps.map(renderStep)}
  </ol>`;
}

function getStepStatus(t: Translate, { type, call, approval, error, ended_at, settled }: Step): [Tone, string?] {
  if (call) return [callTones[call.status], t(settled ? "call.settled" : `call.${call.status}`)];
  if (error) return ["danger", t("outcome.failed")];
  if (approval?.voided) return ["neutral", t("approval.voided")];
  if (approval?.decision) return [approval.decision === "approve" ? "success" : "neutral", t(`decision.${approval.decision}`)];
  if (!ended_at) return ["info", t("approval.pending")];
  if (approval) return ["neutral", t("approval.undecided")];
  return [type === "model" || type === "compaction" ? "limit" : "neutral"];
}

function renderStepBody(t: Translate, step: Step): unknown {
  const { text, error, usage, call, approval, deferrals = [], subagent_run } = step;
  const usageText =
    usage && t("tokensInOut", { input: formatCount(usage.input_tokens), output: formatCount(usage.output_tokens) });
  return [
    text ? html`<p class="text" dir="auto">${text}</p>` : nothing,
    renderBlock(t("errorDetail"), error),
    usage ? html`<p class="muted">${usageText}${usage.cost ? ` · ${formatCost(usage.cost)}` : ""}</p>` : nothing,
    call ? renderCall(t, call, step) : nothing,
    approval ? renderApproval(t, approval) : nothing,
    renderBlock(t("deferrals"), deferrals.join("\n")),
    subagent_run ? html`<a href=${buildRunHref(subagent_run)}>${t("openSubagentRun")}</a>` : nothing,
    html`<small class="muted">${t("startedAt", { time: new Date(step.started_at).toLocaleString() })}</small>`,
  ];
}

function renderCall(t: Translate, call: Call, { rule, facts, passed_guards: passedGuards }: Step): unknown {
  const allowedLabel = `allowed.${rule ?? ""}`;
  let decision = call.sent && isLabel(allowedLabel) ? t(allowedLabel) : undefined;
  if (call.status === "denied") decision = t("deniedBy", { rule: rule ?? "" });
  return [
    decision ? html`<p><strong>${decision}</strong></p>` : nothing,
    passedGuards ? html`<p class="muted">${t("passedGuards", { names: passedGuards.join(", ") })}</p>` : nothing,
    renderArguments(t, call.args),
    renderFacts(t, facts),
    renderBlock(t(call.status === "ok" ? "result" : "toldToModel"), call.result ?? call.message),
    renderBlock(t("errorDetail"), call.detail),
  ];
}

function renderApproval(
  t: Translate,
  { args, reason, warning, facts, decision, by, by_name, note, voided }: NonNullable<Step["approval"]>,
): unknown {
  const decidedBy = decision && t("decisionBy", { decision: t(`decision.${decision}`), user: by_name ?? by ?? "" });
  return [
    decidedBy ? html`<p><strong>${decidedBy}</strong> <span dir="auto">${note}</span></p>` : nothing,
    [reason, warning, voided].filter(Boolean).map((text) => html`<p class="muted">${text}</p>`),
    renderArguments(t, args),
    renderFacts(t, facts),
  ];
}

function renderFacts(t: Translate, facts: Fact[] = []): unknown {
  return facts.map(({ lookup, tool, args, result, error }) => {
    const label = t("lookedUp", { lookup, tool, args: formatJson(args).replace(/\n\s*/g, " ") });
    return renderBlock(label, error ?? formatJson(result ?? null));
  });
}

/** Renders nothing for empty `text`, and indents JSON. */
function renderBlock(label: string, text: string | undefined): unknown {
  if (!text) return nothing;
  try {
    text = formatJson(parseJson(text));
  } catch {
    // It is not JSON.
  }
  return html`<div>
    <small class="muted">${label}</small>
    <pre tabindex="0" role="group" aria-label=${label}>${text}</pre>
  </div>`;
}
