import { html, nothing } from "lit";
import { defineElement } from "../ui/component";
import { renderNotice } from "../ui/text";
import { addDays, applyDefaultPeriod, buildHref, matchDate, type Query } from "./address";
import type { Figures, Outcome, Overview, RunList } from "./api";
import "./chart";
import type { ChartData, ChartDefinition, Series } from "./chart";
import "./filters";
import {
  absentValue,
  formatCompactCount,
  formatCost,
  formatCount,
  formatDuration,
  formatPercent,
  getDurationTickSize,
  outcomeTones,
} from "./format";
import type { Translate } from "./labels";
import { renderEmptyState, renderPageHeader, View, type Tone } from "./view";

/** A chart has the last days of a longer period. */
const maxChartDays = 731;

interface OverviewData {
  overview: Overview;
  chartData: ChartData;
  /** Of all time, since an unknown write needs attention whatever the period. */
  unknownWriteRunCount: number;
}

interface RankedRow {
  name: string;
  value: number;
  text: string;
  query: Query;
}

@defineElement("bridle-overview")
export class OverviewView extends View<OverviewData> {
  protected async fetchData(): Promise<OverviewData> {
    const query = applyDefaultPeriod(this.address.query);
    const [overview, unknownWrites] = await Promise.all([
      this.fetchJson<Overview>("overview", query),
      this.fetchJson<RunList>("runs", { unknown_write: "true", limit: "1" }),
    ]);
    return {
      overview,
      chartData: { days: listDays(overview, query), total: overview.total, query },
      unknownWriteRunCount: unknownWrites.total,
    };
  }

  protected renderHeader(): unknown {
    const query = applyDefaultPeriod(this.address.query);
    return html`${renderPageHeader(this.context.t("overview"), this.renderCsvButtons(query))}
      <bridle-filters .context=${this.context} .query=${query}></bridle-filters>`;
  }

  protected renderData({ overview, chartData, unknownWriteRunCount: count }: OverviewData): unknown {
    const { t } = this.context;
    const { total, query } = chartData;
    const review = html`<a class="link" href=${buildHref("runs", { unknown_write: "true" })}>${t("review")}</a>`;
    const warning = count
      ? renderNotice("warning", html`${t(count === 1 ? "oneUnknownWrite" : "unknownWrites", { count })} ${review}`)
      : nothing;
    if (!total.runs) return [warning, renderEmptyState(t("noRuns"), t("noRunsNote"))];
    const rankCalls = (items: Overview["denying_rules"], parameter: string) =>
      items.map(({ name, count }) => ({ name, value: count, text: formatCount(count), query: { [parameter]: name } }));
    const spenders = overview.top_spenders.map(({ user, user_name, cost, tokens }) => ({
      name: user_name ?? user,
      value: total.cost ? cost : tokens,
      text: total.cost ? formatCost(cost) : t("tokenCount", { count: formatCompactCount(tokens) }),
      query: { user, sort: "cost" },
    }));
    return html`${warning} ${renderTotals(t, total, query)}
      <div class="charts">
        ${defineCharts(t, total).map((definition) => html`<bridle-chart .context=${this.context} .definition=${definition} .data=${chartData}></bridle-chart>`)}
      </div>
      <div class="rankings">
        ${renderRanking(t, t("topSpenders"), "success", spenders, query)}
        ${renderRanking(t, t("denyingRules"), "warning", rankCalls(overview.denying_rules, "denied_by"), query)}
        ${renderRanking(t, t("failingTools"), "danger", rankCalls(overview.failing_tools, "failed_tool"), query)}
      </div>
      <small class="muted">${t("utcNote")}</small>`;
  }
}

function listDays({ days }: Overview, { since, until }: Query): ChartData["days"] {
  const figuresByDate = new Map(days.map((figures) => [figures.day, figures]));
  const [today, end] = [addDays(Date.now(), 0), matchDate(until)];
  const firstDate = matchDate(since) ?? days[0]?.day ?? today;
  const lastDate = end && end <= today ? addDays(end, -1) : today;
  return Array.from({ length: maxChartDays }, (_, index) => addDays(lastDate, index + 1 - maxChartDays))
    .filter((date) => date >= firstDate)
    .map((date) => ({ date, figures: figuresByDate.get(date) }));
}

function getMedian({ count, median_ms }: Figures["answer"]): number | null {
  return count ? median_ms : null;
}

