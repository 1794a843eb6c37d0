import type { Bridle, Call, Conversation, Run } from "../client/client";
import { StorageItem } from "./storage";
import { isHttpError, type Thread } from "./thread";

/** The `detail` of a `bridle-write` event. */
export type Write = Pick<Call, "id" | "tool" | "args" | "result"> & { conversation: string };

interface TrackedConversation {
  id: string;
  userId: string;
  /** It has an unfinished run or a pending call, so a write may still succeed. */
  active: boolean;
  /** The ids of the successful writes that need no event: they have had one, or predate the tracking. */
  reportedIds: string[];
  /** Runs created before this time predate the tracking, although the loaded part of the transcript did not list their writes. */
  since?: string;
}

export interface WriteTrackerOptions {
  client: Bridle;
  storage: StorageItem;
  getUserId(): string | undefined;
  getOpenThread(): Thread;
  onWrite(write: Write): void;
}

const minPollInterval = 1000;
const maxPollInterval = 5000;
const maxInactiveCount = 20;
/** Milliseconds for which a conversation stays active although it has no run, since its message may be in flight. */
const sendTimeout = 10_000;

export function getWriteStorage(server: string, fixedParams: object): StorageItem {
  return new StorageItem("sessionStorage", `bridle writes ${JSON.stringify([server, fixedParams])}`);
}

/** Returns whether an earlier page of this tab left a conversation that may still write. */
export function hasActiveConversation(storage: StorageItem): boolean {
  return (parseConversations(storage.get()) ?? []).some(({ active }) => active);
}

/**
 * Reports each successful write once for each tab. The open conversation's come from its events. Others are polled, since
 * a stream for each would use up the browser's connections to the server.
 */
export class WriteTracker {
  /** Applies where storage is blocked. */
  private fallback: TrackedConversation[] = [];
  /** By conversation id: its summary when its transcript was last read. */
  private readonly lastSummaries = new Map<string, string>();
  private activatedAt = 0;
  private pollInterval = minPollInterval;
  private pollTimer?: number;
  private closed = false;

  constructor(private readonly options: WriteTrackerOptions) {}

  /** Starts or stops tracking the open conversation, according to its state. */
  observeOpenThread(): void {
    const thread = this.options.getOpenThread();
    const id = thread.summary?.id;
    if (id) {
      const listCalls = () =>
        thread.turns
          .filter(({ finishedRun }) => !wasActive || !finishedRun || this.isTrackedRun(id, finishedRun))
          .flatMap(({ messages, finishedRun }) => mergeCalls(messages, finishedRun?.calls));
      const wasActive = this.findConversation(id)?.active;
      if (isStreaming(thread)) {
        if (!wasActive) this.activateConversation(id, listCalls());
      } else if (wasActive) this.reportCalls(id, listCalls(), false);
      else if (listCalls().some(isPending)) this.activateConversation(id, listCalls());
    }
    this.schedulePoll();
  }

  /** Tracks conversation `id`. The successful writes among `earlierCalls` get no event. */
  activateConversation(id: string, earlierCalls: Call[] = []): void {
    const earlierIds = earlierCalls.filter(isSuccessfulWrite).map((call) => call.id);
    const thread = this.options.getOpenThread();
    this.saveConversation(id, true, earlierIds, thread.id === id ? thread.turns[0]?.finishedRun?.created_at : undefined);
    [this.activatedAt, this.pollInterval] = [Date.now(), minPollInterval];
  }

