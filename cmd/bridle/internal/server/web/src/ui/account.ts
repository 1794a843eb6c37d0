import { html, nothing } from "lit";
import type { Account, User } from "../client/client";
import { renderIcon } from "./icons";
import type { Context } from "./component";
import { renderError } from "./text";

export function renderAvatar(user: User | null): unknown {
  const initial = user && !user.anonymous ? /./u.exec(user.name || user.id)?.[0].toUpperCase() : undefined;
  return html`<span class="avatar" aria-hidden="true">${initial ?? renderIcon("user")}</span>`;
}

function renderUser(user: User): unknown {
  const details = [user.roles?.join(", "), user.workspaces?.join(", ")].filter(Boolean).join(" · ");
  return html`${renderAvatar(user)}<span><strong>${user.name || user.id}</strong><small class="muted">${details}</small></span>`;
}

/** Renders the user and their connected accounts, or the sign-in methods. */
export function renderAccountView(context: Context): unknown {
  const { t, session } = context;
  const { me, identity } = session;
  if (!me.user || !session.signedIn) return renderSignIn(context);
  const signOutButton = html`<button class="button" part="button" @click=${() => session.signOut()}>${t("signOut")}</button>`;
  return html`<div class="scroller">
    <div class="column sheet">
      ${renderError(t, session.error)}
      <div class="user-summary row">${renderUser(me.user)} ${identity.canSignOut ? signOutButton : nothing}</div>
      ${renderAccounts(context)} ${renderSampleUsers(context)}
    </div>
  </div>`;
}

function renderAccounts(context: Context): unknown {
  const { t, session } = context;
  if (!session.accounts.length) return nothing;
  return html`<h2>${t("connected")}</h2>
    ${session.accounts.map((item) => renderConnectedAccount(context, item))}`;
}

function renderGuest(context: Context): unknown {
  const { t, session } = context;
  if (!session.me.user || !session.identity.canSignOut) return nothing;
  return html`<div class="column sheet">
    <div class="user-summary row">
      ${renderAvatar(null)}<span><strong>${t("guest")}</strong><small class="muted">${t("endGuestSessionNote")}</small></span>
      <button class="button" part="button" @click=${() => session.signOut()}>${t("endGuestSession")}</button>
    </div>
    ${renderAccounts(context)}
  </div>`;
}

function renderConnectedAccount({ t, session }: Context, item: Account): unknown {
  return html`<div class="user-summary row">
    <span class="avatar">${renderIcon("link")}</span>
    <span
      ><strong>${session.getSourceTitle(item.source, item.agent)}</strong
      ><small class="muted">${[item.agent, item.workspace].filter(Boolean).join(" · ")}</small></span
    >
    <button class="button" part="button" @click=${() => session.disconnectAccount(item)}>${t("disconnect")}</button>
  </div>`;
}

function renderSignIn(context: Context): unknown {
  const { t, session } = context;
  const { me, options } = session;
  return html`<div class="scroller">
    <div class="column welcome">
      <div class="hero-icon">${renderIcon("user")}</div>
      ${options.isStandalone ? html`<h2>${t("signInHere")}</h2>` : html`<p class="lead">${t("signInElsewhere")}</p>`}
      <div class="sign-in-methods">
        ${options.isStandalone && !me.sample_users ? renderSignInMethods(context) : nothing} ${renderError(t, session.error)}
      </div>
      ${renderSampleUsers(context)}
    </div>
    ${renderGuest(context)}
  </div>`;
}

function renderSignInMethods({ t, session }: Context): unknown {
  const { me, identity } = session;
  const handleSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    void session.signIn((new FormData(event.target as HTMLFormElement).get("key") as string).trim());
  };
  return html`${me.sign_in ? html`<a class="button primary" part="button" href=${identity.resolveUrl(me.sign_in)}>${t("singleSignOn")}</a>` : nothing}
    <form class="card" @submit=${handleSubmit}>
      <label class="field"
        >${t("key")}<input name="key" type="password" autocomplete="off" required pattern="\\s*[!-~]+\\s*"
      /></label>
      <div class="actions"><button class="button ${me.sign_in ? "" : "primary"}" part="button">${t("useKey")}</button></div>
    </form>`;
}

export function renderSampleUsers({ t, session }: Context): unknown {
  const others = session.me.sample_users?.filter((user) => user.id !== session.me.user?.id);
  if (!others?.length || session.options.token) return nothing;
  return html`<h2 class="caption">${t("sampleUsers")}</h2>
    <div class="tiles">
      ${others.map((user) => html`<button class="tile user-summary" @click=${() => session.signIn(user.token)}>${renderUser(user)}</button>`)}
    </div>`;
}
