import { html, nothing } from "lit";
import { property, state } from "lit/decorators.js";
import { live } from "lit/directives/live.js";
import { defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { addDays, buildHref, matchDate, navigateTo, type Query } from "./address";
import type { Outcome, Overview, Spending } from "./api";
import { outcomeTones } from "./format";
import { isLabel } from "./labels";
import { ConsoleComponent } from "./view";

type Option = [value: string, label: string];

const periodDayCounts = [1, 7, 30, 90];
const statuses = ["completed", "failed", "exhausted", "cancelled", "waiting", "running"] as const;
const sortOrders = ["cost", "duration", "first_text", "approval_wait"] as const;
const basicParameters = ["since", "until", "agent", "workspace", "cursor"];
const runParameters = ["status", "unknown_write", "feedback", "variant", "user", "sort"];

/** The filters of a page. A change navigates, so the address is their only state. */
@defineElement("bridle-filters")
export class Filters extends ConsoleComponent {
  @property() path = "";
  @property({ attribute: false }) query: Query = {};
  @state() private isCustomPeriod = false;
  @state() private overview?: Overview;
  @state() private userOptions: Option[] = [];

  private get isRunList(): boolean {
    return this.path === "runs";
  }

  /** The options are conveniences: if they fail to load, the page reports its own error. */
  protected override firstUpdated(): void {
    void Promise.allSettled([this.loadOverview(), this.isRunList && this.loadUserOptions()]);
  }

  private async loadOverview(): Promise<void> {
    this.overview = await this.fetchJson<Overview>("overview");
  }

  /** A name that several users have is followed by the id. */
  private async loadUserOptions(): Promise<void> {
    const { items } = await this.fetchJson<Spending>("spending", { by: "user" });
    const usersByName = Map.groupBy(items, (item) => item.user_name);
    this.userOptions = items.map(({ user = "", user_name: name }) => {
      if (!name) return [user, user];
      return [user, usersByName.get(name)?.length === 1 ? name : `${name} (${user})`];
    });
  }

  private updateQuery(change: Query): void {
    navigateTo(buildHref(this.path, { ...this.query, cursor: undefined, ...change }));
  }

  private renderSelect(label: string, options: Option[], selected: string, onChange: (value: string) => void): unknown {
    if (!options.some(([value]) => value === selected)) options = [...options, [selected, selected]];
    return html`<label class="field"
      >${label}<select aria-label=${label} @change=${(event: Event) => onChange(getValue(event))}>
        ${options.map(([value, text]) => html`<option value=${value} .selected=${live(value === selected)}>${text}</option>`)}
      </select></label
    >`;
  }

  /** Renders nothing if there is no choice to make, and the parameter `name` is not set. */
  private renderParameter(name: "agent" | "workspace" | "status" | "feedback" | "variant" | "sort", options: Option[]): unknown {
    const { t } = this.context;
    if (options.length < (name === "workspace" ? 2 : 1) && !this.query[name]) return nothing;
    const allOptions: Option[] = [["", t(name === "sort" ? "sort.newest" : "any")], ...options];
    return this.renderSelect(t(`filter.${name}`), allOptions, this.query[name] ?? "", (value) =>
      this.updateQuery({ [name]: value || undefined }),
    );
  }

  private renderPeriod(): unknown {
    const { t } = this.context;
    const { since = "", until } = this.query;
    const presets = periodDayCounts.map((count): Option => [
      addDays(Date.now(), 1 - count),
      count === 1 ? t("today") : t("lastDays", { count }),
    ]);
    presets.push(["", t("allTime")]);
    const isCustom = this.isCustomPeriod || Boolean(until) || !presets.some(([value]) => value === since);
    const select = this.renderSelect(
      t("period"),
      [...presets, ["custom", t("customPeriod")]],
      isCustom ? "custom" : since,
      (value) => {
        this.isCustomPeriod = value === "custom";
        if (!this.isCustomPeriod) this.updateQuery({ since: value, until: undefined });
      },
    );
    const renderDate = (label: string, value: string | undefined, buildChange: (date?: string) => Query) =>
      html`<label class="field"
        >${label}<input
          type="date"
          min="2000-01-01"
          max="9998-12-31"
          .value=${value ?? ""}
          @change=${(event: Event) => {
            if ((event.target as HTMLInputElement).validity.valid) this.updateQuery(buildChange(matchDate(getValue(event))));
          }}
      /></label>`;
    const end = matchDate(until);
    const dates = [
      renderDate(t("filter.since"), matchDate(since), (date = "") => ({ since: date })),
      renderDate(t("filter.until"), end && addDays(end, -1), (date) => ({ since, until: date && addDays(date, 1) })),
    ];
    return [select, isCustom ? dates : nothing];
  }

  private renderRunFilters(): unknown {
    const { t } = this.context;
    const { user = "", unknown_write: unknownWrite } = this.query;
    const selectUser = (event: Event) => {
      const text = getValue(event).trim();
      const matches = this.userOptions.filter(([, name]) => name.toLowerCase().includes(text.toLowerCase()));
      const exactMatch = this.userOptions.find((option) => option.includes(text));
      this.updateQuery({
        user: text ? ((exactMatch ?? (matches.length === 1 ? matches[0] : undefined))?.[0] ?? text) : undefined,
      });
    };
    return html`${this.renderParameter("variant", toOptions(this.overview?.variants))}
      ${this.renderParameter(
        "status",
        statuses.map((status) => [status, t(`outcome.${status}`)]),
      )}
      ${this.renderParameter(
        "feedback",
        (["up", "down", "any", "none"] as const).map((rating) => [rating, t(`rating.${rating}`)]),
      )}
      <label class="field"
        >${t("filter.user")}<input
          list="users"
          autocomplete="off"
          placeholder=${t("userPlaceholder")}
          .value=${this.userOptions.find(([id]) => id === user)?.[1] ?? user}
          @change=${selectUser}
      /></label>
      <datalist id="users">${this.userOptions.map(([, name]) => html`<option value=${name}></option>`)}</datalist>
      ${this.renderParameter(
        "sort",
        sortOrders.map((order) => [order, t(`sort.${order}`)]),
      )}
      <label class="choice"
        ><input
          type="checkbox"
          .checked=${live(unknownWrite === "true")}
          @change=${() => this.updateQuery({ unknown_write: unknownWrite === "true" ? undefined : "true" })}
        />${t("filter.unknown_write")}</label
      >`;
  }

  /** Renders a removable chip for each parameter that has no control, such as one from a link of the overview. */
  private renderChips(): unknown[] {
    const { t } = this.context;
    const isShownByControl = (name: string, value: string) =>
      name === "since" || name === "until"
        ? Boolean(matchDate(value))
        : [...basicParameters, ...(this.isRunList ? runParameters : [])].includes(name);
    return Object.entries(this.query).flatMap(([name, value]) => {
      const label = `filter.${name}`;
      if (!value || isShownByControl(name, value) || !isLabel(label)) return [];
      const valueText = name === "outcome" && Object.hasOwn(outcomeTones, value) ? t(`outcome.${value as Outcome}`) : value;
      const text = value === "true" ? t(label) : `${t(label)}: ${valueText}`;
      return html`<button
        class="filter-chip"
        aria-label=${t("removeFilter", { text })}
        @click=${() => this.updateQuery({ [name]: undefined })}
      >
        ${text}${renderIcon("close")}
      </button>`;
    });
  }

  protected override render(): unknown {
    const { t, session } = this.context;
    return html`<div class="filters" role="search" aria-label=${t("filters")}>
      ${this.renderPeriod()} ${this.renderParameter("agent", toOptions(this.overview?.agents))}
      ${this.renderParameter("workspace", toOptions(session.me.user?.workspaces))}
      ${this.isRunList ? this.renderRunFilters() : nothing} ${this.renderChips()}
    </div>`;
  }
}

function toOptions(names: string[] = []): Option[] {
  return names.map((name) => [name, name]);
}

function getValue(event: Event): string {
  return (event.target as HTMLInputElement | HTMLSelectElement).value;
}
