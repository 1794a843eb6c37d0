/** The query parameters of a page, which are also those of its API route. */
export type Query = Record<string, string | undefined>;

export interface Address {
  /** The path after `operator/`: "", "runs", "runs/ID", "variants" or "agents". */
  path: string;
  query: Query;
}

/** The server's base URL, which includes any proxy prefix. */
export const serverUrl = new URL(".", (document.currentScript as HTMLScriptElement).src).href;
const consolePath = new URL("operator", serverUrl).pathname;

export const dayMilliseconds = 86_400_000;

/** Returns undefined if `href` is outside the console. */
export function parseAddress(href: string): Address | undefined {
  const { origin, pathname, searchParams } = new URL(href);
  if (origin !== location.origin || !`${pathname}/`.startsWith(`${consolePath}/`)) return undefined;
  return { path: pathname.slice(consolePath.length + 1), query: Object.fromEntries(searchParams) };
}

/** Omits undefined values, and keeps empty ones. */
export function encodeQuery(query: Query): string {
  const entries = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return entries.length ? `?${new URLSearchParams(entries).toString()}` : "";
}

export function buildHref(path: string, query: Query = {}): string {
  return consolePath + (path && `/${path}`) + encodeQuery(query);
}

export function buildRunHref(runId: string): string {
  return buildHref(`runs/${encodeURIComponent(runId)}`);
}

export function navigateTo(href: string): void {
  history.pushState(null, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Returns the UTC date that is `dayCount` days after `date`, as YYYY-MM-DD. */
export function addDays(date: string | number, dayCount: number): string {
  return new Date(new Date(date).getTime() + dayCount * dayMilliseconds).toISOString().slice(0, 10);
}

/** Returns `text` if it is a date as YYYY-MM-DD. `since` and `until` may also be timestamps or ages. */
export function matchDate(text: string | undefined): string | undefined {
  return text && /^\d{4}-\d\d-\d\d$/.test(text) && !isNaN(Date.parse(text)) ? text : undefined;
}

/** Adds the last 30 days to a query that has no period. An empty `since` means all time. */
export function applyDefaultPeriod(query: Query): Query {
  return "since" in query || "until" in query ? query : { ...query, since: addDays(Date.now(), -29) };
}
