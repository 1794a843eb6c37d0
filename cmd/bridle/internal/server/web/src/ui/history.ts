import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { repeat } from "lit/directives/repeat.js";
import type { ConversationSummary, Page } from "../client/client";
import { defineElement, Component } from "./component";
import { formatDateGroup } from "./date-groups";
import { renderIcon, renderIconButton } from "./icons";
import { renderError } from "./text";

const searchDebounceMilliseconds = 200;
const maxTitleLength = 200;

/** Preserves the length of `text`, so that an offset applies to both. */
function removeDiacritics(text: string): string {
  return text.replace(
    /[\u00c0-\u1fff]/g,
    (character) => /^.(?=[\u0300-\u036f])/.exec(character.normalize("NFD"))?.[0] ?? character,
  );
}

/** The user's chats by date, with search, rename and delete. */
@defineElement("bridle-history")
export class History extends Component {
  @property({ attribute: false }) history: ConversationSummary[] = [];
  @property({ attribute: false }) currentId?: string;
  @property({ attribute: false }) openConversation!: (id: string, runId?: string) => void;
  @state() private query = "";
  /** Undefined without a query, and until the first response. */
  @state() private results?: Page<ConversationSummary>;
  @state() private error: unknown;
  @state() private rowAction?: { id: string; type: "rename" | "delete" };

  private searchSequence = 0;
  private searchTimer?: number;

  protected override willUpdate(changed: PropertyValues): void {
    if (!changed.has("query")) return;
    this.searchSequence++;
    clearTimeout(this.searchTimer);
    if (this.query.trim()) this.searchTimer = window.setTimeout(() => void this.searchChats(), searchDebounceMilliseconds);
    else this.results = this.error = undefined;
  }

  protected override updated(changed: PropertyValues): void {
    if (!changed.has("rowAction")) return;
    const previous = changed.get("rowAction") as History["rowAction"];
    const editor = this.querySelector<HTMLElement>(".rename, .cancel-delete");
    if (editor instanceof HTMLInputElement) editor.select();
    if (editor) editor.focus();
    else if (previous && !(this.getRootNode() as ShadowRoot).activeElement) {
      this.querySelector<HTMLElement>(`[data-id="${CSS.escape(previous.id)}"] .item`)?.focus();
    }
  }

  private async searchChats(cursor?: string): Promise<void> {
    const sequence = ++this.searchSequence;
    const previousItems = (cursor && this.results?.items) || [];
    try {
      const { items, next } = await this.context.session.listConversations({ q: this.query, cursor });
      if (sequence !== this.searchSequence) return;
      [this.results, this.error] = [{ items: [...previousItems, ...items], next }, undefined];
      if (next && !items.length) await this.searchChats(next); // the server filters a page by agent after selecting it
    } catch (error) {
      if (sequence === this.searchSequence) this.error = error;
    }
  }

  /** Closes the row's editor after `change`, which returns whether it succeeded. */
  private async applyRowChange(change: Promise<boolean>): Promise<void> {
    const { rowAction } = this;
    const succeeded = await change;
    if (succeeded && this.results) await this.searchChats();
    if (this.rowAction === rowAction) this.rowAction = undefined;
  }

