import { LabelledError } from "../state/errors";
import type { Session } from "../state/session";
import { StorageItem } from "../state/storage";
import type { Thread } from "../state/thread";

const getFragmentValue = (name: string) => new URLSearchParams(location.hash.slice(1)).get(name) ?? undefined;

/** Binds the page's URL fragment, `#conversation=ID`, to the open conversation. */
export class Address {
  /** The fragment that the page was loaded with applies to its first session only. A later one may be another user's. */
  private initialId = getFragmentValue("conversation");
  private signInOutcome = getFragmentValue("sign-in");
  private session?: Session;
  /** The open thread and its fragment at the latest update. */
  private thread?: Thread;
  private fragment?: string;

  /** Starts `session` with the linked conversation. A link that needs a sign-in is stored, since that may navigate away. */
  async startSession(session: Session): Promise<void> {
    const storedLink = getStoredLink(session);
    const [linkedId, signInOutcome] = [this.initialId, this.signInOutcome];
    this.initialId = this.signInOutcome = undefined;
    await session.start(() => linkedId ?? (session.signedIn ? storedLink.get() : undefined));
    if (!session.ready) {
      this.initialId = linkedId;
      return;
    }
    if (session.signedIn) storedLink.set(undefined);
    this.storeUnopenedLink(session, linkedId);
    if (signInOutcome) session.error = new LabelledError(signInOutcome === "declined" ? "signInDeclined" : "signInFailed");
    [this.session, this.thread, this.fragment] = [session, session.thread, undefined];
    session.options.onChange();
  }

  /** Opens the conversation that the fragment names, and returns false if the fragment is not one of this class's. */
  followFragment(): boolean {
    const { session } = this;
    const id = getFragmentValue("conversation");
    if (!session || (location.hash.length > 1 && !id)) return false;
    if (id !== session.thread.id) void session.openConversation(id).then(() => this.storeUnopenedLink(session, id));
    [this.thread, this.fragment] = [session.thread, location.hash];
    return true;
  }

  /** Adds a history entry if the user has opened another chat, and otherwise corrects the current entry. */
  updateFragment(session: Session): void {
    if (session !== this.session || getFragmentValue("approval")) return;
    const { thread } = session;
    const fragment = thread.id ? `#${new URLSearchParams({ conversation: thread.id }).toString()}` : "";
    // A render can precede the hashchange event of a navigation, whose fragment must not be overwritten.
    if (fragment !== this.fragment && fragment !== location.hash) {
      history[thread === this.thread ? "replaceState" : "pushState"](null, "", location.pathname + location.search + fragment);
    }
    [this.thread, this.fragment] = [thread, fragment];
  }

  private storeUnopenedLink(session: Session, id: string | undefined): void {
    if (!id || session.signedIn || session.thread.id) return;
    getStoredLink(session).set(id);
    session.error = new LabelledError("signInForChat");
    session.options.onChange();
  }
}

function getStoredLink(session: Session): StorageItem {
  return new StorageItem("sessionStorage", `bridle linked conversation ${session.client.server}`);
}
