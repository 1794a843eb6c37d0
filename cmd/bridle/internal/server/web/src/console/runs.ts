import { html, nothing } from "lit";
import { defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { buildHref, buildRunHref } from "./address";
import type { RunList, RunSummary } from "./api";
import "./filters";
import { absentValue, formatCost, formatCount, formatDuration, renderOutcome, renderTime } from "./format";
import { renderEmptyState, renderPageHeader, View } from "./view";

@defineElement("bridle-runs")
export class RunsView extends View<RunList> {
  protected fetchData(): Promise<RunList> {
    return this.fetchJson("runs", this.address.query);
  }

  protected renderHeader(): unknown {
    const { query } = this.address;
    return html`${renderPageHeader(this.context.t("runs"), this.renderCsvButtons(query))}
      <bridle-filters path="runs" .context=${this.context} .query=${query}></bridle-filters>`;
  }

  protected renderData({ items, next, total }: RunList): unknown {
    const { t } = this.context;
    const { query } = this.address;
    const renderPageLink = (label: string, cursor?: string) =>
      html`<a class="button" href=${buildHref("runs", { ...query, cursor })}>${label}</a>`;
    const table = html`<div class="box flush">
      <table class="data runs" aria-label=${t("runs")}>
        <thead>
          <tr>
            <th>${t("filter.outcome")}</th>
            <th>${t("message")}</th>
            <th>${t("userAndAgent")}</th>
            <th class="number">${t(query.sort === "first_text" ? "firstText" : "duration")}</th>
            <th class="number">${t("cost")}</th>
            <th class="number">${t("started")}</th>
          </tr>
        </thead>
        <tbody>
          ${items.map((run) => this.renderRow(run))}
        </tbody>
      </table>
    </div>`;
    return html`<p class="result-count muted">
        <span role="status">${t(total === 1 ? "oneRun" : "runCount", { count: formatCount(total) })}</span>
        ${Object.values(query).some(Boolean) ? html`<a href=${buildHref("runs")}>${t("clearFilters")}</a>` : nothing}
      </p>
      ${items.length ? table : renderEmptyState(t("noRuns"), t("noRunsNote"))}
      <div class="actions">
        ${query.cursor ? renderPageLink(t("firstPage")) : nothing} ${next ? renderPageLink(t("nextPage"), next) : nothing}
      </div>`;
  }

  private renderRow(run: RunSummary): unknown {
    const { t } = this.context;
    const { query } = this.address;
    const { feedback, error } = run;
    const duration = query.sort === "first_text" ? run.first_text_ms : run.duration_ms;
    const summary = error?.message ?? feedback?.comment;
    const rating =
      feedback &&
      html`<span class="rating ${feedback.rating}" role="img" aria-label=${t(`rating.${feedback.rating}`)}
        >${renderIcon(feedback.rating === "up" ? "thumbUp" : "thumbDown")}</span
      >`;
    return html`<tr>
      <td class="run-outcome">${renderOutcome(t, run.outcome)}</td>
      <td class="run-message">
        <div>
          <a class="title" dir="auto" href=${buildRunHref(run.id)}
            >${run.input || t(run.deleted ? "deletedConversation" : "noText")}</a
          >${rating}
        </div>
        ${summary ? html`<small class="muted title" dir="auto">${summary}</small>` : nothing}
      </td>
      <td class="run-user">
        <a class="title" dir="auto" href=${buildHref("runs", { ...query, cursor: undefined, user: run.user })}
          >${run.user_name ?? run.user}</a
        >
        <small class="muted title run-agent">${[run.agent, run.variant].filter(Boolean).join(" · ")}</small>
      </td>
      <td class="number run-duration">${duration === undefined ? absentValue : formatDuration(duration)}</td>
      <td class="number run-cost">${run.usage.cost ? formatCost(run.usage.cost) : absentValue}</td>
      <td class="number run-started">${renderTime(run.created_at)}</td>
    </tr>`;
  }
}
