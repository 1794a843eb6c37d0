import { html, nothing } from "lit";
import { property, state } from "lit/decorators.js";
import { repeat } from "lit/directives/repeat.js";
import type { Approval, Attachment, Image, Run } from "../client/client";
import { decodeBase64, isImage, readAsBase64, type DraftFile } from "../state/files";
import { Component, defineElement, type Context } from "./component";
import { renderIcon, renderIconButton } from "./icons";
import type { Translate } from "./labels";
import { renderError, renderEscapedText, renderNotice, renderThumbnail } from "./text";

function formatSize(byteCount: number): string {
  const [value, unit] = byteCount < 1e6 ? [Math.max(byteCount / 1e3, 0.1), "kilobyte"] : [byteCount / 1e6, "megabyte"];
  return new Intl.NumberFormat(undefined, { style: "unit", unit, maximumFractionDigits: value < 10 ? 1 : 0 }).format(value);
}

function renderFileLabel(t: Translate, { name, size }: { name: string; size: number }): unknown {
  return html`${renderIcon("document")}<bdi class="file-name">${renderEscapedText(t, name)}</bdi>
    <span class="file-size">${formatSize(size)}</span>`;
}

/** A file of a message: an image once it is scrolled into view, and otherwise a button that downloads it. */
@defineElement("bridle-attachment")
export class AttachmentView extends Component {
  @property({ attribute: false }) file!: Attachment | DraftFile;
  @state() private imageData?: string;
  @state() private error: unknown;

  private readonly observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    this.observer.disconnect();
    this.loadImage().catch(() => undefined); // the download button remains
  });

  override connectedCallback(): void {
    super.connectedCallback();
    if (isImage(this.file) && !this.imageData) this.observer.observe(this);
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.observer.disconnect();
  }

  private async loadImage(): Promise<void> {
    this.imageData = "data" in this.file ? this.file.data : await readAsBase64(await this.loadContent());
  }

  private async loadContent(): Promise<Blob> {
    return "data" in this.file ? decodeBase64(this.file.data) : this.context.session.client.file(this.file.id);
  }

  private readonly downloadFile = async () => {
    try {
      // An object URL has the page's origin, so it must not have a type that a browser renders.
      const href = URL.createObjectURL(new Blob([await this.loadContent()], { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), { href, download: this.file.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      this.error = undefined;
    } catch (error) {
      this.error = error;
    }
  };

  protected override render(): unknown {
    const { t } = this.context;
    if (this.imageData) return renderThumbnail(t, { ...this.file, data: this.imageData }, () => (this.imageData = ""));
    return html`<button type="button" class="file" part="attachment" title=${t("download")} @click=${this.downloadFile}>
        ${renderFileLabel(t, this.file)}
      </button>
      ${renderError(t, this.error)}`;
  }
}

/** `files` are those of a message that this page sent. `images` are those that an earlier version stored inline. */
export interface MessageFiles {
  attachments?: Attachment[];
  files?: DraftFile[];
  images?: Image[];
}

export function renderMessageFiles(context: Context, { attachments, files, images = [] }: MessageFiles): unknown {
  const list: (Attachment | DraftFile)[] = attachments ?? files ?? [];
  if (!list.length && !images.length) return nothing;
  return html`<div class="files">
    ${images.map((image) => renderThumbnail(context.t, image))}
    ${repeat(
      list,
      (file, index) => ("id" in file ? `${file.id} ${index}` : file),
      (file) => html`<bridle-attachment .context=${context} .file=${file}></bridle-attachment>`,
    )}
  </div>`;
}

export function renderDraftFiles(t: Translate, files: readonly DraftFile[], removeFile: (file: DraftFile) => void): unknown {
  if (!files.length) return nothing;
  return html`<div class="files">
    ${files.map(
      (file) =>
        html`<div class="attachment">
          ${isImage(file) ? renderThumbnail(t, file) : html`<span class="file" part="attachment">${renderFileLabel(t, file)}</span>`}
          ${renderIconButton("close", t("removeFile", { name: file.name }), () => removeFile(file))}
        </div>`,
    )}
  </div>`;
}

/** Names the file that each reference in an approval's arguments sends. */
export function renderApprovalFiles(t: Translate, { attachments }: Approval): unknown {
  if (!attachments?.length) return nothing;
  return html`<div class="files" role="group" aria-label=${t("filesToSend")}>
    ${attachments.map(
      (file) => html`<span class="file" part="attachment">${renderFileLabel(t, file)}<code>${file.reference}</code></span>`,
    )}
  </div>`;
}

export function renderUnseenFiles(t: Translate, { unseen_attachments = [] }: Run): unknown {
  return unseen_attachments.map(({ name, unreadable }) =>
    renderNotice("warning", unreadable ? t("fileNotRead", { name, reason: unreadable }) : t("imageNotSeen", { name })),
  );
}
