import type { ReactiveController } from "lit";
import { exceedsLimits, maxFileCount, maxFileMebibytes, readAsBase64, type DraftFile } from "../state/files";
import type { Thread } from "../state/thread";
import type { Component } from "./component";

/** The files of the message being written. They are picked, pasted, or dropped anywhere on the chat. */
export class FileSelection implements ReactiveController {
  error = "";
  /** Resolves once the files that were added so far have been read. */
  pendingReads: Promise<void> = Promise.resolve();
  private dropListeners?: AbortController;

  constructor(private readonly host: Component & { thread: Thread }) {
    host.addController(this);
  }

  hostConnected(): void {
    const options = { signal: (this.dropListeners = new AbortController()).signal };
    const root = this.host.getRootNode();
    const allowDrop = (event: Event) => (event as DragEvent).dataTransfer?.types.includes("Files") && event.preventDefault();
    root.addEventListener("dragover", allowDrop, options);
    root.addEventListener("drop", (event) => this.addFiles(event, (event as DragEvent).dataTransfer?.files), options);
  }

  hostDisconnected(): void {
    this.dropListeners?.abort();
  }

  getFiles({ id } = this.host.thread): DraftFile[] {
    return this.host.context.session.drafts.get(id).files;
  }

  setFiles(files: DraftFile[], { id } = this.host.thread): void {
    const { drafts } = this.host.context.session;
    drafts.set(id, { ...drafts.get(id), files });
    this.error = "";
    this.host.requestUpdate();
  }

  readonly handlePaste = (event: ClipboardEvent): void => {
    const { types = [], files } = event.clipboardData ?? {};
    // Office applications copy text together with an image of it, and file managers copy a file's name with the file.
    const isCopiedText = types.includes("text/plain") && [...(files ?? [])].every((file) => file.type.startsWith("image/"));
    if (!isCopiedText) this.addFiles(event, files);
  };

  readonly handleInput = (event: Event): void => {
    const picker = event.target as HTMLInputElement;
    this.addFiles(event, picker.files);
    picker.value = "";
  };

  private addFiles(event: Event, list: FileList | null | undefined): void {
    if (!list?.length) return;
    event.preventDefault();
    const [files, { thread }] = [[...list], this.host];
    this.pendingReads = this.pendingReads.then(() => this.readFiles(files, thread));
  }

  private async readFiles(files: File[], thread: Thread): Promise<void> {
    const { t } = this.host.context;
    const errors: string[] = [];
    for (const file of files) {
      const { name, type: mime, size } = file;
      if (exceedsLimits([...this.getFiles(thread), file])) {
        errors.push(t("tooManyFiles", { name, count: maxFileCount, size: maxFileMebibytes }));
        continue;
      }
      const data = await readAsBase64(file).catch(() => ""); // a directory, for instance
      if (data) this.setFiles([...this.getFiles(thread), { name, mime, size, data }], thread);
      else errors.push(t("emptyFile", { name }));
    }
    this.error = errors.join(" ");
    this.host.requestUpdate();
  }
}