  private readonly handleKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Escape" || event.isComposing || !(this.rowAction ?? this.query)) return;
    event.stopPropagation(); // Escape otherwise closes the menu or the launcher
    if (this.rowAction) this.rowAction = undefined;
    else this.query = "";
  };

  protected override render(): unknown {
    const { t, session } = this.context;
    const { results } = this;
    const summaries = results?.items ?? this.history;
    const now = new Date();
    const groups = new Map<string, ConversationSummary[]>();
    for (const summary of summaries) {
      const name = formatDateGroup(t, new Date(summary.updated), now);
      groups.set(name, [...(groups.get(name) ?? []), summary]);
    }
    const cursor = results ? results.next : session.historyCursor;
    const loadMore = () => (results?.next ? this.searchChats(results.next) : session.loadMoreHistory());
    return html`<label class="search" ?hidden=${!this.history.length && !this.query} @keydown=${this.handleKeyDown}>
        ${renderIcon("search")}
        <input
          type="search"
          dir="auto"
          maxlength="200"
          aria-label=${t("search")}
          placeholder=${t("search")}
          .value=${this.query}
          @input=${(event: Event) => (this.query = (event.target as HTMLInputElement).value)}
        />
      </label>
      <div class="history" part="history" role="group" aria-label=${t("history")} @keydown=${this.handleKeyDown}>
        ${renderError(t, this.error)}
        ${repeat(
          groups,
          ([name]) => name,
          ([name, items]) =>
            html`<p class="caption">${name}</p>
              <ul aria-label=${name}>
                ${repeat(
                  items,
                  ({ id }) => id,
                  (summary) => html`<li data-id=${summary.id}>${this.renderRow(summary)}</li>`,
                )}
              </ul>`,
        )}
        <p class="muted none" aria-live="polite">
          ${summaries.length || cursor ? nothing : t(results ? "noResults" : "noHistory")}
        </p>
        ${cursor ? html`<button class="item muted" @click=${loadMore}>${t("more")}</button>` : nothing}
      </div>`;
  }

  private renderRow(summary: ConversationSummary): unknown {
    const { t } = this.context;
    const { id, title = t("untitled"), status, match } = summary;
    if (this.rowAction?.id === id)
      return this.rowAction.type === "rename" ? this.renderTitleInput(id, title) : this.renderDeleteConfirmation(id);
    return html`<button
        class="item"
        aria-current=${id === this.currentId ? "page" : nothing}
        @click=${() => this.openConversation(id, match?.run)}
      >
        <span class="row-text">
          <span class="title" dir="auto">${this.highlightTerms(title)}</span>
          ${match && match.text !== title ? html`<span class="excerpt" dir="auto">${this.highlightTerms(match.text)}</span>` : nothing}
        </span>
        ${status === "waiting" ? html`<span class="dot" aria-hidden="true" title=${t("callWaiting")}></span><span class="visually-hidden">${t("callWaiting")}</span>` : nothing}
      </button>
      <span class="row-actions">
        ${renderIconButton("edit", t("renameNamed", { title }), () => (this.rowAction = { id, type: "rename" }))}
        ${renderIconButton("trash", t("deleteNamed", { title }), () => (this.rowAction = { id, type: "delete" }))}
      </span>`;
  }

  private highlightTerms(text: string): unknown {
    const terms =
      this.results &&
      removeDiacritics(this.query)
        .match(/[^\s"]+/g)
        ?.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    if (!terms) return text;
    let offset = 0;
    return removeDiacritics(text)
      .split(new RegExp(`(${terms.join("|")})`, "iu"))
      .map(({ length }, index) => {
        const part = text.slice(offset, (offset += length));
        return index % 2 ? html`<b>${part}</b>` : part;
      });
  }

  /** Enter and a loss of focus save the title. Escape discards it. */
  private renderTitleInput(id: string, title: string): unknown {
    const { t, session } = this.context;
    const saveTitle = ({ target }: Event) => {
      const input = target as HTMLInputElement;
      if (this.rowAction?.id !== id || input.readOnly) return;
      input.readOnly = true;
      if (!input.value.trim() || input.value === title) this.rowAction = undefined;
      else void this.applyRowChange(session.renameConversation(id, input.value));
    };
    const handleKeyDown = (event: KeyboardEvent) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault(); // or the key would click the row, which gets the focus
      saveTitle(event);
    };
    return html`<input
      class="rename"
      dir="auto"
      maxlength=${maxTitleLength}
      aria-label=${t("chatTitle")}
      value=${title}
      @keydown=${handleKeyDown}
      @blur=${saveTitle}
    />`;
  }

  private renderDeleteConfirmation(id: string): unknown {
    const { t, session } = this.context;
    return html`<div class="confirm" role="group" aria-label=${t("confirmDelete")}>
      <span>${t("confirmDelete")}</span>
      <button class="button destructive" @click=${() => this.applyRowChange(session.deleteConversation(id))}>
        ${t("delete")}
      </button>
      <button class="button cancel-delete" @click=${() => (this.rowAction = undefined)}>${t("cancel")}</button>
    </div>`;
  }
}
