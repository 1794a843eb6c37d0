import {
  Bridle,
  type Account,
  type Agent,
  type Approval,
  type ConversationSummary,
  type Me,
  type Page,
  type ConversationParams,
  type RunEvent,
  type Token,
} from "../client/client";
import { Drafts } from "./drafts";
import { LabelledError } from "./errors";
import { GuestChats } from "./guest-chats";
import { Identity } from "./identity";
import { StorageItem } from "./storage";
import { TabSync } from "./tab-sync";
import { isHttpError, Thread, type Draft, type Outbox, type ThreadListener } from "./thread";
import { loadWorkspace, saveWorkspace } from "./workspace";
import { getWriteStorage, WriteTracker, type Write } from "./writes";

export interface SessionOptions {
  server: string;
  token: Token;
  /** The parameters that the host page has fixed, which the user cannot change. */
  fixedParams: ConversationParams;
  /** True in the server's chat page, where users sign in, and false in an embedded widget. */
  isStandalone: boolean;
  getPageContext(): object | undefined;
  showsUsage(): boolean;
  onChange(): void;
  /** `identity.suspended` has changed, which must be rendered without waiting for an animation frame. */
  onSuspensionChange(): void;
  onEvent(event: RunEvent): void;
  onWrite(write: Write): void;
  /** Requests a new Session, since the user may have changed. */
  restart(): void;
}

/** The events after which `history` or `inbox` is stale. */
const refreshEventTypes = new Set<RunEvent["type"]>(["run.started", "run.waiting", "approval.decided", "run.finished"]);

/** The UI state of one user. Another user gets a new Session, so no data of the previous user can be rendered. */
export class Session {
  readonly client: Bridle;
  readonly identity: Identity;
  ready = false;
  agents: Agent[] = [];
  params: ConversationParams;
  thread: Thread;
  history: ConversationSummary[] = [];
  historyCursor?: string;
  inbox: Approval[] = [];
  /** Whether `inbox` has been fetched for this workspace, whether there are more pages, and why the latest fetch failed. */
  inboxStatus: { isLoaded?: boolean; hasMore?: boolean; error?: unknown } = {};
  accounts: Account[] = [];
  drafts: Drafts;
  error: unknown;

  private readonly outbox: Outbox = {};
  private readonly writes: WriteTracker;
  private readonly guestChats: GuestChats;
  private readonly tabSync: TabSync;
  private paramsUpdate?: Promise<boolean>;
  private inboxPageCount = 1;
  private refreshSequence = 0;
  private refreshTimer?: number;

  constructor(readonly options: SessionOptions) {
    this.client = new Bridle({ server: options.server, fetch: (url, init) => this.identity.fetch(url, init) });
    this.identity = new Identity(this.client.server, options.token, {
      onSuspensionChange: () => options.onSuspensionChange(),
      onInvalidate: () => options.restart(),
      onUserUpdate: () => void this.applyUserUpdate(),
    });
    this.writes = new WriteTracker({
      client: this.client,
      storage: getWriteStorage(options.server, options.fixedParams),
      getUserId: () => this.me.user?.id,
      getOpenThread: () => this.thread,
      onWrite: (write) => options.onWrite(write),
    });
    this.params = options.fixedParams;
    this.drafts = new Drafts(this.client.server, undefined);
    this.guestChats = new GuestChats(this.client);
    this.tabSync = new TabSync(this.client.server, () => this.scheduleRefresh(50));
    this.thread = this.createThread();
  }

  get me(): Me {
    return this.identity.me;
  }

  get signedIn(): boolean {
    return Boolean(this.me.user && !this.me.user.anonymous);
  }

  /** The agent of the open conversation, or the one selected for the next. */
  get agent(): Agent | undefined {
    const name = this.thread.summary?.agent ?? this.params.agent;
    return this.agents.find((agent) => agent.name === name);
  }

  /** Returns the name by which the user knows `source` of the agent `agentName`. */
  getSourceTitle(source: string, agentName = this.agent?.name): string {
    const titles = this.agents.find(({ name }) => name === agentName)?.source_titles ?? {};
    return (Object.hasOwn(titles, source) && titles[source]) || source;
  }

