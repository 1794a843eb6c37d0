import { html, nothing } from "lit";
import { property } from "lit/decorators.js";
import type { ConversationSummary } from "../client/client";
import { renderAvatar } from "./account";
import "./history";
import { renderIcon } from "./icons";
import { defineElement, Component } from "./component";

export type View = "chat" | "inbox" | "account";

/** Navigation: a new chat, the inbox, the history and the account. */
@defineElement("bridle-sidebar")
export class Sidebar extends Component {
  @property({ attribute: false }) view: View = "chat";
  @property({ attribute: false }) showView!: (view: View) => void;
  /** These three mirror the session, so that a change to them re-renders the list and streamed text does not. */
  @property({ attribute: false }) history: ConversationSummary[] = [];
  @property({ attribute: false }) currentId?: string;
  @property({ attribute: false }) inboxBadge = "";

  private readonly openConversation = (id?: string, runId?: string) => {
    void this.context.session.openConversation(id, runId);
    this.showView("chat");
  };

  private readonly skipToContent = (event: Event) => {
    event.preventDefault();
    this.showView(this.view);
  };

  protected override render(): unknown {
    const { t, session } = this.context;
    const { user } = session.me;
    const consolePath = session.options.isStandalone && session.me.console;
    const getAriaCurrent = (view: View) => (this.view === view ? "page" : nothing);
    return html`<nav part="sidebar" aria-label=${t("menu")}>
      <a class="button primary skip-link" href="#" @click=${this.skipToContent}>${t("skipToContent")}</a>
      <button class="item new" @click=${() => this.openConversation()}>${renderIcon("plus")}${t("newChat")}</button>

      ${
        session.signedIn
          ? html`<button class="item" aria-current=${getAriaCurrent("inbox")} @click=${() => this.showView("inbox")}>
              ${renderIcon("shield")}${t("inbox")}
              ${this.inboxBadge ? html`<span class="badge">${this.inboxBadge}</span>` : nothing}
            </button>`
          : nothing
      }
      ${consolePath ? html`<a class="item" href=${session.identity.resolveUrl(consolePath)}>${renderIcon("chart")}${t("operatorConsole")}</a>` : nothing}
      <bridle-history
        .context=${this.context}
        .history=${this.history}
        .currentId=${this.view === "chat" ? this.currentId : undefined}
        .openConversation=${this.openConversation}
      ></bridle-history>
      <button class="item me" aria-current=${getAriaCurrent("account")} @click=${() => this.showView("account")}>
        ${renderAvatar(user)}<span class="title"
          >${user && session.signedIn ? user.name || user.id : t(session.options.isStandalone ? "signIn" : "guest")}</span
        >
      </button>
    </nav>`;
  }
}
