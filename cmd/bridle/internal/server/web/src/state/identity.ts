import { Bridle, BridleError, type Me, type Token } from "../client/client";
import { Credentials } from "./credentials";
import { Drafts } from "./drafts";
import { LabelledError } from "./errors";
import { hasSameUserClaims } from "./jwt";
import { isHttpError } from "./thread";

/** Milliseconds for which the chat stays visible while a newly assigned token function is pending. */
const tokenFunctionTimeout = 250;

export class TokenFunctionError extends Error {}

export interface IdentityListener {
  /** `suspended` or `error` has changed. */
  onSuspensionChange(): void;
  /** `me.user` has another name, other roles or other workspaces, as after a token was renewed. */
  onUserUpdate(): void;
  /** The credentials no longer belong to `me`. Every later request is rejected. */
  onInvalidate(): void;
}

/** Binds a session to one user: a request is sent only with credentials that are verified to be that user's. */
export class Identity {
  readonly credentials: Credentials;
  me: Me = { user: null };
  /** Why the latest verification failed, while `suspended`. */
  error: unknown;

  private resolved = false;
  private invalid = false;
  /** The key or guest token that applies when the host page supplies no token. */
  private storedToken?: string;
  private verifiedToken?: string;
  private initialKey?: string;
  private initialSignOutMarker?: string;
  private pendingLookup?: { token?: string; result: Promise<Me> };
  /** Numbers the verifications. Only one numbered `suspendedAt` or higher ends a suspension. */
  private sequence = 0;
  private suspendedAt = 0;

  constructor(
    private readonly server: string,
    private hostToken: Token,
    private readonly listener: IdentityListener,
  ) {
    this.credentials = new Credentials(server);
  }

  /** The credentials may be another user's, so nothing of the session may be shown. */
  get suspended(): boolean {
    return this.suspendedAt > 0;
  }

  /** The user is identified by a pasted key, a session cookie or a guest token, and not by the host page. */
  get canSignOut(): boolean {
    return Boolean(this.me.sign_out ?? this.storedToken);
  }

  /** Selects the first that names a user: the host's token, a stored key, the session cookie, a stored guest token. */
  async resolveUser(): Promise<void> {
    const { key, tabGuest, guest } = this.credentials;
    let me = this.hostToken ? undefined : await this.tryStoredToken(key);
    if (!me) {
      this.verifiedToken = await this.readHostToken();
      me = await this.fetchUser(this.verifiedToken);
    }
    if (me.user) void this.discardTabGuest();
    else me = (await this.tryStoredToken(tabGuest)) ?? (await this.tryStoredToken(guest)) ?? me;
    this.me = me;
    this.initialKey = key.get();
    this.initialSignOutMarker = this.credentials.getSignOutMarker(me.user?.id);
    this.resolved = true;
  }

  /** The `fetch` of the session's client. */
  readonly fetch = async (url: string, init: RequestInit): Promise<Response> => {
    const token = await this.verifyToken();
    const headers = new Headers(init.headers);
    if (token) headers.set("Authorization", `Bearer ${token}`);
    // Another tab can replace the session cookie at any time, so the server compares the user.
    else headers.set("Bridle-Expected-User", `id=${encodeURIComponent(this.me.user?.id ?? "")}`);
    const response = await fetch(url, { ...init, headers });
    if (response.status === 401 && token === this.storedToken) {
      if (this.me.user) this.suspend();
      await this.revalidate();
    }
    return response;
  };

  /** Replaces the host's token, and returns whether it belongs to the same user. */
  async setHostToken(token: Token): Promise<boolean> {
    this.hostToken = token;
    if (!this.resolved) {
      this.invalidate();
      return false;
    }
    return this.revalidate(tokenFunctionTimeout);
  }

  /** Verifies the credentials at the server even if they are unchanged, and returns whether they are the same user's. */
  async revalidate(timeout?: number): Promise<boolean> {
    if (!this.resolved) return false;
    const [result] = await Promise.allSettled([this.verifyToken({ force: true, timeout })]);
    return result.status === "fulfilled";
  }

  /** Detects a sign-out in another tab or a changed token. It contacts the server only if the token has changed. */
  async detectChange(): Promise<void> {
    if (this.resolved) await this.verifyToken().catch(() => undefined);
  }

  /** Invalidates the identity if its user has signed out in another document. It does not call the host's token function. */
  detectSignOut(): void {
    if (!this.resolved || (this.verifiedToken && this.verifiedToken !== this.storedToken)) return;
    const signedOut = this.credentials.getSignOutMarker(this.me.user?.id) !== this.initialSignOutMarker;
    if (signedOut) new Drafts(this.server, this.me.user?.anonymous ? undefined : this.me.user?.id).clear();
    if (signedOut || this.credentials.key.get() !== this.initialKey) this.invalidate();
  }

  /** Hides the session until a verification that starts later succeeds. */
  suspend(): void {
    if (this.resolved) this.suspendAt(this.sequence + 1);
  }

  /** Stores `key` if the server accepts it, and throws otherwise. */
  async signIn(key: string): Promise<void> {
    this.credentials.key.set(key, (await this.fetchUser(key)).user?.id);
  }

  /** Signs the user out of every tab of this browser. */
  async signOut(): Promise<void> {
    if (this.me.sign_out) {
      const { ok } = await fetch(this.resolveUrl(this.me.sign_out), { method: "POST" });
      if (!ok) throw new LabelledError("signOutFailed");
    } else if (this.me.user?.anonymous) {
      await disconnectAccounts(new Bridle({ server: this.server, token: this.storedToken }));
    }
    this.credentials.remove(this.storedToken);
    this.credentials.recordSignOut(this.me.user?.id);
  }