  /** Resolves the user's identity. It opens the linked conversation, or the one that this tab last had open, also as a guest. */
  async start(getLinkedId?: () => string | undefined): Promise<void> {
    await this.runAction(async () => {
      const { tabGuest, guest } = this.identity.credentials;
      const guestToken = tabGuest.get() ?? guest.get(); // resolveUser may discard it
      await this.identity.resolveUser();
      await this.resolveParams({ workspace: loadWorkspace(this.client.server, this.me.user), ...this.options.fixedParams });
      let transferredId: string | undefined;
      if (this.signedIn) {
        this.drafts = new Drafts(this.client.server, this.me.user?.id);
        transferredId = await this.guestChats.transferAll(guestToken, this.params, this.drafts);
      }
      this.ready = true;
      await Promise.all([
        this.openConversation(
          this.me.user ? (getLinkedId?.() ?? transferredId ?? this.getOpenConversationItem().get()) : undefined,
        ),
        this.refreshLists(),
      ]);
    });
    if (this.me.user?.anonymous) await this.loadAccounts().catch(() => undefined);
  }

  /** Replaces the host's token. The session continues if it is the same user's, and restarts otherwise. */
  async replaceToken(token: Token): Promise<void> {
    if (!(await this.identity.setHostToken(token)) || !this.error) return;
    if (this.ready) await this.openConversation(this.getOpenConversationItem().get());
    else this.options.restart();
  }

  async signIn(key: string): Promise<void> {
    if (await this.runAction(() => this.identity.signIn(key))) this.options.restart();
    else if (isHttpError(this.error, 401)) this.error = new LabelledError("keyRejected");
  }

  async signOut(): Promise<void> {
    if (!(await this.runAction(() => this.identity.signOut()))) return;
    this.getOpenConversationItem().set(undefined);
    this.drafts.clear();
    this.guestChats.clear();
    this.options.restart();
  }

  updateParams(change: ConversationParams): Promise<boolean> {
    this.paramsUpdate = this.runAction(async () => {
      const previousWorkspace = this.params.workspace;
      await this.resolveParams({ ...this.params, ...change });
      const { workspace } = this.params;
      if (!this.me.user || !workspace || workspace === previousWorkspace) return;
      saveWorkspace(this.client.server, this.me.user, workspace);
      [this.inbox, this.inboxStatus, this.history, this.historyCursor] = [[], {}, [], undefined];
      await this.refreshLists();
    });
    return this.paramsUpdate;
  }

  /** Opens conversation `id` at run `runId` or at its end. It opens a new one if `id` is undefined or has been deleted. */
  async openConversation(id?: string, runId?: string): Promise<void> {
    this.thread.close();
    const thread = (this.thread = this.createThread(this.me.user ? id : undefined));
    this.rememberOpenConversation(id);
    await this.runAction(async () => {
      if (!thread.id) return;
      try {
        await thread.loadTranscript(thread.id);
        if (runId) await thread.revealRun(runId);
      } catch (error) {
        if (thread === this.thread) throw isHttpError(error, 404) ? this.closeMissingConversation() : error;
      }
    });
  }

  /** Retries after a failure. If the credentials have expired, it restarts the session. */
  async retry(): Promise<void> {
    if (this.ready && !isHttpError(this.error, 401)) await this.openConversation(this.getOpenConversationItem().get());
    else this.options.restart();
  }

  /** Waits for a pending `updateParams`, so that a new chat has the workspace, agent and persona that the user selected. */
  sendMessage(draft: Draft): Promise<boolean> {
    const { thread } = this;
    return this.runSharedAction(async () => {
      await this.paramsUpdate;
      await thread.sendMessage(draft, this.params);
    });
  }

  replaceRun(runId: string, text?: string): Promise<boolean> {
    return this.runSharedAction(() => this.thread.replaceRun(runId, text));
  }

  /** Opens a new chat in `persona`, with the message that led to call `callId` as its draft. */
  async restartWithPersona(persona: string, callId: string): Promise<void> {
    const { turns, summary } = this.thread;
    const message = turns.find((turn) => turn.messages.some(({ calls }) => calls?.some(({ id }) => id === callId)))?.messages[0];
    if (!(await this.updateParams({ agent: summary?.agent, workspace: summary?.workspace, persona }))) return;
    const draft = this.drafts.get();
    this.drafts.set(undefined, { ...draft, text: [draft.text, message?.typed_text ?? message?.text].filter(Boolean).join("\n") });
    await this.openConversation();
  }

