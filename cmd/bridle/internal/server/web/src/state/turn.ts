import type { Approval, Call, Connection, Entry, Question, Run, RunEvent } from "../client/client";
import type { DraftFile } from "./files";

export interface Message extends Entry {
  /** The message is still streaming. */
  streaming?: boolean;
  /** Replaces `attachments` in a message that this page sent. */
  files?: DraftFile[];
}

export interface PendingApproval extends Approval {
  /** It was approved before, and has been reopened. */
  reopened?: boolean;
  /** The conversation has continued without it. */
  detached?: boolean;
}

/** The immutable UI state of one run. A change creates a new object, so an unchanged turn is never re-rendered. */
export interface Turn {
  readonly id: string;
  readonly messages: readonly Message[];
  readonly approvals: readonly PendingApproval[];
  readonly questions: readonly Question[];
  readonly connections: readonly Connection[];
  readonly approvedIds: readonly string[];
  readonly unavailableSources: readonly string[];
  /** The latest progress text of each long-running call, by call id. */
  readonly progress: Readonly<Record<string, string>>;
  /** It has calls whose approval.requested events are in an earlier run. */
  readonly hasResumedCalls?: boolean;
  readonly retrying?: boolean;
  /** The run's position in the model's queue, while it waits there. */
  readonly queuePosition?: number;
  readonly offline?: boolean;
  /** The run waits for a current bearer token, and the page could not supply one. */
  readonly tokenExpired?: boolean;
  readonly finishedRun?: Run;
}

export function createTurn(id: string, messages: Message[], finishedRun?: Run): Turn {
  return {
    id,
    messages,
    finishedRun,
    approvals: finishedRun?.approvals.map(markDetached) ?? [],
    questions: [],
    connections: [],
    approvedIds: [],
    unavailableSources: [],
    progress: {},
  };
}

/** Returns whether the run is blocked until a user acts. */
export function isAwaitingUser(turn: Turn): boolean {
  return (
    Boolean(turn.tokenExpired) || turn.approvals.some((a) => !a.detached) || turn.questions.length + turn.connections.length > 0
  );
}

/** Returns whether the run waits only for other people, so that a message starts another run. */
export function awaitsOnlyApprovers(turn: Turn): boolean {
  const hasOwnRequest = hasOwnApproval(turn) || turn.questions.length + turn.connections.length > 0;
  return !hasOwnRequest && turn.approvals.some((a) => !a.detached);
}

/** Returns whether a message would reject an approval. */
export function hasOwnApproval(turn: Turn | undefined): boolean {
  return Boolean(turn?.approvals.some((a) => !a.delegated));
}

function markDetached(approval: PendingApproval): PendingApproval {
  return { ...approval, detached: true };
}

