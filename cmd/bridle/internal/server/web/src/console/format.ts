import { html } from "lit";
import type { Outcome } from "./api";
import type { Translate } from "./labels";
import { renderBadge, type Tone } from "./view";

export const absentValue = "–";

function createFormatter(options: Intl.NumberFormatOptions): (value: number) => string {
  const format = new Intl.NumberFormat(undefined, options);
  return (value) => format.format(value);
}

export const formatCount = createFormatter({});
export const formatCompactCount = createFormatter({ notation: "compact" });
export const formatPercent = createFormatter({ style: "percent", maximumFractionDigits: 1 });
const formatLargeCost = createFormatter({ style: "currency", currency: "USD" });
const formatSmallCost = createFormatter({
  style: "currency",
  currency: "USD",
  minimumSignificantDigits: 2,
  maximumSignificantDigits: 2,
});

export function formatCost(cost: number): string {
  return cost > 0 && cost < 0.1 ? formatSmallCost(cost) : formatLargeCost(cost);
}

const durationSizes = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000, millisecond: 1 };
const durationUnits = Object.entries(durationSizes).map(([unit, size]) => {
  const options: Intl.NumberFormatOptions =
    size > 1000 ? { unitDisplay: "short", maximumFractionDigits: 1 } : { unitDisplay: "narrow", maximumSignificantDigits: 3 };
  return { size, format: createFormatter({ style: "unit", unit, ...options }) };
});

/** Returns the distance between the ticks of an axis up to `maxMilliseconds`, as a round number of some unit. */
export function getDurationTickSize(maxMilliseconds: number): number | undefined {
  const candidates = durationUnits.flatMap(({ size }) => [1, 2, 5, 10, 20].map((factor) => factor * size));
  return maxMilliseconds < 2000 ? undefined : candidates.sort((a, b) => a - b).find((size) => 4 * size >= maxMilliseconds);
}

export function formatDuration(milliseconds: number): string {
  const unit = durationUnits.find(({ size }) => milliseconds >= size || size === 1);
  return unit?.format(Math.round(milliseconds) / unit.size) ?? absentValue;
}

const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const timeFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const fullTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

export function formatDay(date: string): string {
  return dayFormat.format(new Date(date));
}

/** A time more than 300 days ago is shown as a date with its year. */
export function renderTime(timestamp: string): unknown {
  const date = new Date(timestamp);
  const isRecent = Math.abs(Date.now() - date.getTime()) < 300 * 86_400_000;
  const text = isRecent ? timeFormat.format(date) : date.toLocaleDateString(undefined, { dateStyle: "medium" });
  return html`<time datetime=${timestamp} title=${fullTimeFormat.format(date)}>${text}</time>`;
}

export const outcomeTones: Record<Outcome, Tone> = {
  completed: "success",
  failed: "danger",
  unknown_write: "warning",
  exhausted: "limit",
  cancelled: "neutral",
  waiting: "info",
  running: "info",
};

export function renderOutcome(t: Translate, outcome: Outcome): unknown {
  return renderBadge(outcomeTones[outcome], t(`outcome.${outcome}`));
}
