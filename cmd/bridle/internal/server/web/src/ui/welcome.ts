import { html, nothing } from "lit";
import type { ConversationParams } from "../client/client";
import { renderSampleUsers } from "./account";
import { renderIcon } from "./icons";
import type { Context } from "./component";
import { formatName } from "./text";

/** Renders a conversation before its first message: the parameters that can be selected, and the starters. */
export function renderWelcome(context: Context): unknown {
  const { t, session } = context;
  const { agent, agents, me } = session;
  const sendStarter = (text: string, { target }: Event) => {
    target?.dispatchEvent(new Event("answered", { bubbles: true }));
    void session.sendMessage({ text, files: [] });
  };
  return html`<div class="scroller">
    <div class="column welcome" part="welcome">
      <div class="hero-icon">${renderIcon("chat")}</div>
      ${agent ? html`<h2>${t("greeting")}</h2>` : html`<p class="lead">${t("noAgent")}</p>`}
      ${agent?.description ? html`<p class="lead">${t("serverText", { text: agent.description })}</p>` : nothing}
      <div class="pickers">
        ${renderPicker(context, "workspace", me.user?.workspaces)}
        ${renderPicker(
          context,
          "agent",
          agents.map(({ name }) => name),
        )}
        ${renderPicker(context, "persona", agent?.personas)}
      </div>
      <div class="starters">
        ${agent?.starters.map((text) => t("serverText", { text })).map((text) => html`<button part="starter" @click=${(event: Event) => sendStarter(text, event)}>${text}</button>`)}
      </div>
      ${session.signedIn ? nothing : renderSampleUsers(context)}
    </div>
  </div>`;
}

export function renderPicker(
  { t, session }: Context,
  param: keyof ConversationParams,
  names: string[] | null | undefined,
): unknown {
  if (!names || names.length < 2 || session.options.fixedParams[param]) return nothing;
  return html`<label class="picker">
    <span>${t(param)}</span>
    <select @change=${(event: Event) => session.updateParams({ [param]: (event.target as HTMLSelectElement).value })}>
      ${names.map((name) => html`<option value=${name} .selected=${name === session.params[param]}>${param === "workspace" ? t("serverText", { text: name }) : formatName(t, name)}</option>`)}
    </select>
  </label>`;
}
