import { html, LitElement, nothing, unsafeCSS, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { cache } from "lit/directives/cache.js";
import { keyed } from "lit/directives/keyed.js";
import type { ConversationParams, Token } from "../client/client";
import { StorageItem } from "../state/storage";
import { Session } from "../state/session";
import { getWriteStorage, hasActiveConversation } from "../state/writes";
import cards from "../styles/cards.css";
import controls from "../styles/controls.css";
import frame from "../styles/frame.css";
import historyStyles from "../styles/history.css";
import messageActions from "../styles/message-actions.css";
import messages from "../styles/messages.css";
import theme from "../styles/theme.css";
import { Address } from "./address";
import { formatAnnouncement } from "./announcement";
import { createGlobalTokenFunction, isolateKeyEvents, readPageContext, type PageContext } from "./host-page";
import { FocusRecovery } from "./focus-recovery";
import { renderIcon } from "./icons";
import { createTranslator, type LabelOverrides } from "./labels";
import { renderLayout, renderSuspended, getTitle } from "./layout";
import { defineElement, type Context } from "./component";
import type { View } from "./sidebar";

export const currentScript = document.currentScript instanceof HTMLScriptElement ? document.currentScript : undefined;
export const scriptServer = new URL(".", currentScript?.src || location.href).href;

const refreshInterval = 15_000;

/** Returns the selectors to focus by default. On a touch screen, focusing the composer would open the keyboard. */
function getDefaultFocusSelectors(): string {
  return matchMedia("(pointer: coarse)").matches ? ".heading" : "bridle-composer:not([hidden]), .heading";
}

/** The chat, as a full page, an inline element, or a floating launcher. */
@defineElement("bridle-chat")
export class Chat extends LitElement {
  static override styles = [theme, controls, frame, historyStyles, messages, messageActions, cards].map((text) =>
    unsafeCSS(text),
  );

  @property({ reflect: true }) mode: "inline" | "launcher" | "page" = "inline";
  @property({ type: Boolean, reflect: true }) open = false;
  @property() server?: string;
  /** Assigning the same function again signals that its user may have changed. */
  @property({ hasChanged: (newValue, oldValue) => typeof newValue === "function" || newValue !== oldValue }) token: Token;
  /** The name of a global function to use as `token`. */
  @property({ attribute: "token-function" }) tokenFunction?: string;
  @property({ type: Object }) context: PageContext;
  @property() agent?: string;
  @property() persona?: string;
  @property() workspace?: string;
  @property() heading?: string;
  /** Shows the tokens and cost of each answer, as the page always does. */
  @property({ type: Boolean }) usage = false;
  @property({ type: Object }) labels?: LabelOverrides;

  @state() private viewContext?: Context;
  @state() private view: View = "chat";
  @state() private menuOpen = false;
  @state() private linkedApprovalId?: string;
  /** The run that was last active. The output of an earlier run is not announced. */
  private announcedRunId?: string;
  private lifetime?: AbortController;
  private animationFrameId = 0;
  /** The element that had the focus when the session was suspended. */
  private focusedBeforeSuspension?: HTMLElement;

  private readonly address = new Address();

  constructor() {
    super();
    new FocusRecovery(this, () => {
      if (this.isVisible && !this.viewContext?.session.identity.suspended) this.focusView();
    });
  }

  override connectedCallback(): void {
    super.connectedCallback();
    const { signal } = (this.lifetime = new AbortController());
    const refreshIfVisible = () => {
      if (!document.hidden && this.isVisible) void this.viewContext?.session.refreshLists();
    };
    const timer = setInterval(refreshIfVisible, refreshInterval);
    signal.addEventListener("abort", () => clearInterval(timer));
    document.addEventListener("visibilitychange", refreshIfVisible, { signal });
    window.addEventListener("focus", () => void this.viewContext?.session.identity.detectChange(), { signal });
    window.addEventListener("storage", () => this.viewContext?.session.identity.detectSignOut(), { signal });
    window.addEventListener("pagehide", this.handlePageTransition, { signal });
    window.addEventListener("pageshow", this.handlePageTransition, { signal });
    window.addEventListener("hashchange", this.handleHashChange, { signal });
    if (this.mode !== "page") isolateKeyEvents(this, signal);
    this.requestUpdate();
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.lifetime?.abort();
    this.endSession();
  }

  /** A page enters the back/forward cache with the chat hidden, and shows it again only for the same user. */
  private readonly handlePageTransition = ({ type, persisted }: PageTransitionEvent) => {
    if (!persisted || !this.viewContext) return;
    const { identity, ready } = this.viewContext.session;
    if (ready) identity.suspend();
    else if (type === "pageshow") this.endSession();
    if (ready && type === "pageshow") void identity.revalidate();
  };

  private readonly handleHashChange = () => {
    if (this.address.followFragment()) this.showView("chat");
    else void this.openDeepLink();
  };

  private get isVisible(): boolean {
    return this.mode !== "launcher" || this.open;
  }

  private get serverUrl(): string {
    return new URL(this.server ?? scriptServer, document.baseURI).href.replace(/\/*$/, "/");
  }

  private get fixedParams(): ConversationParams {
    const { agent, persona, workspace } = this;
    return Object.fromEntries(Object.entries({ agent, persona, workspace }).filter(([, value]) => value));
  }

  /** Keeps the launcher open across the pages of one tab. */
  private syncOpenState(): void {
    const stored = new StorageItem("sessionStorage", `bridle launcher ${this.serverUrl}`);
    if (!this.hasUpdated) this.open ||= Boolean(stored.get());
    stored.set(this.open ? "open" : undefined);
  }

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("tokenFunction") && this.tokenFunction) this.token = createGlobalTokenFunction(this.tokenFunction);
    if (changed.has("open") && this.mode === "launcher") this.syncOpenState();
    if (["server", "agent", "persona", "workspace"].some((name) => changed.has(name))) this.endSession();
    if (!this.viewContext) {
      const isNeeded = this.isVisible || hasActiveConversation(getWriteStorage(this.serverUrl, this.fixedParams));
      if (isNeeded && this.isConnected) this.startSession();
      return;
    }
    const { session } = this.viewContext;
    if (changed.has("labels") || changed.has("usage")) this.viewContext = { session, t: createTranslator(this.labels) };
    if (changed.has("token")) void session.replaceToken(this.token);
    else if (changed.has("open") && this.open) void session.identity.revalidate();
    const focused = this.shadowRoot?.activeElement;
    if (session.identity.suspended && focused instanceof HTMLElement) this.focusedBeforeSuspension ??= focused;
    this.announcedRunId = session.thread.activeTurn?.id ?? this.announcedRunId;
  }

  protected override updated(changed: PropertyValues): void {
    if (this.mode === "page" && this.viewContext) {
      const { session } = this.viewContext;
      const chatTitle = !session.identity.suspended && session.thread.summary?.title;
      document.title = [chatTitle, getTitle(this.viewContext, this.heading)].filter(Boolean).join(" · ");
      this.address.updateFragment(session);
    }
    if (!this.viewContext?.session.identity.suspended) {
      if (document.activeElement === document.body) this.focusedBeforeSuspension?.focus();
      this.focusedBeforeSuspension = undefined;
    }
    if (changed.get("open") !== undefined) void this.focusFirstMatch(this.open ? getDefaultFocusSelectors() : ".launcher");
  }

  private startSession(): void {
    const session: Session = new Session({
      server: this.serverUrl,
      token: this.token,
      isStandalone: this.mode === "page",
      fixedParams: this.fixedParams,
      getPageContext: () => readPageContext(this.context),
      showsUsage: () => this.usage || this.mode === "page",
      onChange: () => this.scheduleRender(),
      onSuspensionChange: () => queueMicrotask(() => this.requestUpdate()),
      onEvent: (detail) => this.dispatchEvent(new CustomEvent("bridle-event", { detail, bubbles: true, composed: true })),
      onWrite: (detail) => this.dispatchEvent(new CustomEvent("bridle-write", { detail, bubbles: true, composed: true })),
      restart: () =>
        queueMicrotask(() => {
          if (session === this.viewContext?.session) this.endSession();
        }),
    });
    this.viewContext = { session, t: createTranslator(this.labels) };
    [this.view, this.menuOpen, this.linkedApprovalId] = ["chat", false, undefined];
    void (this.mode === "page" ? this.address.startSession(session) : session.start()).then(async () => {
      await this.openDeepLink();
      if (this.mode === "page" || (this.open && this.matches(":focus-within")))
        await this.focusFirstMatch(getDefaultFocusSelectors());
    });
  }

  private endSession(): void {
    this.viewContext?.session.close();
    this.viewContext = undefined;
  }

  /** Renders at most once per animation frame, whatever the event rate. */
  private scheduleRender(): void {
    this.animationFrameId ||= requestAnimationFrame(() => {
      this.animationFrameId = 0;
      this.requestUpdate();
    });
  }

  /** Opens `#approval=ID`. The id is stored until the user has signed in, which may navigate away. */
  private async openDeepLink(): Promise<void> {
    const session = this.viewContext?.session;
    if (this.mode !== "page" || !session?.ready) return;
    const storedLink = new StorageItem("sessionStorage", `bridle approval ${session.client.server}`);
    const link = new URLSearchParams(location.hash.slice(1));
    const id = link.get("approval") ?? storedLink.get();
    if (!id) return;
    storedLink.set(session.signedIn ? undefined : id);
    history.replaceState(null, "", location.pathname + location.search);
    await session.refreshLists();
    [this.view, this.linkedApprovalId] = ["inbox", id];
  }

  private readonly showView = (view: View) => {
    [this.view, this.menuOpen, this.linkedApprovalId] = [view, false, undefined];
    const session = this.viewContext?.session;
    if (view === "inbox") void session?.refreshLists();
    if (view === "account") void session?.runAction(() => session.loadAccounts());
    this.focusView();
  };

  private readonly toggleMenu = () => {
    this.menuOpen = !this.menuOpen;
    void this.focusFirstMatch(this.menuOpen ? "nav button" : ".menu");
  };

  /** An answered card is removed from the DOM, which would lose the focus. */
  private readonly handleAnswered = () => {
    void this.viewContext?.session.refreshLists();
    this.viewContext?.session.scheduleRefresh(2000); // the approval may have been reopened by then
    this.focusView();
  };

  private focusView(): void {
    void this.focusFirstMatch(this.view === "chat" ? getDefaultFocusSelectors() : ".heading");
  }

  private readonly handleKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Escape" || event.isComposing) return;
    if (this.menuOpen) this.toggleMenu();
    else if (this.mode === "launcher") this.open = false;
  };

  /** After the next render, focuses the first of the comma-separated `selectors` that matches. */
  private async focusFirstMatch(selectors: string): Promise<void> {
    await new Promise(requestAnimationFrame);
    const found = selectors.split(",").map((selector) => this.renderRoot.querySelector<HTMLElement>(selector));
    found.find(Boolean)?.focus();
  }

  protected override render(): unknown {
    const t = this.viewContext?.t ?? createTranslator(this.labels);
    const launcher = html`<button
      class="launcher"
      part="launcher"
      aria-label=${t(this.open ? "close" : "open")}
      aria-expanded=${this.open}
      @click=${() => (this.open = !this.open)}
    >
      ${renderIcon(this.open ? "close" : "chat")}
    </button>`;
    return html`${this.viewContext ? keyed(this.viewContext.session, this.renderPanel(this.viewContext)) : nothing}${this.mode === "launcher" ? launcher : nothing}`;
  }

  private renderPanel(context: Context): unknown {
    const { view, heading, linkedApprovalId, showView, menuOpen, toggleMenu, mode } = this;
    const close = mode === "launcher" ? () => (this.open = false) : undefined;
    const { suspended } = context.session.identity;
    const turn = suspended ? undefined : context.session.thread.turns.at(-1);
    const announcement = turn?.id === this.announcedRunId ? formatAnnouncement(context.t, turn) : "";
    const viewState = { view, heading, linkedApprovalId, showView, menuOpen, toggleMenu, close };
    return html`<div
      class="panel"
      part="panel"
      role=${{ page: nothing, inline: "region", launcher: "dialog" }[mode]}
      aria-label=${mode === "page" ? nothing : getTitle(context, heading)}
      ?hidden=${!this.isVisible}
      @keydown=${this.handleKeyDown}
      @sign-in=${() => showView("account")}
      @answered=${this.handleAnswered}
    >
      <div class="frame ${menuOpen && !suspended ? "with-menu" : ""}">
        ${cache(suspended ? renderSuspended(context, viewState) : renderLayout(context, viewState))}
      </div>
      <div class="visually-hidden" role="status">${announcement}</div>
    </div>`;
  }
}
