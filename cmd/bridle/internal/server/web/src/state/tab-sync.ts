import { StorageItem } from "./storage";

/** Notifies the browser's other tabs of a change to a conversation. The notification has no data, since a tab may have another user. */
export class TabSync {
  private readonly key: string;
  private readonly lifetime = new AbortController();

  constructor(server: string, onChange: () => void) {
    this.key = `bridle activity ${server}`;
    const handleStorage = ({ key, newValue }: StorageEvent) => {
      if (key === this.key && newValue) onChange();
    };
    window.addEventListener("storage", handleStorage, { signal: this.lifetime.signal });
  }

  notifyOtherTabs(): void {
    const item = new StorageItem("localStorage", this.key);
    item.set("changed");
    item.set(undefined);
  }

  close(): void {
    this.lifetime.abort();
  }
}
