import { html } from "lit";
import { property } from "lit/decorators.js";
import type { Connection } from "../client/client";
import { renderIcon } from "./icons";
import { defineElement, Card } from "./component";
import { renderError, renderLinkButton, parseSafeUrl } from "./text";

const channelName = "bridle sign-in";
const codeRequestInterval = 500;

/**
 * A source that the user has to sign in to. The sign-in may end with a code, which proves that this user completed it. The
 * callback page sends the code on a BroadcastChannel if it is same-origin, or else in response to `requestCode`. If neither
 * arrives, the user sends it as a message.
 */
@defineElement("bridle-connection")
export class ConnectionCard extends Card {
  @property({ attribute: false }) connection!: Connection;
  @property({ attribute: false }) runId = "";

  private lifetime?: AbortController;
  private signInWindow: Window | null = null;

  private get link(): URL | undefined {
    const { url } = this.connection;
    return parseSafeUrl(url && this.context.session.identity.resolveUrl(url));
  }

  override connectedCallback(): void {
    super.connectedCallback();
    const { signal } = (this.lifetime = new AbortController());
    const channel = new BroadcastChannel(channelName);
    signal.addEventListener("abort", () => channel.close());
    channel.addEventListener("message", this.handleCodeMessage);
    window.addEventListener("message", this.handleCodeMessage, { signal });
    const timer = setInterval(this.requestCode, codeRequestInterval);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.lifetime?.abort();
  }

  /** Keeps a reference to the new window but clears its `opener`, with which the issuer could navigate the host page. */
  private readonly openSignInWindow = (event: MouseEvent) => {
    const { link } = this;
    if (!link || link.origin === location.origin) return;
    this.signInWindow = window.open(link.href, "_blank");
    if (!this.signInWindow) return;
    event.preventDefault();
    this.signInWindow.opener = null;
  };

  /** The target origin keeps the message, and with it `event.source`, from the issuer's pages. */
  private readonly requestCode = () => {
    const { link, signInWindow } = this;
    if (link && signInWindow && !signInWindow.closed) signInWindow.postMessage({ bridleRequestCode: true }, link.origin);
  };

  private readonly handleCodeMessage = ({ data, origin, source }: MessageEvent<{ bridleCode?: unknown } | undefined>) => {
    const code = data?.bridleCode;
    if (typeof code !== "string" || origin !== this.link?.origin) return;
    if (source === this.signInWindow) this.signInWindow = null;
    const acknowledgeCode = () => {
      const channel = new BroadcastChannel(channelName); // the card's channel is closed if the card has been removed
      channel.postMessage({ bridleClaimed: code });
      channel.close();
      source?.postMessage({ bridleClaimed: code }, { targetOrigin: origin });
    };
    // Every card receives every code, so a rejection is expected. The callback page still shows the code.
    this.context.session.redeemSignInCode(code).then(acknowledgeCode, () => undefined);
  };

  private readonly declineSignIn = () =>
    this.submitResponse(async () => {
      await this.context.session.client.declineSignIn(this.runId, this.connection.source);
    });

  protected override render(): unknown {
    const { t } = this.context;
    const { link } = this;
    const source = this.context.session.getSourceTitle(this.connection.source);
    return html`<div class="card" part="card connection" role="group" aria-label=${t("connect")}>
      <div class="card-head">${renderIcon("link")}<strong>${t("connect")}</strong></div>
      <p>${t("connectNote", { source })}</p>
      ${renderError(t, this.error)}
      <div class="actions">
        ${renderLinkButton(t, link?.href, { primary: true, label: t("connectButton", { source }), onClick: this.openSignInWindow })}
        <button class="button" part="button" aria-disabled=${this.busy} @click=${this.declineSignIn}>
          ${t("connectDecline")}
        </button>
      </div>
      <p class="muted">${t("connectCode")}</p>
    </div>`;
  }
}