  renameConversation(id: string, title: string): Promise<boolean> {
    return this.runSharedAction(async () => {
      const renamed = await this.client.renameConversation(id, title);
      this.history = this.history.map((summary) => (summary.id === id ? renamed : summary));
      if (this.thread.id === id) await this.thread.synchronize(renamed);
    });
  }

  listConversations(filter: { q?: string; cursor?: string } = {}): Promise<Page<ConversationSummary>> {
    return this.client.conversations({ agent: this.options.fixedParams.agent, workspace: this.params.workspace, ...filter });
  }

  cancelRun(): Promise<boolean> {
    return this.runAction(() => this.thread.cancelRun());
  }

  deleteConversation(id: string): Promise<boolean> {
    return this.runSharedAction(async () => {
      await this.client.deleteConversation(id);
      this.drafts.set(id, undefined);
      this.history = this.history.filter((summary) => summary.id !== id);
      if (this.thread.summary?.id === id) await this.openConversation();
      await this.refreshLists();
    });
  }

  disconnectAccount({ agent, source, workspace }: Account): Promise<boolean> {
    return this.runAction(async () => {
      await this.client.disconnect(agent, source, workspace);
      await this.loadAccounts();
    });
  }

  async loadAccounts(): Promise<void> {
    if (!this.me.user) return;
    this.accounts = (await this.client.accounts()).items.filter((account) => account.connected);
    if (this.accounts.length) this.identity.restrictGuestToTab();
  }

  /** Completes an OAuth sign-in. A guest's token moves first, since the account is connected even if the response is lost. */
  redeemSignInCode(code: string): Promise<Account> {
    this.identity.restrictGuestToTab();
    return this.client.claim(code).catch((error: unknown) => {
      throw isHttpError(error, 404) ? new LabelledError("codeRejected") : error;
    });
  }

  loadMoreApprovals(): Promise<void> {
    this.inboxPageCount++;
    return this.refreshLists();
  }

  loadMoreHistory(): Promise<boolean> {
    return this.runAction(async () => {
      const page = await this.listConversations({ cursor: this.historyCursor });
      this.history = mergeHistory(this.history, page.items);
      this.historyCursor = page.next ?? undefined;
    });
  }

  /** Fetches the latest conversations and the inbox. On failure, the previous values stay until the next refresh. */
  async refreshLists(): Promise<void> {
    if (!this.me.user) return this.identity.detectChange();
    const sequence = ++this.refreshSequence;
    const [history, inbox] = await Promise.allSettled([this.listConversations(), this.fetchInbox()]);
    if (sequence !== this.refreshSequence) return;
    if (inbox.status === "rejected") this.inboxStatus = { ...this.inboxStatus, error: inbox.reason };
    else [this.inbox, this.inboxStatus] = [inbox.value.items, { isLoaded: true, hasMore: Boolean(inbox.value.next) }];
    if (history.status === "fulfilled") {
      const { items, next } = history.value;
      this.history = next ? mergeHistory(items, this.history) : items;
      if (this.history.length === items.length) this.historyCursor = next ?? undefined;
      void this.synchronizeThread();
    }
    this.options.onChange();
  }

  scheduleRefresh(milliseconds: number): void {
    clearTimeout(this.refreshTimer);
    this.refreshTimer = window.setTimeout(() => void this.refreshLists(), milliseconds);
  }

  clearError(): void {
    this.error = undefined;
    this.options.onChange();
  }

  /** Runs `action`, stores any failure in `error`, and returns whether it succeeded. */
  async runAction(action: () => Promise<unknown>): Promise<boolean> {
    this.clearError();
    try {
      await action();
      return true;
    } catch (error) {
      this.error = error;
      return false;
    } finally {
      this.writes.observeOpenThread();
      this.options.onChange();
    }
  }

  close(): void {
    this.thread.close();
    this.tabSync.close();
    this.writes.close();
    clearTimeout(this.refreshTimer);
  }

  /** Applies the roles and workspaces of a renewed token. The selected workspace stays if the user still has it. */
  private async applyUserUpdate(): Promise<void> {
    const workspaces = this.me.user?.workspaces;
    const workspace = this.options.fixedParams.workspace ?? workspaces?.find((name) => name === this.params.workspace);
    await this.updateParams({ workspace: workspace ?? workspaces?.[0] });
    await this.refreshLists();
  }

