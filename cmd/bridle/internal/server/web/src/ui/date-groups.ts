import type { Translate } from "./labels";

const monthFormat = new Intl.DateTimeFormat(undefined, { month: "long", year: "numeric" });

/** Returns the history heading for `date`, by calendar days in the browser's time zone. */
export function formatDateGroup(t: Translate, date: Date, now: Date): string {
  const getDayNumber = (day: Date) => Date.UTC(day.getFullYear(), day.getMonth(), day.getDate()) / 86_400_000;
  const ageInDays = getDayNumber(now) - getDayNumber(date);
  if (ageInDays <= 0) return t("today");
  if (ageInDays === 1) return t("yesterday");
  if (ageInDays <= 30) return t("previousDays", { count: ageInDays <= 7 ? 7 : 30 });
  return monthFormat.format(date);
}