  /** Adopts the token that the server issued with a guest's first conversation. */
  setGuest(userId: string, token: string): void {
    this.credentials.guest.set(token, userId);
    this.storedToken = this.verifiedToken = token;
    this.initialSignOutMarker = this.credentials.getSignOutMarker(userId);
    this.me = { ...this.me, user: { id: userId, anonymous: true } };
  }

  /** Moves a guest's token to this tab's storage, so that the browser's next guest does not inherit a connected account. */
  restrictGuestToTab(): void {
    if (!this.me.user?.anonymous || !this.storedToken) return;
    this.credentials.remove(this.storedToken);
    this.credentials.tabGuest.set(this.storedToken, this.me.user.id);
  }

  /** Resolves `path` against the server's base URL, which includes any proxy prefix. */
  resolveUrl(path: string): string {
    return new URL(path.replace(/^\//, ""), this.server).href;
  }

  /** Returns the current token if it belongs to `me`, and throws otherwise. After `timeout` ms without a token, it suspends. */
  private async verifyToken({ force = false, timeout }: { force?: boolean; timeout?: number } = {}): Promise<string | undefined> {
    const sequence = ++this.sequence;
    const timer = timeout && setTimeout(() => this.suspendAt(sequence), timeout);
    let userUnknown = true;
    try {
      this.assertValid();
      const token = (await this.readHostToken().finally(() => clearTimeout(timer))) ?? this.storedToken;
      const changed = token !== this.verifiedToken;
      userUnknown = this.suspended || (changed && !hasSameUserClaims(this.verifiedToken, token, this.me.user?.id));
      if (userUnknown) this.suspendAt(sequence);
      if (userUnknown || changed || force) await this.compareUser(token, userUnknown);
      this.assertValid();
      this.verifiedToken = token;
      if (this.suspended && sequence >= this.suspendedAt) {
        [this.suspendedAt, this.error] = [0, undefined];
        this.listener.onSuspensionChange();
      }
      return token;
    } catch (error) {
      if (userUnknown) this.suspendAt(sequence, error);
      throw error;
    }
  }

  /** Invalidates the identity unless `token` belongs to `me`. An expired host token of the same user can still be replaced. */
  private async compareUser(token: string | undefined, userUnknown: boolean): Promise<void> {
    const expected = this.me.user;
    try {
      const { user } = await this.lookUpUser(token);
      if (user?.id !== expected?.id || Boolean(user?.anonymous) !== Boolean(expected?.anonymous)) this.invalidate();
      else if (!user?.anonymous && encodeProfile(user) !== encodeProfile(this.me.user)) {
        this.me = { ...this.me, user };
        this.listener.onUserUpdate();
      }
    } catch (error) {
      if (isHttpError(error, 401) && (userUnknown || token === this.storedToken)) this.invalidate();
      throw error;
    }
  }

  /** Concurrent verifications of one token share a request. */
  private lookUpUser(token: string | undefined): Promise<Me> {
    if (token && this.pendingLookup?.token === token) return this.pendingLookup.result;
    const result = this.fetchUser(token).finally(() => (this.pendingLookup = undefined));
    this.pendingLookup = { token, result };
    return result;
  }

  private assertValid(): void {
    this.detectSignOut();
    if (this.invalid) throw new BridleError("the signed-in user has changed", 401, "unauthorized");
  }

  private invalidate(): void {
    if (this.invalid) return;
    this.invalid = true;
    this.listener.onInvalidate();
  }

  private suspendAt(sequence: number, error?: unknown): void {
    this.suspendedAt = Math.max(this.suspendedAt, sequence);
    this.error = error;
    this.listener.onSuspensionChange();
  }

  private async readHostToken(): Promise<string | undefined> {
    try {
      return (typeof this.hostToken === "function" ? await this.hostToken() : this.hostToken) || undefined;
    } catch (cause) {
      throw new TokenFunctionError("the token function failed", { cause });
    }
  }

  private fetchUser(token: string | undefined): Promise<Me> {
    return new Bridle({ server: this.server, token }).me();
  }

  private async tryStoredToken(stored: Credentials["key"]): Promise<Me | undefined> {
    const token = stored.get();
    if (!token) return undefined;
    const me = await this.fetchUser(token).catch((error: unknown) => {
      if (!isHttpError(error, 401)) throw error;
    });
    if (!me || stored.isSignedOut(me.user?.id)) {
      stored.set(undefined);
      return undefined;
    }
    this.storedToken = this.verifiedToken = token;
    return me;
  }

  /** A guest who signs in must not leave connected accounts to whoever uses the tab after the sign-out. */
  private async discardTabGuest(): Promise<void> {
    const token = this.credentials.tabGuest.get();
    if (!token) return;
    this.credentials.tabGuest.set(undefined);
    // On failure the grants expire at the server, and no stored token can use them.
    await disconnectAccounts(new Bridle({ server: this.server, token })).catch(() => undefined);
  }
}

function encodeProfile(user: Me["user"]): string {
  return JSON.stringify([user?.name, user?.roles, user?.workspaces]);
}

async function disconnectAccounts(client: Bridle): Promise<void> {
  const { items } = await client.accounts();
  const connected = items.filter((account) => account.connected);
  await Promise.all(connected.map(({ agent, source, workspace }) => client.disconnect(agent, source, workspace)));
}
