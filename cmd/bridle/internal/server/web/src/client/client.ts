import type {
  Account,
  Agent,
  Answer,
  Approval,
  Command,
  Conversation,
  CreatedConversation,
  Decision,
  Feedback,
  ConversationSummary,
  Input,
  Me,
  ConversationParams,
  Page,
  Run,
  RunEvent,
} from "./api";
import { formatJson, parseJson } from "./json";
import { waitWithBackoff, readEvents } from "./stream";

export type * from "./api";

/** A bearer token, or a function that is called before every request and returns one. */
export type Token = string | undefined | (() => string | undefined | Promise<string | undefined>);

export interface MessageOptions {
  /** What the page shows, as a JSON object of up to 16 KiB. The model sees it as data. */
  context?: object;
}

/** A replacement for the global `fetch`. */
export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** An error response from the server. A network failure is fetch's own TypeError. */
export class BridleError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly code: string,
    /** Seconds. */
    readonly retryAfter = 0,
  ) {
    super(message);
    this.name = "BridleError";
  }
}

async function parseErrorResponse(response: Response): Promise<BridleError> {
  const problem = (await response.json().catch(() => ({}))) as { detail?: string; title?: string; code?: string };
  const message = problem.detail ?? problem.title ?? `HTTP ${response.status}`;
  return new BridleError(message, response.status, problem.code ?? "http", Number(response.headers.get("Retry-After")) || 0);
}

