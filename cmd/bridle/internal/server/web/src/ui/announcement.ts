import type { Turn } from "../state/turn";
import type { Translate } from "./labels";
import { formatName } from "./text";
import { formatStopReason } from "./turn";

/** Returns the screen reader text for `turn`. It changes when the turn needs input or ends, never on a text delta. */
export function formatAnnouncement(t: Translate, turn: Turn | undefined): string {
  if (!turn) return "";
  if (turn.finishedRun) {
    const unknownCalls = turn.finishedRun.calls.filter((call) => call.status === "unknown");
    const warnings = unknownCalls.map((call) => `${formatName(t, call.tool)}: ${t("unknownNote")}`);
    return [...warnings, formatStopReason(t, turn.finishedRun) || toPlainExcerpt(turn.finishedRun.output)].join(" ");
  }
  if (turn.tokenExpired) return t("tokenExpired");
  if (turn.offline) return t("reconnecting");
  if (turn.queuePosition) return t("queued", { position: turn.queuePosition });
  const pendingRequests = [
    ...turn.connections.map(() => t("connect")),
    ...turn.questions.map((question) => `${t("question")}: ${question.message}`),
    ...turn.approvals.map((approval) => `${t("approval")}: ${approval.preview ?? formatName(t, approval.tool)}`),
  ];
  return pendingRequests.join(". ") || t("working");
}

/** Returns the first 1,000 characters of `markdown`, without Markdown syntax. The transcript has the full text. */
function toPlainExcerpt(markdown: string): string {
  const text = markdown.slice(0, 1000).replace(/\]\([^)]*\)|[-:|]{3,}|[*#`|>[\]]/g, " ");
  return text.replace(/\s+/g, " ").trim() + (markdown.length > 1000 ? "…" : "");
}
