import {
  BridleError,
  type Bridle,
  type CreatedConversation,
  type ConversationSummary,
  type Conversation,
  type Feedback,
  type Input,
  type ConversationParams,
  type Run,
  type RunEvent,
} from "../client/client";
import { DetachedApprovalPoller } from "./detached";
import type { DraftFile } from "./files";
import { applyEvent, awaitsOnlyApprovers, createTurn, type Turn } from "./turn";

export interface Draft {
  text: string;
  files: DraftFile[];
}

/** The latest message whose response did not arrive. Sent again, it goes to the same route with the same Idempotency-Key. */
export interface Outbox {
  unconfirmed?: { conversationId: string; content: string; key: string; steeredRunId?: string };
}

/** The callbacks through which a Thread notifies its Session. */
export interface ThreadListener {
  getPageContext(): object | undefined;
  onChange(): void;
  onCreate(summary: CreatedConversation): void;
  onEvent(event: RunEvent): void;
  redeemSignInCode(code: string): Promise<unknown>;
  onError(error: unknown): void;
}

export function isHttpError(error: unknown, status: number, code?: string): boolean {
  return error instanceof BridleError && error.status === status && (!code || error.code === code);
}

const runsPerPage = 30;

const signInCodePattern = /^\w{4}-\w{4}-\w{4}$/;

/** One conversation: its turns, and the subscription to its active run. Its first message creates it on the server. */
export class Thread {
  summary?: ConversationSummary;
  turns: readonly Turn[] = [];
  loading = false;
  /** The cursor of the runs before `turns`, if there are any. */
  earlierCursor?: string;
  /** The run to scroll to once it is rendered. */
  targetRunId?: string;
  /** The first message of a run, until the server accepts it. */
  pendingDraft?: Draft;

  readonly detachedApprovals: DetachedApprovalPoller;