/** Returns `turn` with an event applied. A turn is created with its first message, so run.started is ignored. */
export function applyEvent(turn: Turn, { type, data }: RunEvent): Turn {
  if (turn.tokenExpired && !type.startsWith("stream.")) turn = { ...turn, tokenExpired: false };
  switch (type) {
    case "stream.opened":
      return { ...removeStreamingReply(turn), offline: false, queuePosition: undefined };
    case "stream.lost":
      return { ...turn, offline: true };
    case "run.queued":
      return { ...turn, queuePosition: data.position };
    case "run.dequeued":
      return { ...turn, queuePosition: undefined };
    case "message.added":
      return { ...turn, messages: [...turn.messages, data] };
    case "text.delta":
      return updateReply(removeIncompleteReply(turn), (reply) => ({ ...reply, text: reply.text + data.text }));
    case "reasoning.delta":
      return updateReply(turn, (reply) => ({ ...reply, reasoning: (reply.reasoning ?? "") + data.text }));
    case "model.replied":
      return updateReply(removeIncompleteReply(turn), () => data);
    case "model.failed": {
      const { text } = data;
      if (!text) return removeStreamingReply(turn);
      return updateReply(removeIncompleteReply(turn), (reply) => ({ ...reply, text, streaming: false, incomplete: true }));
    }
    case "model.retrying":
      return { ...removeStreamingReply(turn), retrying: true };
    case "call.started":
      return replaceCall(turn, data);
    case "call.detached":
      return { ...replaceCall(turn, data), approvals: turn.approvals.map(markDetached) };
    case "call.resumed":
      return {
        ...turn,
        messages: [...turn.messages, { run: turn.id, role: "assistant", text: "", calls: [data] }],
        approvals: turn.approvals.filter((a) => a.call !== data.id),
        hasResumedCalls: true,
      };
    case "call.progress":
      return setProgress(turn, data.id, data.message ?? (data.total ? `${Math.round((100 * data.done) / data.total)}%` : ""));
    case "call.deferred":
      return setProgress(turn, data.id, data.reason);
    case "call.denied":
    case "call.finished":
      return {
        ...replaceCall(turn, data),
        approvals: turn.approvals.filter((a) => a.call !== data.id),
        questions: turn.questions.filter((q) => q.call !== data.id),
        connections: hasPendingCall(turn, data.id) ? turn.connections : [],
      };
    case "approval.requested":
      return {
        ...turn,
        approvals: [...removeById(turn.approvals, data.id), { ...data, reopened: turn.approvedIds.includes(data.id) }],
      };
    case "approval.decided":
      return {
        ...turn,
        approvals: removeById(turn.approvals, data.id),
        approvedIds:
          data.decision === "approve" ? [...turn.approvedIds, data.id] : turn.approvedIds.filter((id) => id !== data.id),
      };
    case "question.asked":
      return { ...turn, questions: [...removeById(turn.questions, data.id), data] };
    case "question.answered":
      return { ...turn, questions: removeById(turn.questions, data.id) };
    case "connection.required":
      return { ...turn, connections: [...turn.connections.filter((c) => c.source !== data.source), data] };
    case "connection.made":
    case "connection.declined":
      return { ...turn, connections: turn.connections.filter((c) => c.source !== data.source) };
    case "source.unavailable":
      return { ...turn, unavailableSources: [...new Set([...turn.unavailableSources, data.source])] };
    case "run.finished":
      return {
        ...createTurn(
          turn.id,
          turn.messages.map((m) => (m.streaming ? { ...m, streaming: false, incomplete: true } : m)),
          data,
        ),
        unavailableSources: turn.unavailableSources,
      };
    default:
      return turn;
  }
}

function removeById<T extends { id: string }>(items: readonly T[], id: string): T[] {
  return items.filter((item) => item.id !== id);
}

function removeStreamingReply(turn: Turn): Turn {
  return { ...turn, messages: turn.messages.filter((m) => !m.streaming) };
}

function removeIncompleteReply(turn: Turn): Turn {
  return { ...turn, messages: turn.messages.filter((m) => !m.incomplete) };
}

/** Applies `update` to the streaming reply at its current index, which may precede a later user message. */
function updateReply(turn: Turn, update: (reply: Message) => Message): Turn {
  const messages = turn.messages.some((m) => m.streaming)
    ? turn.messages.map((m) => (m.streaming ? update(m) : m))
    : [...turn.messages, update({ run: turn.id, role: "assistant", text: "", streaming: true })];
  return { ...turn, messages, retrying: false, queuePosition: undefined, connections: [] };
}

function replaceCall(turn: Turn, call: Call): Turn {
  const replaceInMessage = (m: Message) => ({ ...m, calls: m.calls?.map((c) => (c.id === call.id && !c.detached ? call : c)) });
  return { ...turn, messages: turn.messages.map((m) => (m.calls?.some((c) => c.id === call.id) ? replaceInMessage(m) : m)) };
}

function hasPendingCall(turn: Turn, excludedCallId: string): boolean {
  return turn.messages.some((m) => m.calls?.some((c) => c.status === "pending" && c.id !== excludedCallId));
}

function setProgress(turn: Turn, call: string, text: string): Turn {
  return { ...turn, progress: { ...turn.progress, [call]: text } };
}
