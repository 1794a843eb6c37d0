// Defines <bridle-console>, the operator console.
import { html, LitElement, nothing, unsafeCSS, type PropertyValues } from "lit";
import { state } from "lit/decorators.js";
import { keyed } from "lit/directives/keyed.js";
import { Session } from "../state/session";
import cards from "../styles/cards.css";
import consoleStyles from "../styles/console.css";
import controls from "../styles/controls.css";
import frame from "../styles/frame.css";
import messages from "../styles/messages.css";
import theme from "../styles/theme.css";
import { renderAccountView, renderAvatar } from "../ui/account";
import { defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { renderError, renderNotice } from "../ui/text";
import { buildHref, encodeQuery, navigateTo, parseAddress, serverUrl, type Address } from "./address";
import "./agents";
import { renderConsoleIcon } from "./icons";
import { translate as t } from "./labels";
import "./overview";
import "./run";
import "./runs";
import "./variants";
import { renderLoading, renderPageHeader, type ConsoleContext } from "./view";

const sections = [
  ["", "overview"],
  ["runs", "runs"],
  ["variants", "variants"],
  ["agents", "agents"],
] as const;

const readAddress = (): Address => parseAddress(location.href) ?? { path: "", query: {} };

@defineElement("bridle-console")
export class OperatorConsole extends LitElement {
  static override styles = [theme, controls, frame, messages, cards, consoleStyles].map((text) => unsafeCSS(text));

  @state() private context = this.startSession();
  @state() private address = readAddress();

  constructor() {
    super();
    const getIdentity = () => this.context.session.identity;
    addEventListener("popstate", () => (this.address = readAddress()));
    addEventListener("focus", () => void getIdentity().revalidate());
    addEventListener("storage", () => getIdentity().detectSignOut());
    // A page enters the back/forward cache with its data hidden, and shows it again only for the same user.
    addEventListener("pagehide", ({ persisted }) => persisted && getIdentity().suspend());
    addEventListener("pageshow", ({ persisted }) => persisted && void getIdentity().revalidate());
  }

  /** Resolves only the user: the chat's agents and conversations are not loaded. */
  private startSession(): ConsoleContext {
    const session: Session = new Session({
      server: serverUrl,
      token: undefined,
      isStandalone: true,
      showsUsage: () => true,
      fixedParams: {},
      onChange: () => this.requestUpdate(),
      onSuspensionChange: () => this.requestUpdate(),
      onEvent: () => undefined,
      onWrite: () => undefined,
      getPageContext: () => undefined,
      restart: () => {
        if (session === this.context.session) this.context = this.startSession();
      },
    });
    void session.runAction(async () => {
      await session.identity.resolveUser();
      session.ready = true;
    });
    return { session, t };
  }

  /** Follows links within the console without a page load, and makes single sign-on return to the current address. */
  private readonly handleClick = (event: MouseEvent) => {
    const link = (event.target as Element).closest("a");
    const { me, identity } = this.context.session;
    if (link && me.sign_in && link.href === identity.resolveUrl(me.sign_in)) {
      link.search = encodeQuery({ return_to: location.href.slice(serverUrl.length) });
    }
    if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey || !parseAddress(link.href)) return;
    event.preventDefault();
    navigateTo(link.href);
    scrollTo(0, 0);
  };

  protected override updated(changed: PropertyValues): void {
    const previous = changed.get("address") as Address | undefined;
    const section = sections.find(([path]) => path === this.address.path.split("/")[0]);
    document.title = t("pageTitle", { page: t(section?.[1] ?? "account") });
    if (previous && previous.path !== this.address.path) {
      requestAnimationFrame(() => this.renderRoot.querySelector("h1")?.focus({ preventScroll: true }));
    }
  }

  private renderNavigation(): unknown {
    const { user, console: consolePath } = this.context.session.me;
    const { since, until, agent, workspace } = this.address.query;
    const getAriaCurrent = (path: string) => (this.address.path.split("/")[0] === path ? "page" : nothing);
    const renderSection = ([path, name]: (typeof sections)[number]) =>
      html`<a
        class="item"
        aria-current=${getAriaCurrent(path)}
        href=${buildHref(path, path === "agents" ? {} : { since, until, agent, workspace })}
        >${name === "overview" ? renderIcon("chart") : renderConsoleIcon(name)}${t(name)}</a
      >`;
    const userName = user && !user.anonymous ? user.name || user.id : t("signIn");
    return html`<nav aria-label=${t("menu")}>
      <p class="brand">
        <img src="${serverUrl}icon.svg" alt="" />${t("productName")}<span class="muted">${t("consoleName")}</span>
      </p>
      <div class="sections">${consolePath ? sections.map(renderSection) : nothing}</div>
      <a class="item" href=${serverUrl}>${renderIcon("chat")}<span class="title">${t("back")}</span></a>
      <a class="item me" aria-current=${getAriaCurrent("account")} href=${buildHref("account")}
        >${renderAvatar(user)}<span class="title">${userName}</span></a
      >
    </nav>`;
  }

  private renderPage(): unknown {
    const { context, address } = this;
    const { ready, error, me, identity, signedIn } = context.session;
    const failure = ready ? identity.error : error;
    if (!ready || identity.suspended) {
      const retry = html`<button class="link" @click=${() => (this.context = this.startSession())}>${t("retry")}</button>`;
      return failure ? renderError(t, failure, retry) : renderLoading(t);
    }
    if (!me.console || address.path === "account") {
      return html`${renderPageHeader(t(signedIn ? "account" : "signIn"))}
      ${signedIn && !me.console ? renderNotice("warning", t("notOperator")) : nothing} ${renderAccountView(context)}`;
    }
    if (address.path.startsWith("runs/"))
      return keyed(address.path, html`<bridle-run .context=${context} .address=${address}></bridle-run>`);
    switch (address.path) {
      case "runs":
        return html`<bridle-runs .context=${context} .address=${address}></bridle-runs>`;
      case "variants":
        return html`<bridle-variants .context=${context} .address=${address}></bridle-variants>`;
      case "agents":
        return html`<bridle-agents .context=${context} .address=${address}></bridle-agents>`;
      default:
        return html`<bridle-overview .context=${context} .address=${address}></bridle-overview>`;
    }
  }

  protected override render(): unknown {
    return html`<div class="panel" @click=${this.handleClick}>
      <div class="frame">
        ${this.renderNavigation()}
        <main>${keyed(this.context.session, this.renderPage())}</main>
      </div>
    </div>`;
  }
}