  private closed = false;
  private loadSequence = 0;
  private earlierRequest?: Promise<void>;
  private subscription?: AbortController;
  private sendQueue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: Bridle,
    private readonly outbox: Outbox,
    private readonly listener: ThreadListener,
    private readonly requestedId?: string,
  ) {
    this.detachedApprovals = new DetachedApprovalPoller(
      client,
      () => this.turns,
      async () => {
        if (this.id && !this.closed) await this.loadTranscript(this.id);
      },
    );
  }

  /** The conversation's id, which is known while it loads. A new chat has none. */
  get id(): string | undefined {
    return this.summary?.id ?? this.requestedId;
  }

  /** The turn whose run has not ended. */
  get activeTurn(): Turn | undefined {
    const last = this.turns.at(-1);
    return last?.finishedRun ? undefined : last;
  }

  /** Fetches the end of the transcript. An unfinished run is rebuilt from its events, which include its pending requests. */
  async loadTranscript(id: string): Promise<void> {
    const sequence = ++this.loadSequence;
    this.loading = !this.summary;
    const response = this.client.conversation(id, { limit: runsPerPage });
    const { messages, runs, next, ...summary } = await response.finally(() => (this.loading = false));
    if (sequence !== this.loadSequence && this.summary) return;
    const keptCount = this.turns.findIndex((turn) => turn.finishedRun && turn.id === runs[0]?.previous) + 1;
    if (!keptCount) this.earlierCursor = next;
    this.summary = summary;
    this.turns = [...this.turns.slice(0, keptCount), ...this.createTurns({ messages, runs })];
    void this.subscribeToRun();
    this.listener.onChange();
  }

  /** Prepends the preceding page of the transcript. Concurrent calls share a request. */
  loadEarlierTurns(): Promise<void> {
    const { id, earlierCursor: cursor } = this;
    if (!id || !cursor) return Promise.resolve();
    return (this.earlierRequest ??= this.client
      .conversation(id, { limit: runsPerPage, cursor })
      .then((page) => {
        if (cursor === this.earlierCursor)
          [this.turns, this.earlierCursor] = [[...this.createTurns(page), ...this.turns], page.next];
      })
      .finally(() => (this.earlierRequest = undefined)));
  }

  /** Loads earlier pages until run `runId` is among the turns. */
  async revealRun(runId: string): Promise<void> {
    while (this.earlierCursor && !this.closed && !this.turns.some((turn) => turn.id === runId)) await this.loadEarlierTurns();
    this.targetRunId = runId;
  }

  /** Applies `latest`, the conversation's summary in the history, and loads the runs that another client has added. */
  async synchronize(latest: ConversationSummary | undefined): Promise<void> {
    if (!this.summary) return;
    if (latest) this.summary = { ...this.summary, title: latest.title };
    const isCurrent = latest && (!latest.run || this.turns.some((turn) => turn.id === latest.run));
    if (!isCurrent && !this.activeTurn && !this.pendingDraft) await this.loadTranscript(this.summary.id);
  }

  /** Starts a run, steers the active one, or completes its sign-in. Messages are sent in call order. */
  sendMessage(draft: Draft, params: ConversationParams): Promise<void> {
    const sent = this.sendQueue.then(() => this.dispatchMessage(draft, params));
    this.sendQueue = sent.catch(() => undefined);
    return sent;
  }

  /** Edits the message of run `runId`, or retries it if `text` is undefined. A repeated request is rejected, so it needs no key. */
  async replaceRun(runId: string, text?: string): Promise<void> {
    if (!this.id) return;
    try {
      await this.client.replaceRun(this.id, runId, text);
    } catch (error) {
      if (!isHttpError(error, 409, "too_late")) throw error;
    }
    this.targetRunId = undefined;
    await this.loadTranscript(this.id);
  }

  async setFeedback(runId: string, feedback: Feedback | undefined): Promise<void> {
    await this.client.setFeedback(runId, feedback);
    this.turns = this.turns.map((turn) =>
      turn.id === runId && turn.finishedRun ? { ...turn, finishedRun: { ...turn.finishedRun, feedback } } : turn,
    );
    this.listener.onChange();
  }

  async cancelRun(): Promise<void> {
    if (this.activeTurn) await this.client.cancel(this.activeTurn.id);
  }

  /** Unsubscribes from the run's events. It does not cancel the run. */
  close(): void {
    this.closed = true;
    this.detachedApprovals.close();
    this.subscription?.abort();
  }

  private createTurns({ messages, runs }: Pick<Conversation, "messages" | "runs">): Turn[] {
    const messagesByRun = new Map(runs.map((run) => [run.id, [] as typeof messages]));
    for (const message of messages) messagesByRun.get(message.run)?.push(message);
    return runs.map((run) => {
      const runMessages = messagesByRun.get(run.id) ?? [];
      if (run.status !== "running" && run.status !== "waiting") return createTurn(run.id, runMessages, run);
      return createTurn(run.id, runMessages[0]?.role === "user" ? runMessages.slice(0, 1) : []); // a continuation run has no message
    });
  }

  private async dispatchMessage(draft: Draft, params: ConversationParams): Promise<void> {
    if (this.activeTurn?.connections.length && signInCodePattern.test(draft.text)) {
      await this.listener.redeemSignInCode(draft.text);
      return;
    }
    const { unconfirmed } = this.outbox;
    if (unconfirmed?.conversationId !== this.summary?.id || unconfirmed?.content !== JSON.stringify(draft)) {
      this.outbox.unconfirmed = undefined;
    }
    if (await this.steerRun(draft)) return;
    try {
      await this.startRun(draft, params);
    } catch (error) {
      if (!this.summary || !isHttpError(error, 409, "busy")) throw error;
      await this.loadTranscript(this.summary.id); // another tab has started a run
      if (!(await this.steerRun(draft))) await this.startRun(draft, params);
    }
  }

  /** Returns false if there is no active run to steer. */
  private async steerRun(draft: Draft): Promise<boolean> {
    const { activeTurn } = this;
    const steerableRunId = activeTurn && !awaitsOnlyApprovers(activeTurn) ? activeTurn.id : undefined;
    const runId = this.outbox.unconfirmed ? this.outbox.unconfirmed.steeredRunId : steerableRunId;
    if (!runId || !this.summary) return false;
    try {
      await this.sendIdempotently(this.summary.id, draft, runId);
      return true;
    } catch (error) {
      if (!isHttpError(error, 409, "too_late")) throw error;
      await this.loadTranscript(this.summary.id);
      return false;
    }
  }

  private async startRun(draft: Draft, params: ConversationParams): Promise<void> {
    this.pendingDraft = draft;
    this.listener.onChange();
    try {
      if (!this.summary && this.id) await this.loadTranscript(this.id);
      if (!this.summary) this.listener.onCreate((this.summary = await this.client.createConversation(params)));
      const run = await this.sendIdempotently(this.summary.id, draft);
      const earlierTurns = this.turns.filter((turn) => turn.id !== run.id);
      this.turns = [...earlierTurns, createTurn(run.id, [{ run: run.id, role: "user", ...draft }])];
      this.loadSequence++; // a transcript that is loading may lack this run
      void this.subscribeToRun();
      // Another client has added or replaced runs, or this message has ended the previous one.
      if (run.previous !== earlierTurns.at(-1)?.finishedRun?.id)
        this.loadTranscript(run.conversation).catch((error: unknown) => this.listener.onError(error));
    } finally {
      this.pendingDraft = undefined;
      this.listener.onChange();
    }
  }

  /** Steers `steeredRunId`, or starts a run if it is undefined. The message stays in the outbox while its outcome is unknown. */
  private async sendIdempotently(conversationId: string, draft: Draft, steeredRunId?: string): Promise<Run> {
    const key = this.outbox.unconfirmed?.key ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.outbox.unconfirmed = { conversationId, content: JSON.stringify(draft), key, steeredRunId };
    try {
      const input = toInput(draft);
      const options = { context: this.listener.getPageContext() };
      const run = await (steeredRunId
        ? this.client.steer(steeredRunId, input, key, options)
        : this.client.send(conversationId, input, key, options));
      this.outbox.unconfirmed = undefined;
      return run;
    } catch (error) {
      if (isHttpError(error, 409)) this.outbox.unconfirmed = undefined;
      throw error;
    }
  }

  /** Requests the run, which passes it the user's current token. Returns whether the run still waits for one. */
  private async renewRunToken(runId: string): Promise<boolean> {
    try {
      return Boolean((await this.client.run(runId)).token_expired);
    } catch (error) {
      return isHttpError(error, 401); // after any other failure, the next periodic refresh passes the token
    }
  }

  private async subscribeToRun(): Promise<void> {
    this.subscription?.abort();
    this.detachedApprovals.schedulePoll();
    let turn = this.activeTurn;
    if (!turn || this.closed) return;
    const { signal } = (this.subscription = new AbortController());
    try {
      for await (const event of this.client.events(turn.id, signal)) {
        if (signal.aborted) return;
        turn = applyEvent(turn, event);
        this.turns = [...this.turns.slice(0, -1), turn];
        this.listener.onEvent(event);
        if (event.type === "run.finished") this.detachedApprovals.schedulePoll();
        if (event.type === "call.resumed") void this.detachedApprovals.pollRuns();
        if (event.type === "run.waiting" && turn.hasResumedCalls) {
          const { approvals } = await this.client.run(turn.id);
          if (this.activeTurn !== turn) return; // the conversation was reloaded during the request
          const known: Turn["approvals"] = turn.approvals;
          turn = { ...turn, approvals: [...known, ...approvals.filter(({ id }) => !known.some((a) => a.id === id))] };
          this.turns = [...this.turns.slice(0, -1), turn];
          this.listener.onChange();
        }
        if (event.type === "run.waiting" && event.data.token_expired) {
          const tokenExpired = await this.renewRunToken(turn.id);
          if (this.activeTurn !== turn) return; // the conversation was reloaded during the request
          turn = { ...turn, tokenExpired };
          this.turns = [...this.turns.slice(0, -1), turn];
          this.listener.onChange();
        }
      }
    } catch (error) {
      this.listener.onError(error);
    }
  }
}

function toInput({ text, files }: Draft): Input {
  if (!files.length) return text;
  return [
    ...(text ? [{ type: "text" as const, text }] : []),
    ...files.map(({ name, mime, data }) => ({ type: "file" as const, name, mime, data })),
  ];
}
