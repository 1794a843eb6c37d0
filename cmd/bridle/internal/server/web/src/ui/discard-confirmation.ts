import { html } from "lit";
import type { Translate } from "./labels";

/** Asks before a message rejects the user's own pending approval. */
export function renderDiscardConfirmation(t: Translate, onKeep: () => void, onDiscard: (event: Event) => unknown): unknown {
  const handleKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Escape") return;
    event.stopPropagation(); // Escape otherwise closes the launcher
    onKeep();
  };
  return html`<div
    class="card discard"
    part="card"
    role="alertdialog"
    aria-label=${t("discardQuestion")}
    @keydown=${handleKeyDown}
  >
    <div>
      <p class="card-title">${t("discardQuestion")}</p>
      <p class="muted">${t("discardNote", { approve: t("approve") })}</p>
    </div>
    <div class="actions">
      <button class="button primary keep" part="button" @click=${onKeep}>${t("keepRequest")}</button>
      <button class="button" part="button" @click=${onDiscard}>${t("discardAndSend")}</button>
    </div>
  </div>`;
}
