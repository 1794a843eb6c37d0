import { StorageItem } from "./storage";
import type { Draft } from "./thread";

/** The key of a chat that has no conversation yet. */
const newChatKey = "new";

/** One user's unsent messages, by conversation id. Their text is kept in sessionStorage, and their attachments in memory. */
export class Drafts {
  private readonly storage: StorageItem;
  private readonly drafts = new Map<string, Draft>();

  /** `userId` is undefined for a visitor and for a guest, since a visitor becomes a guest with their first message. */
  constructor(server: string, userId: string | undefined) {
    this.storage = new StorageItem("sessionStorage", `bridle drafts ${JSON.stringify([server, userId])}`);
    for (const [key, text] of this.readTexts()) this.drafts.set(key, { text, files: [] });
  }

  get(conversationId = newChatKey): Draft {
    return this.drafts.get(conversationId) ?? { text: "", files: [] };
  }

  set(conversationId = newChatKey, draft?: Draft): void {
    if (draft) this.drafts.set(conversationId, draft);
    else this.drafts.delete(conversationId);
    const texts = this.readTexts(); // another chat element of this tab may have changed them
    if (draft?.text) texts.set(conversationId, draft.text);
    else texts.delete(conversationId);
    this.storage.setJson(texts.size ? [...texts] : undefined);
  }

  /** Moves the draft of `sourceId` in `source` to `targetId`, unless that has one. */
  moveDraft(source: Drafts, sourceId: string | undefined, targetId: string | undefined): void {
    if (!this.get(targetId).text) this.set(targetId, source.get(sourceId));
    source.set(sourceId);
  }

  clear(): void {
    this.drafts.clear();
    this.storage.set(undefined);
  }

  private readTexts(): Map<string, string> {
    return new Map(this.storage.getJson() as [string, string][] | undefined);
  }
}
