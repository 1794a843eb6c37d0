/** One item in browser storage. Where storage is blocked, as in some iframes, `set` does nothing. */
export class StorageItem {
  constructor(
    private readonly storage: "localStorage" | "sessionStorage",
    private readonly key: string,
  ) {}

  get(): string | undefined {
    try {
      return window[this.storage].getItem(this.key) ?? undefined;
    } catch {
      return undefined;
    }
  }

  /** Returns undefined unless the item is valid JSON. */
  getJson(): unknown {
    try {
      return JSON.parse(this.get() ?? "");
    } catch {
      return undefined;
    }
  }

  setJson(value: object | undefined): void {
    this.set(value && JSON.stringify(value));
  }

  set(value: string | undefined): void {
    try {
      if (value) window[this.storage].setItem(this.key, value);
      else window[this.storage].removeItem(this.key);
    } catch {
      // Storage is blocked.
    }
  }
}