/** A template tag that URL-encodes each value, so that it stays within its path segment. */
function encodePath(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

function encodeQuery(values: Record<string, string | undefined>): string {
  const entries = Object.entries(values).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return entries.length ? `?${new URLSearchParams(entries).toString()}` : "";
}

/** Bridle's HTTP API. */
export class Bridle {
  /** The server's base URL, ending in a slash. */
  readonly server: string;
  token: Token;
  private readonly transport: Fetch;

  constructor(options: { server: string; token?: Token; fetch?: Fetch }) {
    this.transport = options.fetch ?? ((url, init) => fetch(url, init));
    this.server = options.server.replace(/\/*$/, "/");
    this.token = options.token;
  }

  me(): Promise<Me> {
    return this.request("GET", "v1/me");
  }

  agents(workspace?: string): Promise<Page<Agent>> {
    return this.request("GET", "v1/agents" + encodeQuery({ workspace }));
  }

  commands({ agent = "", persona, workspace }: ConversationParams): Promise<Page<Command>> {
    return this.request("GET", encodePath`v1/agents/${agent}/commands` + encodeQuery({ persona, workspace }));
  }

  /** An anonymous caller's first conversation includes a `token`, which this client then uses. Store it for later sessions. */
  async createConversation(params: ConversationParams = {}): Promise<CreatedConversation> {
    const created = await this.request<CreatedConversation>("POST", "v1/conversations", params);
    if (created.token) this.token = created.token;
    return created;
  }

  /** `q` searches titles and messages. */
  conversations(
    filter: { agent?: string; workspace?: string; q?: string; cursor?: string } = {},
  ): Promise<Page<ConversationSummary>> {
    return this.request("GET", "v1/conversations" + encodeQuery(filter));
  }

  /** Returns the whole transcript or, with `limit`, that many runs from its end. Its `next` is the cursor of earlier ones. */
  conversation(id: string, { limit, cursor }: { limit?: number; cursor?: string } = {}): Promise<Conversation> {
    return this.request("GET", encodePath`v1/conversations/${id}` + encodeQuery({ limit: limit?.toString(), cursor }));
  }

  renameConversation(id: string, title: string): Promise<ConversationSummary> {
    return this.request("PATCH", encodePath`v1/conversations/${id}`, { title });
  }

  /** Moves a conversation of the guest with `guestToken` to the signed-in caller. */
  transferConversation(
    id: string,
    guestToken: string,
    { persona, workspace }: ConversationParams = {},
  ): Promise<ConversationSummary> {
    return this.request("POST", encodePath`v1/conversations/${id}/transfer`, { guest_token: guestToken, persona, workspace });
  }

  deleteConversation(id: string): Promise<void> {
    return this.request("DELETE", encodePath`v1/conversations/${id}`);
  }

  /** Starts a run. A retry with the same `key` returns the same run. */
  send(conversation: string, input: Input, key?: string, options: MessageOptions = {}): Promise<Run> {
    return this.request(
      "POST",
      encodePath`v1/conversations/${conversation}/runs`,
      { input, ...options },
      key ? { "Idempotency-Key": key } : {},
    );
  }

  /** Starts a run in place of `run` and all later ones, with `input` or else with the same message. */
  replaceRun(conversation: string, run: string, input?: Input): Promise<Run> {
    return this.request("POST", encodePath`v1/conversations/${conversation}/runs`, { replaces: run, input });
  }

  /** Replaces the feedback of `run`, or removes it if `feedback` is undefined. */
  async setFeedback(run: string, feedback: Feedback | undefined): Promise<void> {
    await this.request(feedback ? "POST" : "DELETE", encodePath`v1/runs/${run}/feedback`, feedback);
  }

  /** Downloads the attachment with this id. */
  async file(id: string): Promise<Blob> {
    return (await this.sendRequest(encodePath`v1/files/${id}`, {})).blob();
  }

  run(id: string): Promise<Run> {
    return this.request("GET", encodePath`v1/runs/${id}`);
  }

  /** Adds a message to a run in progress, which rejects the approvals that await its own user. A retry with the same `key` adds no second message. */
  steer(run: string, input: Input, key?: string, options: MessageOptions = {}): Promise<Run> {
    return this.request(
      "POST",
      encodePath`v1/runs/${run}/messages`,
      { input, ...options },
      key ? { "Idempotency-Key": key } : {},
    );
  }

  cancel(run: string): Promise<Run> {
    return this.request("POST", encodePath`v1/runs/${run}/cancel`, {});
  }

  /** Ends the run's wait for a sign-in to `source`. */
  declineSignIn(run: string, source: string): Promise<Run> {
    return this.request("DELETE", encodePath`v1/runs/${run}/connections/${source}`);
  }

  /** Lists the pending approvals that the caller may decide, or with the status "closed" their history. */
  approvals(cursor?: string, filter: { status?: "pending" | "closed"; workspace?: string } = {}): Promise<Page<Approval>> {
    return this.request("GET", "v1/approvals" + encodeQuery({ cursor, ...filter }));
  }

  /** Fails with 404 unless approval `id` is in the caller's history. */
  closedApproval(id: string): Promise<Approval> {
    return this.request("GET", encodePath`v1/approvals/${id}` + "?status=closed");
  }

  /** Fails with 404 unless approval `id` is pending and the caller may decide it. */
  approval(id: string): Promise<Approval> {
    return this.request("GET", encodePath`v1/approvals/${id}`);
  }

  async decide(approval: string, decision: Decision): Promise<void> {
    await this.request("POST", encodePath`v1/approvals/${approval}`, decision);
  }

  async answer(question: string, answer: Answer): Promise<void> {
    await this.request("POST", encodePath`v1/questions/${question}`, answer);
  }

  accounts(): Promise<Page<Account>> {
    return this.request("GET", "v1/connections");
  }

  /** Returns the URL at which the user signs in to `source`. */
  connect(agent: string, source: string, workspace?: string): Promise<{ url: string }> {
    return this.request("POST", encodePath`v1/connections/${agent}/${source}` + encodeQuery({ workspace }), {});
  }

  /** Completes the user's sign-in with the `code` that its callback page showed. */
  claim(code: string): Promise<Account> {
    return this.request("POST", "v1/connections", { code });
  }

  disconnect(agent: string, source: string, workspace?: string): Promise<void> {
    return this.request("DELETE", encodePath`v1/connections/${agent}/${source}` + encodeQuery({ workspace }));
  }

  /**
   * Yields a run's events from its start to `run.finished`. It reconnects automatically, with no stored event lost or repeated.
   * It throws on a 4xx response other than 429. Aborting `signal` ends it without an error, and does not cancel the run.
   */
  async *events(run: string, signal?: AbortSignal): AsyncGenerator<RunEvent> {
    let lastEventId = "0";
    for (let failureCount = 0; ; failureCount++) {
      let retryAfterSeconds = 0;
      try {
        const headers = { Accept: "text/event-stream", "Last-Event-ID": lastEventId };
        const response = await this.sendRequest(encodePath`v1/runs/${run}/events`, { headers, signal });
        yield { type: "stream.opened", data: null };
        for await (const { id, event, data } of readEvents(response)) {
          if (signal?.aborted) return;
          if (id) [lastEventId, failureCount] = [id, 0];
          yield { type: event, data: parseJson(data) } as RunEvent;
          if (event === "run.finished") return;
        }
      } catch (error) {
        if (error instanceof BridleError) {
          if (error.status < 500 && error.status !== 429) throw error;
          retryAfterSeconds = error.retryAfter;
        }
      }
      if (signal?.aborted) return;
      yield { type: "stream.lost", data: null };
      await waitWithBackoff(failureCount, retryAfterSeconds, signal);
    }
  }

  /** Sends any other request. `route` is relative to `server`. */
  async request<T>(method: string, route: string, body?: object, headers: Record<string, string> = {}): Promise<T> {
    if (body) headers = { ...headers, "Content-Type": "application/json" };
    const text = await (await this.sendRequest(route, { method, headers, body: body && formatJson(body) })).text();
    return (text ? parseJson(text) : undefined) as T;
  }

  private async sendRequest(route: string, init: RequestInit): Promise<Response> {
    const token = typeof this.token === "function" ? await this.token() : this.token;
    const headers = new Headers(init.headers);
    if (token) headers.set("Authorization", `Bearer ${token}`);
    const response = await this.transport(this.server + route, { ...init, headers, cache: "no-store" });
    if (!response.ok) throw await parseErrorResponse(response);
    return response;
  }
}
