import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from "chart.js";
import { html, nothing } from "lit";
import { property, state } from "lit/decorators.js";
import { defineElement } from "../ui/component";
import { addDays, buildHref, navigateTo, type Query } from "./address";
import type { Figures } from "./api";
import { absentValue, formatDay } from "./format";
import { ConsoleComponent, type Tone } from "./view";

Chart.register(BarController, BarElement, CategoryScale, LinearScale, LineController, LineElement, PointElement, Tooltip);

export interface Series {
  label: string;
  tone: Tone;
  /** Returns null if `figures` has no measurement. */
  getValue(figures: Figures): number | null;
  /** Selects the runs that the value is computed from. */
  query: Query;
}

export interface ChartDefinition {
  title: string;
  note?: string;
  /** Bars are stacked. */
  type: "bar" | "line";
  series: Series[];
  formatValue(value: number): string;
  /** The values are integers. */
  isCount?: boolean;
  getTickSize?(maxValue: number): number | undefined;
}

export interface ChartData {
  /** Every day of the period, with its figures if it has runs. */
  days: { date: string; figures?: Figures }[];
  total: Figures;
  query: Query;
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** A chart by day. Its legend has the period's totals, and its table is the alternative to the canvas. All three link to runs. */
@defineElement("bridle-chart")
export class DailyChart extends ConsoleComponent {
  @property({ attribute: false }) definition!: ChartDefinition;
  @property({ attribute: false }) data!: ChartData;
  @state() private showsTable = false;
  private chart?: Chart;
  private readonly handleSchemeChange = () => this.requestUpdate();

  override connectedCallback(): void {
    super.connectedCallback();
    darkScheme.addEventListener("change", this.handleSchemeChange);
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    darkScheme.removeEventListener("change", this.handleSchemeChange);
    this.chart?.destroy();
  }

  private buildRunsHref(series?: Series, date?: string): string {
    return buildHref("runs", { ...this.data.query, ...series?.query, ...(date && { since: date, until: addDays(date, 1) }) });
  }

  private formatValue(series: Series, figures: Figures): string {
    const value = series.getValue(figures);
    return value === null ? absentValue : this.definition.formatValue(value);
  }

  protected override updated(): void {
    this.chart?.destroy();
    const canvas = this.querySelector("canvas");
    if (!canvas || !this.isConnected) return;
    const { definition, data } = this;
    const { type, series } = definition;
    // A canvas cannot resolve custom properties, so colours are read from rendered elements.
    const colors = [...this.querySelectorAll(".swatch")].map((swatch) => getComputedStyle(swatch).backgroundColor);
    const { color, borderColor, fontFamily } = getComputedStyle(canvas);
    const ticks = { color, font: { family: fontFamily, size: 11 } };
    const stacked = type === "bar";
    const values = series.map((item) => data.days.map(({ figures }) => (figures ? item.getValue(figures) : null)));
    this.chart = new Chart(canvas, {
      type,
      data: {
        labels: data.days.map(({ date }) => formatDay(date)),
        datasets: series.map((item, index) => ({
          label: item.label,
          data: values[index] ?? [],
          backgroundColor: colors[index],
          borderColor: colors[index],
          maxBarThickness: 36,
          spanGaps: true,
        })),
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        elements: {
          bar: { borderRadius: 2 },
          line: { borderWidth: 2, cubicInterpolationMode: "monotone" },
          point: { radius: 2 },
        },
        scales: {
          x: {
            stacked,
            grid: { display: false },
            border: { color: borderColor },
            ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 28 },
          },
          y: {
            stacked,
            beginAtZero: true,
            grid: { color: borderColor, drawTicks: false },
            border: { display: false },
            ticks: {
              ...ticks,
              padding: 8,
              maxTicksLimit: 5,
              stepSize: definition.getTickSize?.(Math.max(...values.flat().map(Number))),
              precision: definition.isCount ? 0 : undefined,
              callback: (value) => (value ? definition.formatValue(Number(value)) : "0"),
            },
          },
        },
        plugins: {
          tooltip: {
            padding: 10,
            boxPadding: 4,
            filter: ({ raw }) => Boolean(raw),
            callbacks: { label: ({ dataset, raw }) => `${dataset.label ?? ""}: ${definition.formatValue(Number(raw))}` },
          },
        },
        onClick: ({ native }, [column], chart) => {
          if (!native || !column) return;
          const [element] = chart.getElementsAtEventForMode(native, "nearest", { intersect: stacked }, false);
          const href = this.buildRunsHref(element && series[element.datasetIndex], data.days[column.index]?.date);
          queueMicrotask(() => navigateTo(href)); // navigation destroys the chart, which is still handling the event
        },
      },
    });
  }

  private renderTable(): unknown {
    const { title, series } = this.definition;
    const renderRow = (date: string, figures: Figures) =>
      html`<tr>
        <th scope="row">${formatDay(date)}</th>
        ${series.map((item) => html`<td class="number"><a href=${this.buildRunsHref(item, date)}>${this.formatValue(item, figures)}</a></td>`)}
      </tr>`;
    return html`<div class="plot chart-table">
      <table class="data" aria-label=${title}>
        <thead>
          <tr>
            <th>${this.context.t("day")}</th>
            ${series.map(({ label }) => html`<th class="number">${label}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${this.data.days.toReversed().map(({ date, figures }) => figures && renderRow(date, figures))}
        </tbody>
      </table>
    </div>`;
  }

  protected override render(): unknown {
    const { t } = this.context;
    const { title, note, series } = this.definition;
    const { total } = this.data;
    const renderPlot = () =>
      this.showsTable
        ? this.renderTable()
        : html`<div class="plot"><canvas role="img" aria-label=${t("chartOf", { title })}></canvas></div>`;
    const hasValues = series.some((item) => item.getValue(total));
    const toggle = html`<button
      class="toggle"
      aria-label=${t("tableOf", { title })}
      aria-pressed=${this.showsTable}
      @click=${() => (this.showsTable = !this.showsTable)}
    >
      ${t("table")}
    </button>`;
    return html`<section class="box" aria-label=${title}>
      <div class="box-header">
        <div>
          <h2>${title}</h2>
          ${note ? html`<small class="muted">${note}</small>` : nothing}
        </div>
        ${hasValues ? toggle : nothing}
      </div>
      ${hasValues ? renderPlot() : html`<p class="plot no-data muted">${t("noneInPeriod")}</p>`}
      <div class="legend">
        ${series.map(
          (item) =>
            html`<a href=${this.buildRunsHref(item)}
              ><i class="swatch ${item.tone}"></i>${item.label} <strong>${this.formatValue(item, total)}</strong></a
            >`,
        )}
      </div>
    </section>`;
  }
}
