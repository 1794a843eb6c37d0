import { html, nothing } from "lit";
import type { Page } from "../client/client";
import { defineElement } from "../ui/component";
import { applyDefaultPeriod, buildHref, type Query } from "./address";
import type { Estimate, VariantComparison, VariantFigures } from "./api";
import "./filters";
import { absentValue, formatCost, formatCount, formatDuration, formatPercent } from "./format";
import type { Translate } from "./labels";
import { renderBadge, renderEmptyState, renderPageHeader, View } from "./view";

const controlName = "default";
/** The server gives no verdict on fewer conversations than this, and so none on fewer runs. */
const minSampleSize = 30;

const metrics = [
  { key: "completion_rate", formatValue: formatPercent, query: {} },
  { key: "positive_rate", formatValue: formatPercent, query: { feedback: "any" } },
  { key: "mean_cost", formatValue: formatCost, query: { sort: "cost" } },
  { key: "median_first_text_ms", formatValue: formatDuration, query: { sort: "first_text" } },
  { key: "median_answer_ms", formatValue: formatDuration, query: { status: "completed", sort: "duration" } },
] as const;

@defineElement("bridle-variants")
export class VariantsView extends View<Page<VariantComparison>> {
  private get query(): Query {
    return applyDefaultPeriod(this.address.query);
  }

  protected fetchData(): Promise<Page<VariantComparison>> {
    return this.fetchJson("variants", this.query);
  }

  protected renderHeader(): unknown {
    return html`${renderPageHeader(this.context.t("variants"))}
      <bridle-filters path="variants" .context=${this.context} .query=${this.query}></bridle-filters>`;
  }

  protected renderData({ items }: Page<VariantComparison>): unknown {
    const { t } = this.context;
    if (!items.length) return renderEmptyState(t("noVariants"), t("noVariantsNote"));
    return html`${items.map((comparison) => renderComparison(t, comparison, { ...this.query, agent: comparison.agent }))}
      <small class="muted">${t("intervalNote")}</small>`;
  }
}

function renderComparison(t: Translate, { agent, variants }: VariantComparison, query: Query): unknown {
  const renderCounts = ({ name, runs, conversations }: VariantFigures) =>
    html`<a href=${buildHref("runs", { ...query, variant: name })}
      ><strong>${name}</strong>
      ${t("runsAndConversations", { runs: formatCount(runs), conversations: formatCount(conversations) })}</a
    >`;
  return html`<section class="box" aria-label=${agent}>
    <h2>${agent}</h2>
    <div class="legend">${variants.map(renderCounts)}</div>
    ${metrics.map((metric) => renderMetric(t, metric, variants, query))}
  </section>`;
}

function renderMetric(
  t: Translate,
  { key, formatValue, query: metricQuery }: (typeof metrics)[number],
  variants: VariantFigures[],
  query: Query,
): unknown {
  const bounds = variants.flatMap(({ [key]: { value, low, high } }) => [value, low, high]).filter((bound) => bound !== undefined);
  const [minimum, maximum] = [Math.min(...bounds), Math.max(...bounds)];
  if (key === "mean_cost" && maximum <= 0) return nothing; // the models have no price
  const scaleValue = (value: number) => (maximum > minimum ? (value - minimum) / (maximum - minimum) : 0.5);
  const control = variants.find(({ name }) => name === controlName)?.[key];
  const renderRow = ({ name, [key]: estimate }: VariantFigures) => {
    const { count, value, low, high, verdict } = estimate;
    const hasInterval = low !== undefined && high !== undefined;
    const tone = verdict ? { better: "success", worse: "danger" }[verdict] : "neutral";
    const style =
      value !== undefined &&
      `--start: ${hasInterval ? scaleValue(low) : 0}; --end: ${hasInterval ? scaleValue(high) : 1}; --value: ${scaleValue(value)}`;
    return html`<li>
      <a class="title" href=${buildHref("runs", { ...query, ...metricQuery, variant: name })}>${name}</a>
      <strong class="number">${value === undefined ? absentValue : formatValue(value)}</strong>
      <span class="interval ${tone}" .style=${style || ""}
        >${style ? html`<i class=${hasInterval ? "" : "striped"}></i><b></b>` : nothing}</span
      >
      <small class="muted"
        >${hasInterval ? `${t("interval", { low: formatValue(low), high: formatValue(high) })} · ` : nothing}${t("sampleSize", { count: formatCount(count) })}</small
      >
      <span class="verdict"
        >${name === controlName ? html`<small class="muted">${t("control")}</small>` : renderVerdict(t, estimate, control)}</span
      >
    </li>`;
  };
  return html`<div class="metric">
    <h3>${t(`metric.${key}`)}</h3>
    <ul>
      ${variants.map(renderRow)}
    </ul>
  </div>`;
}

function renderVerdict(t: Translate, { verdict, count }: Estimate, control: Estimate | undefined): unknown {
  if (verdict) return renderBadge(verdict === "better" ? "success" : "danger", t(`verdict.${verdict}`));
  return renderBadge(
    "neutral",
    t(Math.min(count, control?.count ?? 0) < minSampleSize ? "verdict.insufficient" : "verdict.unclear"),
  );
}
