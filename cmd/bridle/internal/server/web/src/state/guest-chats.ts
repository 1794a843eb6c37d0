import { BridleError, type Bridle, type ConversationParams } from "../client/client";
import { Drafts } from "./drafts";
import { StorageItem } from "./storage";

/**
 * The conversations that a guest has used in this tab, which move to the account that they sign in to. A guest's
 * token outlives the tab, so its other conversations may be those of another person at the same browser.
 */
export class GuestChats {
  private readonly storage: StorageItem;

  constructor(private readonly client: Bridle) {
    this.storage = new StorageItem("sessionStorage", `bridle guest chats ${client.server}`);
  }

  add(conversationId: string): void {
    this.storage.setJson([...this.listIds().filter((id) => id !== conversationId), conversationId]);
  }

  /** Transfers them and their drafts to the client's user, and returns the id of the one that was used last. */
  async transferAll(guestToken: string | undefined, params: ConversationParams, drafts: Drafts): Promise<string | undefined> {
    const guestDrafts = new Drafts(this.client.server, undefined);
    drafts.moveDraft(guestDrafts, undefined, undefined);
    if (!guestToken) return undefined;
    const retryIds: string[] = [];
    let latestId: string | undefined;
    for (const id of this.listIds()) {
      try {
        await this.client.transferConversation(id, guestToken, params);
        drafts.moveDraft(guestDrafts, id, id);
        latestId = id;
      } catch (error) {
        if (!(error instanceof BridleError) || error.status >= 429) retryIds.push(id);
      }
    }
    this.storage.setJson(retryIds.length ? retryIds : undefined);
    return latestId;
  }

  clear(): void {
    this.storage.set(undefined);
  }

  private listIds(): string[] {
    return (this.storage.getJson() as string[] | undefined) ?? [];
  }
}
