import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { live } from "lit/directives/live.js";
import { acceptedTypes, type DraftFile } from "../state/files";
import { renderDraftFiles } from "./attachments";
import { FileSelection } from "./file-selection";
import { isHttpError, type Draft, type Thread } from "../state/thread";
import "./commands";
import { renderDiscardConfirmation } from "./discard-confirmation";
import { renderIcon, renderIconButton } from "./icons";
import { defineElement, Component } from "./component";
import { renderNotice } from "./text";

/** The message input. If sending fails, the text and files are restored. */
@defineElement("bridle-composer")
export class Composer extends Component {
  @property({ type: Boolean }) running = false;
  @property({ type: Boolean }) approving = false;
  /** The chat whose draft is shown. */
  @property({ attribute: false }) thread!: Thread;
  @state() private isConfirmingDiscard = false;
  private readonly selection = new FileSelection(this);

  override focus(): void {
    this.querySelector("textarea")?.focus();
  }

  private get text(): string {
    return this.context.session.drafts.get(this.thread.id).text;
  }

  private set text(text: string) {
    this.updateDraft((draft) => ({ ...draft, text }));
  }

  private updateDraft(update: (draft: Draft) => Draft, { id } = this.thread): void {
    const { drafts } = this.context.session;
    drafts.set(id, update(drafts.get(id)));
    this.requestUpdate();
  }

  private get isEmpty(): boolean {
    return !this.text.trim() && !this.selection.getFiles().length;
  }

  private async sendDraft(event: Event, mayDiscard = false): Promise<void> {
    event.preventDefault();
    await this.selection.pendingReads;
    this.isConfirmingDiscard = this.approving && !mayDiscard && !this.isEmpty;
    if (this.isEmpty || this.isConfirmingDiscard) return;
    const [{ text, thread }, files] = [this, this.selection.getFiles()];
    this.text = "";
    this.selection.setFiles([]);
    this.focus();
    if (await this.context.session.sendMessage({ text: text.trim(), files })) return;
    this.updateDraft(
      (draft) => ({ text: [text, draft.text].filter(Boolean).join("\n"), files: [...files, ...draft.files] }),
      thread,
    );
  }

  private readonly handleKeyDown = (event: KeyboardEvent) => {
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- in Safari only keyCode identifies the Enter that confirms an IME candidate
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key === "Enter" && !event.shiftKey && !composing) void this.sendDraft(event);
    if (event.key === "ArrowUp") this.querySelector<HTMLElement>("bridle-commands button:last-of-type")?.focus();
  };

  private readonly handleCommandSelected = ({ detail }: CustomEvent<string>) => {
    this.text = detail;
    this.focus();
  };

  private readonly removeFile = (file: DraftFile) => {
    this.selection.setFiles(this.selection.getFiles().filter((other) => other !== file));
    const { session } = this.context;
    if (isHttpError(session.error, 400, "unreadable_file")) session.clearError();
    this.focus();
  };

  private readonly cancelRun = () => {
    this.focus();
    void this.context.session.cancelRun();
  };

  private readonly keepApproval = () => {
    this.isConfirmingDiscard = false;
    this.focus();
  };

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("approving") || changed.has("thread")) this.isConfirmingDiscard = false;
  }

  protected override updated(changed: PropertyValues): void {
    if (changed.has("isConfirmingDiscard")) this.querySelector<HTMLElement>(".keep")?.focus();
    const textarea = this.querySelector("textarea");
    if (!textarea) return;
    textarea.style.height = "";
    if (this.text) textarea.style.height = `${textarea.scrollHeight}px`;
  }

  protected override render(): unknown {
    const { t } = this.context;
    return html`${this.selection.error ? html`<div role="alert">${renderNotice("warning", this.selection.error)}</div>` : nothing}
      ${/^\/\S*$/.test(this.text) ? html`<bridle-commands .context=${this.context} .query=${this.text} @command-selected=${this.handleCommandSelected}></bridle-commands>` : nothing}
      ${this.isConfirmingDiscard ? renderDiscardConfirmation(t, this.keepApproval, (event) => this.sendDraft(event, true)) : nothing}
      <form class="composer" part="composer" @submit=${(event: Event) => this.sendDraft(event)}>
        ${renderDraftFiles(t, this.selection.getFiles(), this.removeFile)}
        <input type="file" hidden multiple accept=${acceptedTypes} @change=${this.selection.handleInput} />
        ${renderIconButton("paperclip", t("attach"), () => this.querySelector("input")?.click())}
        <textarea
          rows="1"
          dir="auto"
          enterkeyhint="send"
          aria-label=${t("message")}
          placeholder=${t(this.approving ? "placeholderWaiting" : this.running ? "placeholderSteer" : "placeholder")}
          .value=${live(this.text)}
          @input=${(event: Event) => (this.text = (event.target as HTMLTextAreaElement).value)}
          @keydown=${this.handleKeyDown}
          @paste=${this.selection.handlePaste}
        ></textarea>
        ${this.running ? renderIconButton("stop", t("stop"), this.cancelRun, "stop") : nothing}
        <button
          class="icon-button send"
          part="send"
          aria-label=${t("send")}
          title=${t("send")}
          ?disabled=${this.isEmpty}
          ?hidden=${this.running && this.isEmpty}
        >
          ${renderIcon("send")}
        </button>
      </form>`;
  }
}
