import { html, nothing } from "lit";
import type { Approval, Call } from "../client/client";
import type { Context } from "./component";
import { renderIcon, type Icon } from "./icons";
import type { Labels, Translate } from "./labels";
import { renderEscapedText } from "./text";

export type Outcome = NonNullable<Approval["outcome"]>;

const decisionStyles: Record<Outcome["status"], [Icon, keyof Labels]> = {
  approved: ["check", "approvedBy"],
  rejected: ["close", "rejectedBy"],
  withdrawn: ["back", "withdrawnByRequester"],
  expired: ["clock", "expiredUndecided"],
  cancelled: ["blocked", "settled"],
};

/** What became of an approved call. Any other status means that it was not sent. */
const writeStyles: Partial<Record<Outcome["call_status"], [Icon, keyof Labels, string]>> = {
  pending: ["clock", "writePending", ""],
  ok: ["check", "writeSucceeded", ""],
  error: ["alert", "writeFailed", "danger"],
  unknown: ["alert", "writeUnknown", "warning"],
};

function renderDecisionLine(t: Translate, status: Outcome["status"], name = "", reason?: string): unknown {
  const [icon, label] = decisionStyles[status];
  return html`<p class="decision" part="decision">
    ${renderIcon(icon)}
    <span>
      <strong>${renderEscapedText(t, t(label, { name }))}</strong>
      ${reason ? html`<q dir="auto">${renderEscapedText(t, reason)}</q>` : nothing}
    </span>
  </p>`;
}

/** Renders who closed an approval and, if they approved it, whether the call then took effect. */
export function renderOutcome(t: Translate, { status, by, by_name, reason, call_status }: Outcome): unknown {
  const [icon, label, severity] = writeStyles[call_status] ?? ["blocked", "writeNotSent", "danger"];
  return html`<div class="decisions">
    ${renderDecisionLine(t, status, by_name ?? by, reason)}
    ${status === "approved" ? html`<p class="decision ${severity}">${renderIcon(icon)}<span>${t(label)}</span></p>` : nothing}
  </div>`;
}

/** Renders, for the requester, another person's decision on `call`. */
export function renderCallDecision({ t, session }: Context, { decision }: Call): unknown {
  if (!decision || decision.by === session.me.user?.id) return nothing;
  const status = decision.decision === "approve" ? "approved" : "rejected";
  return renderDecisionLine(t, status, decision.by_name ?? decision.by, decision.reason);
}