  /** Records `call` before it reports it, since the listener may reload the page. */
  reportCall(conversationId: string, call: Call): void {
    const tracked = this.findConversation(conversationId);
    if (this.closed || !tracked || !isSuccessfulWrite(call) || tracked.reportedIds.includes(call.id)) return;
    this.saveConversation(conversationId, tracked.active, [call.id]);
    this.options.onWrite({ id: call.id, conversation: conversationId, tool: call.tool, args: call.args, result: call.result });
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.pollTimer);
  }

  private reportCalls(id: string, calls: Call[], staysActive: boolean): void {
    for (const call of calls.filter(isSuccessfulWrite)) this.reportCall(id, call);
    if (!staysActive && !calls.some(isPending)) this.saveConversation(id, false);
  }

  private isTrackedRun(conversationId: string, run: Run): boolean {
    const since = this.findConversation(conversationId)?.since;
    return !since || Date.parse(run.created_at) >= Date.parse(since);
  }

  private listPolledIds(): string[] {
    const thread = this.options.getOpenThread();
    return this.loadConversations()
      .filter(({ active, userId }) => active && userId === this.options.getUserId())
      .map(({ id }) => id)
      .filter((id) => id !== thread.summary?.id || !isStreaming(thread));
  }

  private schedulePoll(): void {
    if (this.closed || this.pollTimer || !this.listPolledIds().length) return;
    this.pollTimer = window.setTimeout(() => {
      this.pollInterval = Math.min(this.pollInterval * 1.2, maxPollInterval);
      void this.pollConversations()
        .catch(() => undefined) // the next poll retries
        .then(() => {
          this.pollTimer = undefined;
          this.schedulePoll();
        });
    }, this.pollInterval);
  }

  /** Reads the transcript only of a conversation whose summary has changed. */
  private async pollConversations(): Promise<void> {
    if (document.hidden || !this.listPolledIds().length) return;
    const { items } = await this.options.client.conversations();
    for (const id of this.listPolledIds()) {
      const summary = JSON.stringify(items.find((item) => item.id === id) ?? null);
      if (this.lastSummaries.get(id) === summary) continue;
      const { messages, runs } = await this.fetchConversation(id);
      const isUnfinished = runs.some(({ status }) => status === "running" || status === "waiting");
      const mayBeSending = Date.now() - this.activatedAt < sendTimeout;
      const trackedRuns = runs.filter((run) => this.isTrackedRun(id, run));
      const trackedIds = new Set(trackedRuns.map((run) => run.id));
      const trackedMessages = messages.filter((message) => trackedIds.has(message.run));
      const runCalls = trackedRuns.flatMap((run) => run.calls);
      this.reportCalls(id, mergeCalls(trackedMessages, runCalls), isUnfinished || mayBeSending);
      if (isUnfinished || !mayBeSending) this.lastSummaries.set(id, summary);
    }
  }

  /** A deleted conversation has no messages and no runs. */
  private fetchConversation(id: string): Promise<Pick<Conversation, "messages" | "runs">> {
    return this.options.client.conversation(id).catch((error: unknown) => {
      if (!isHttpError(error, 404)) throw error;
      return { messages: [], runs: [] };
    });
  }

  private loadConversations(): TrackedConversation[] {
    return parseConversations(this.options.storage.get()) ?? this.fallback;
  }

  private findConversation(id: string): TrackedConversation | undefined {
    return this.loadConversations().find((tracked) => tracked.id === id);
  }

  private saveConversation(id: string, active: boolean, newIds: string[] = [], since = this.findConversation(id)?.since): void {
    const userId = this.options.getUserId();
    if (this.closed || !userId) return;
    const reportedIds = [...new Set([...(this.findConversation(id)?.reportedIds ?? []), ...newIds])];
    const all = [{ id, userId, active, reportedIds, since }, ...this.loadConversations().filter((tracked) => tracked.id !== id)];
    this.fallback = all.filter((tracked, index) => tracked.active || index < maxInactiveCount);
    this.options.storage.set(JSON.stringify(this.fallback));
  }
}

function parseConversations(text: string | undefined): TrackedConversation[] | undefined {
  return text ? (JSON.parse(text) as TrackedConversation[]) : undefined;
}

/** Returns one entry for each call. Those of messages have results, and those of runs include the sub-agents' calls. */
function mergeCalls(messages: readonly { calls?: Call[] }[], runCalls: Call[] = []): Call[] {
  const calls = new Map(runCalls.map((call) => [call.id, call]));
  for (const call of messages.flatMap((message) => message.calls ?? [])) {
    if (!isPending(call) || !calls.has(call.id)) calls.set(call.id, call);
  }
  return [...calls.values()];
}

function isStreaming(thread: Thread): boolean {
  return Boolean(thread.activeTurn ?? thread.pendingDraft);
}

function isPending({ status }: Call): boolean {
  return status === "pending";
}

function isSuccessfulWrite({ write, status }: Call): boolean {
  return Boolean(write) && status === "ok";
}
