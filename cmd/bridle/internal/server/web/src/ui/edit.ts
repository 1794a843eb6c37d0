import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import type { Entry, Run } from "../client/client";
import { renderMessageFiles } from "./attachments";
import { defineElement, Component, type Context } from "./component";
import { renderIcon } from "./icons";
import type { Translate } from "./labels";
import { formatName, renderNotice } from "./text";

/** The message that started a run, with buttons to copy and edit it. */
@defineElement("bridle-editable-message")
export class EditableMessage extends Component {
  @property({ attribute: false }) message!: Entry;
  /** The rendered message. */
  @property({ attribute: false }) content: unknown;
  @state() private isEditing = false;
  @state() private isSending = false;

  private get typedText(): string {
    return this.message.typed_text ?? this.message.text;
  }

  protected override updated(changed: PropertyValues): void {
    if (changed.get("isEditing") === undefined) return;
    const textarea = this.querySelector("textarea");
    (textarea ?? this.querySelector<HTMLElement>(".replace"))?.focus();
    textarea?.setSelectionRange(textarea.value.length, textarea.value.length);
  }

  /** The run that replaces this one removes the element, so it stays in edit mode only after a failure. */
  private async sendEdit(event: Event): Promise<void> {
    event.preventDefault();
    const text = this.querySelector("textarea")?.value.trim();
    if (!text || this.isSending) return;
    this.isSending = true;
    await this.context.session.replaceRun(this.message.run, text);
    this.isSending = false;
  }

  private readonly handleKeyDown = (event: KeyboardEvent) => {
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- in Safari only keyCode identifies the Enter that confirms an IME candidate
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey) void this.sendEdit(event);
    if (event.key !== "Escape") return;
    event.stopPropagation(); // Escape otherwise closes the launcher
    this.isEditing = false;
  };

  protected override render(): unknown {
    const { context, typedText } = this;
    const { t, session } = context;
    if (!this.isEditing) {
      return html`${this.content}
        <div class="message-actions">
          <bridle-copy compact .context=${context} .text=${() => typedText} label=${t("copyMessage")}></bridle-copy>
          <button class="copy replace" aria-label=${t("edit")} title=${t("edit")} @click=${() => (this.isEditing = true)}>
            ${renderIcon("edit")}
          </button>
        </div>`;
    }
    const isLatest = session.thread.turns.at(-1)?.id === this.message.run;
    return html`<form class="editor" part="editor" @submit=${(event: Event) => this.sendEdit(event)}>
      ${renderMessageFiles(context, this.message)}
      <textarea rows="2" dir="auto" aria-label=${t("editedText")} .value=${typedText} @keydown=${this.handleKeyDown}></textarea>
      <div class="editor-actions">
        <span class="muted">${t(isLatest ? "editNote" : "editNoteEarlier")}</span>
        <button type="button" class="button" part="button" @click=${() => (this.isEditing = false)}>${t("cancel")}</button>
        <button class="button primary" part="button" aria-disabled=${this.isSending}>${t("sendEdit")}</button>
      </div>
    </form>`;
  }
}

/** Renders the button that sends the message of `run` again. Styles hide it on all turns but the last. */
export function renderRetryButton({ t, session }: Context, run: Run, isCompact: boolean): unknown {
  return html`<button
    class="${isCompact ? "copy" : "button"} replace retry"
    part=${isCompact ? nothing : "button"}
    title=${t("tryAgain")}
    @click=${() => session.replaceRun(run.id)}
  >
    ${renderIcon("retry")}<span class=${isCompact ? "visually-hidden" : ""}>${t("tryAgain")}</span>
  </button>`;
}

/** Renders the writes of replaced runs, which are no longer in the transcript. */
export function renderReplacedWrites(t: Translate, writes: Run["replaced_writes"]): unknown {
  const renderGroup = (status: "ok" | "unknown") => {
    const actions = [...new Set(writes?.filter((call) => call.status === status).map((call) => formatName(t, call.tool)))].join(
      ", ",
    );
    if (!actions) return nothing;
    return status === "ok"
      ? renderNotice("info", t("notUndone", { actions }))
      : renderNotice("warning", `${actions}: ${t("unknownNote")}`);
  };
  return [renderGroup("ok"), renderGroup("unknown")];
}
