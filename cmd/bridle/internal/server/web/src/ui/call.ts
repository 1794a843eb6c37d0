import { html, nothing } from "lit";
import type { Call } from "../client/client";
import { formatJson, parseJson } from "../client/json";
import type { Context } from "./component";
import { hasTechnicalMessage, renderDenial } from "./denial";
import { renderIcon, type Icon } from "./icons";
import type { Labels } from "./labels";
import { renderCallDecision } from "./outcome";
import { renderArguments, formatName, renderEscapedText, renderNotice } from "./text";

const statusStyles: Record<Call["status"] | "waiting" | "detached", [Icon, keyof Labels]> = {
  pending: ["spinner", "callRunning"],
  waiting: ["clock", "callWaiting"],
  ok: ["check", "callOk"],
  error: ["alert", "callError"],
  denied: ["blocked", "callDenied"],
  rejected: ["close", "callRejected"],
  withdrawn: ["back", "callWithdrawn"],
  detached: ["shield", "callDetached"],
  expired: ["clock", "callExpired"],
  unknown: ["alert", "callUnknown"],
};

/** Renders `call` as a collapsible row. A denial or an unknown outcome is rendered outside it, whatever the model replies. */
export function renderCall(context: Context, call: Call, waiting: boolean, progress?: string): unknown {
  const { t } = context;
  if (call.detached) call = { ...call, result: undefined, message: undefined, decision: undefined }; // a later row has its outcome
  const status = call.detached ? "detached" : call.status === "pending" && waiting ? "waiting" : call.status;
  const [iconName, label] = statusStyles[status];
  const resultText = status === "denied" && !hasTechnicalMessage(call) ? undefined : (call.result ?? call.message);
  // An outcome can arrive many turns later, beside those of the same tool's other calls. Until then, the card has the preview.
  const preview = call.detached || call.status === "pending" ? undefined : call.preview;
  return html`<details class="disclosure ${status}" part="call">
      <summary>
        ${renderIcon(iconName)}<span class="name">${preview ? renderEscapedText(t, preview) : formatName(t, call.tool)}</span>
        <span class="status">${(status === "pending" && progress) || t(label)}</span>${renderIcon("chevron")}
      </summary>
      <div class="disclosure-body">
        <p class="muted"><code>${call.tool}</code>${call.rule ? ` · ${call.rule}` : nothing}</p>
        ${renderArguments(t, call.args)}
        ${resultText ? html`<pre tabindex="0" role="group" aria-label=${t("result")}>${tryIndentJson(resultText)}</pre>` : nothing}
      </div>
    </details>
    ${renderCallDecision(context, call)} ${status === "denied" ? renderDenial(context, call) : nothing}
    ${status === "unknown" ? renderNotice("warning", t("unknownNote")) : nothing}`;
}

function tryIndentJson(text: string): string {
  try {
    return formatJson(parseJson(text));
  } catch {
    return text;
  }
}