  /** `runAction` for a change that the browser's other tabs must show. */
  private runSharedAction(action: () => Promise<unknown>): Promise<boolean> {
    return this.runAction(action).finally(() => this.tabSync.notifyOtherTabs());
  }

  /** Applies `history` to the open conversation. One that a complete history lacks is requested, since it may have been deleted. */
  private async synchronizeThread(): Promise<void> {
    const { thread } = this;
    const latest = this.history.find(({ id }) => id === thread.id);
    if (!latest && this.historyCursor) return;
    await thread.synchronize(latest).catch((error: unknown) => {
      if (isHttpError(error, 404) && thread === this.thread) this.error = this.closeMissingConversation();
    });
    this.options.onChange();
  }

  /** Turns the open thread into a new chat, and returns the error to show. */
  private closeMissingConversation(): Error {
    this.thread.close();
    this.thread = this.createThread();
    this.getOpenConversationItem().set(undefined);
    return new LabelledError("chatGone");
  }

  private rememberOpenConversation(id: string | undefined): void {
    if (this.me.user) this.getOpenConversationItem().set(id);
    if (this.me.user?.anonymous && id) this.guestChats.add(id);
  }

  /** Selects `agent` and `persona` if `workspace` has them, and its defaults otherwise. */
  private async resolveParams({ agent, persona, workspace }: ConversationParams): Promise<void> {
    const { fixedParams } = this.options;
    const response = await this.client.agents(workspace).catch((error: unknown) => {
      if (this.me.user || !isHttpError(error, 401)) throw error;
    });
    this.agents = (response?.items ?? []).filter(({ name }) => !fixedParams.agent || name === fixedParams.agent);
    const selectedAgent = this.agents.find(({ name }) => name === agent) ?? this.agents[0];
    persona = fixedParams.persona ?? selectedAgent?.personas.find((name) => name === persona) ?? selectedAgent?.personas[0];
    this.params = { agent: selectedAgent?.name, persona, workspace };
  }

  private async fetchInbox(pageCount = this.inboxPageCount, cursor?: string): Promise<Page<Approval>> {
    if (!this.signedIn) return { items: [], next: null };
    const page = await this.client.approvals(cursor, { workspace: this.params.workspace });
    if (!page.next || pageCount === 1) return page;
    const rest = await this.fetchInbox(pageCount - 1, page.next);
    return { ...rest, items: [...page.items, ...rest.items] };
  }

  private getOpenConversationItem(): StorageItem {
    const { agent, persona, workspace } = this.options.fixedParams;
    return new StorageItem(
      "sessionStorage",
      `bridle open ${JSON.stringify([this.client.server, this.me.user?.id, agent, persona, workspace])}`,
    );
  }

  private createThread(id?: string): Thread {
    const listener: ThreadListener = {
      getPageContext: () => this.options.getPageContext(),
      onChange: () => {
        this.writes.observeOpenThread();
        this.options.onChange();
      },
      onCreate: (summary) => {
        if (summary.token) this.identity.setGuest(summary.user, summary.token);
        this.writes.activateConversation(summary.id);
        if (thread !== this.thread) return;
        this.rememberOpenConversation(summary.id);
        this.drafts.moveDraft(this.drafts, undefined, summary.id);
      },
      onEvent: (event) => {
        if (refreshEventTypes.has(event.type)) this.scheduleRefresh(50);
        if (event.type === "call.finished" && thread.summary) this.writes.reportCall(thread.summary.id, event.data);
        if (event.type === "stream.opened" || event.type === "run.finished") this.writes.observeOpenThread();
        this.options.onEvent(event);
        this.options.onChange();
      },
      redeemSignInCode: (code) => this.redeemSignInCode(code),
      onError: (error) => {
        this.error = error;
        this.options.onChange();
      },
    };
    const thread = new Thread(this.client, this.outbox, listener, id);
    return thread;
  }
}

function mergeHistory(first: ConversationSummary[], rest: ConversationSummary[]): ConversationSummary[] {
  const seen = new Set(first.map((summary) => summary.id));
  return [...first, ...rest.filter((summary) => !seen.has(summary.id))];
}