function renderTotals(t: Translate, total: Figures, query: Query): unknown {
  const { runs, outcomes, feedback, answer } = total;
  const formatShare = (count: number, totalCount: number) => (totalCount ? formatPercent(count / totalCount) : absentValue);
  const formatFraction = (count: number, totalCount: number) => ({ count: formatCount(count), total: formatCount(totalCount) });
  const endedCount = runs - outcomes.waiting - outcomes.running;
  const ratedCount = feedback.up + feedback.down;
  const tokenCount = formatCompactCount(total.input_tokens + total.output_tokens);
  const tiles: [label: string, value: string, note: string, query: Query][] = [
    [t("runs"), formatCount(runs), t("conversationCount", { count: formatCount(total.conversations) }), {}],
    [
      t("completionRate"),
      formatShare(outcomes.completed, endedCount),
      t("ofEndedRuns", formatFraction(outcomes.completed, endedCount)),
      { outcome: "completed" },
    ],
    [
      t("positiveRate"),
      formatShare(feedback.up, ratedCount),
      t("ofRatings", formatFraction(feedback.up, ratedCount)),
      { feedback: "any" },
    ],
    [t("filter.abandoned"), formatCount(total.abandoned), t("conversations"), { abandoned: "true" }],
    [t("cost"), formatCost(total.cost), t("tokenCount", { count: tokenCount }), { sort: "cost" }],
    [
      t("answerTime"),
      answer.count ? formatDuration(answer.median_ms) : absentValue,
      t("medianAndP95", { time: answer.count ? formatDuration(answer.p95_ms) : absentValue }),
      { status: "completed", sort: "duration" },
    ],
  ];
  return html`<div class="totals">
    ${tiles.map(
      ([label, value, note, tileQuery]) =>
        html`<a class="box total" href=${buildHref("runs", { ...query, ...tileQuery })}
          ><span>${label}</span> <strong>${value}</strong> <small class="muted">${note}</small></a
        >`,
    )}
  </div>`;
}

function defineCharts(t: Translate, total: Figures): ChartDefinition[] {
  const defineSeries = (label: string, tone: Tone, getValue: Series["getValue"], query: Query) => ({
    label,
    tone,
    getValue,
    query,
  });
  const counts = { type: "bar", formatValue: formatCount, isCount: true } as const;
  const durations = { type: "line", formatValue: formatDuration, isCount: true, getTickSize: getDurationTickSize } as const;
  const outcomes = (Object.keys(outcomeTones) as Outcome[]).filter((outcome) => total.outcomes[outcome] > 0);
  const approvalTones = { approved: "success", rejected: "danger", expired: "neutral", pending: "info" } as const;
  const cost: ChartDefinition = {
    title: t("cost"),
    note: t("costNote"),
    type: "bar",
    formatValue: formatCost,
    series: [defineSeries(t("cost"), "info", (day) => day.cost, { sort: "cost" })],
  };
  const tokens: ChartDefinition = {
    ...counts,
    title: t("tokens"),
    note: t("noPriceNote"),
    formatValue: formatCompactCount,
    series: [
      defineSeries(t("inputTokens"), "info", (day) => day.input_tokens, {}),
      defineSeries(t("outputTokens"), "limit", (day) => day.output_tokens, {}),
    ],
  };
  return [
    {
      ...counts,
      title: t("runsByOutcome"),
      series: outcomes.map((outcome) =>
        defineSeries(t(`outcome.${outcome}`), outcomeTones[outcome], (day) => day.outcomes[outcome], { outcome }),
      ),
    },
    {
      ...counts,
      title: t("filter.feedback"),
      note: t("feedbackChartNote"),
      series: [
        defineSeries(t("rating.up"), "success", (day) => day.feedback.up, { feedback: "up" }),
        defineSeries(t("rating.down"), "danger", (day) => day.feedback.down, { feedback: "down" }),
      ],
    },
    {
      ...counts,
      title: t("abandonedConversations"),
      note: t("abandonedNote"),
      series: [defineSeries(t("filter.abandoned"), "warning", (day) => day.abandoned, { abandoned: "true" })],
    },
    total.cost ? cost : tokens,
    {
      ...durations,
      title: t("responseTime"),
      note: t("responseTimeNote"),
      series: [
        defineSeries(t("firstText"), "info", (day) => getMedian(day.first_text), { sort: "first_text" }),
        defineSeries(t("answer"), "limit", (day) => getMedian(day.answer), { status: "completed", sort: "duration" }),
      ],
    },
    {
      ...counts,
      title: t("approvals"),
      note: t("approvalsNote"),
      series: (Object.keys(approvalTones) as (keyof typeof approvalTones)[]).map((approval) =>
        defineSeries(t(`approval.${approval}`), approvalTones[approval], (day) => day.approvals[approval], { approval }),
      ),
    },
    {
      ...durations,
      title: t("approvalWait"),
      note: t("approvalWaitNote"),
      series: [
        defineSeries(t("median"), "info", (day) => getMedian(day.approvals.wait), { approval: "any", sort: "approval_wait" }),
        defineSeries(t("p95"), "limit", ({ approvals: { wait } }) => (wait.count ? wait.p95_ms : null), {
          approval: "any",
          sort: "approval_wait",
        }),
      ],
    },
  ];
}

function renderRanking(t: Translate, title: string, tone: Tone, rows: RankedRow[], query: Query): unknown {
  const maxValue = Math.max(...rows.map(({ value }) => value)) || 1;
  const renderRow = (row: RankedRow) =>
    html`<li>
      <a href=${buildHref("runs", { ...query, ...row.query })} .style=${`--share: ${row.value / maxValue}`}
        ><span class="title" dir="auto">${row.name}</span> <strong>${row.text}</strong></a
      >
    </li>`;
  return html`<section class="box" aria-label=${title}>
    <h2>${title}</h2>
    ${
      rows.length
        ? html`<ol class="ranking ${tone}">
            ${rows.map(renderRow)}
          </ol>`
        : html`<p class="muted">${t("noneInPeriod")}</p>`
    }
  </section>`;
}
