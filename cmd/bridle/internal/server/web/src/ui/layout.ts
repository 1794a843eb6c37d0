import { html, nothing } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { LabelledError } from "../state/errors";
import { isHttpError } from "../state/thread";
import { awaitsOnlyApprovers, hasOwnApproval } from "../state/turn";
import { renderAccountView } from "./account";
import "./composer";
import { renderIcon, renderIconButton } from "./icons";
import "./inbox";
import type { Context } from "./component";
import "./sidebar";
import type { View } from "./sidebar";
import { renderError, formatName } from "./text";
import "./transcript";
import { renderWelcome } from "./welcome";

/** The element's view state, and the callbacks that change it. */
export interface ViewState {
  view: View;
  heading?: string;
  /** The approval that the URL fragment named. */
  linkedApprovalId?: string;
  showView: (view: View) => void;
  /** Whether the menu is open, in a viewport too narrow to show it next to the chat. */
  menuOpen: boolean;
  toggleMenu: () => void;
  /** Defined only in launcher mode. */
  close?: () => void;
}

export function renderLayout(context: Context, viewState: ViewState): unknown {
  const { t, session } = context;
  const { ready, signedIn, agents, history, inbox, thread, options } = session;
  const mustSignIn = ready && !signedIn && (!agents.length || viewState.view === "inbox");
  const view = mustSignIn ? "account" : viewState.view;
  const reload = canReloadResolve(session.error)
    ? html`<button class="link" @click=${() => session.retry()}>${t("retry")}</button>`
    : nothing;
  return html`${
      ready && (signedIn || agents.length)
        ? html`<bridle-sidebar
            .context=${context}
            .view=${view}
            .showView=${viewState.showView}
            .history=${history}
            .currentId=${thread.id}
            .inboxBadge=${inbox.length ? `${inbox.length}${session.inboxStatus.hasMore ? "+" : ""}` : ""}
          ></bridle-sidebar>`
        : nothing
    }
    <div class="main" role=${options.isStandalone ? "main" : nothing}>
      ${renderHeader(context, { ...viewState, view })}
      ${ready ? renderView(context, view, viewState.linkedApprovalId) : html`<div class="scroller">${session.error ? nothing : renderLoading(context)}</div>`}
      <div class="column footer">
        ${view === "account" ? nothing : renderError(t, session.error, reload)}
        ${ready && agents.length ? renderComposer(context, view !== "chat") : nothing}
      </div>
    </div>`;
}

/** A reload does not resolve an error in what the user sent, or a rate limit. */
function canReloadResolve(error: unknown): boolean {
  return !(error instanceof LabelledError) && ![400, 413, 429].some((status) => isHttpError(error, status));
}

/** Replaces the layout while it is unknown whether the credentials still belong to the session's user. */
export function renderSuspended(context: Context, { close }: ViewState): unknown {
  const { t, session } = context;
  const { error } = session.identity;
  const retry = html`<button class="link" @click=${() => session.identity.revalidate()}>${t("retry")}</button>`;
  return html`<div class="main" role=${session.options.isStandalone ? "main" : nothing}>
    <div class="header" part="header">
      <span class="spacer"></span>${close ? renderIconButton("close", t("close"), close) : nothing}
    </div>
    <div class="scroller">${error ? nothing : renderLoading(context)}</div>
    <div class="column footer">${renderError(t, error, retry)}</div>
  </div>`;
}

export function getTitle({ t, session }: Context, heading?: string): string {
  return heading ?? (session.agent ? formatName(t, session.agent.name) : t("assistant"));
}

function renderHeader(context: Context, { view, heading, menuOpen, toggleMenu, close, showView }: ViewState): unknown {
  const { t, session } = context;
  const { summary } = session.thread;
  const titles = {
    chat: heading ?? summary?.title ?? getTitle(context),
    inbox: t("inbox"),
    account: t(session.signedIn ? "account" : "signIn"),
  };
  const persona = summary && (session.agent?.personas.length ?? 0) > 1 && formatName(t, summary.persona);
  const workspace = (session.me.user?.workspaces?.length ?? 0) > 1 && t("serverText", { text: summary?.workspace ?? "" });
  const chips = view === "chat" ? [persona, workspace].filter(Boolean) : [];
  const usable = session.ready && (session.signedIn || session.agents.length > 0);
  return html`<div class="header" part="header">
      ${
        usable
          ? html`<button
              class="icon-button narrow menu"
              aria-label=${t("menu")}
              title=${t("menu")}
              aria-expanded=${menuOpen}
              @click=${toggleMenu}
            >
              ${renderIcon(menuOpen ? "back" : "menu")}${session.inbox.length ? html`<span class="dot"></span>` : nothing}
            </button>`
          : nothing
      }
      <div class="heading" dir="auto" role="heading" tabindex="-1" aria-level=${session.options.isStandalone ? 1 : 2}>
        ${titles[view]}
      </div>
      ${view === "chat" && heading && summary?.title ? html`<span class="title muted" dir="auto">${summary.title}</span>` : nothing}
      ${chips.map((chip) => html`<span class="chip">${chip}</span>`)}<span class="spacer"></span>
      ${usable && !menuOpen && view !== "chat" ? renderIconButton("back", t("back"), () => showView("chat")) : nothing}
      ${close ? renderIconButton("close", t("close"), close) : nothing}
    </div>
    ${view === "chat" && session.agent?.scripted ? html`<p class="banner" part="banner">${renderIcon("info")}${t("scripted")}</p>` : nothing}`;
}

function renderLoading({ t }: Context): unknown {
  return html`<p class="loading muted">${renderIcon("spinner")}${t("loading")}</p>`;
}

function renderView(context: Context, view: View, linkedApprovalId?: string): unknown {
  const { session } = context;
  const { thread } = session;
  if (view === "account") return renderAccountView(context);
  if (view === "inbox")
    return keyed(
      linkedApprovalId,
      html`<bridle-inbox
        .context=${context}
        .approvals=${session.inbox}
        .status=${session.inboxStatus}
        .workspace=${session.params.workspace}
        .linkedApprovalId=${linkedApprovalId}
      ></bridle-inbox>`,
    );
  if (thread.loading) return html`<div class="scroller">${renderLoading(context)}</div>`;
  if (thread.turns.length || thread.pendingDraft) {
    return keyed(
      thread,
      html`<bridle-transcript
        .context=${context}
        .thread=${thread}
        .targetRunId=${thread.targetRunId}
        .turns=${thread.turns}
        .pendingDraft=${thread.pendingDraft}
      ></bridle-transcript>`,
    );
  }
  return renderWelcome(context);
}

/** In other views the composer is hidden rather than removed. */
function renderComposer(context: Context, hidden: boolean): unknown {
  const { activeTurn } = context.session.thread;
  return html`<bridle-composer
    .context=${context}
    .thread=${context.session.thread}
    ?hidden=${hidden}
    ?running=${Boolean(activeTurn && !awaitsOnlyApprovers(activeTurn))}
    ?approving=${hasOwnApproval(activeTurn)}
  ></bridle-composer>`;
}
