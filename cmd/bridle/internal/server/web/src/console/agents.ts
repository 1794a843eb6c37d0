import { html, nothing } from "lit";
import { defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { renderNotice } from "../ui/text";
import { buildHref, buildRunHref } from "./address";
import type { AgentStatus, AgentStatusList, ComponentHealth, FileProblem, PersonaPermissions, ToolPermission } from "./api";
import { renderTime } from "./format";
import type { Translate } from "./labels";
import { renderBadge, renderPageHeader, View, type Tone } from "./view";

const healthTones: Record<ComponentHealth["status"], Tone> = {
  ok: "success",
  warning: "warning",
  failing: "warning",
  sign_in: "neutral",
  unavailable: "danger",
};

@defineElement("bridle-agents")
export class AgentsView extends View<AgentStatusList> {
  protected fetchData(): Promise<AgentStatusList> {
    return this.fetchJson("agents");
  }

  protected renderHeader(): unknown {
    const { t } = this.context;
    return renderPageHeader(
      t("agents"),
      html`<button class="button" @click=${() => this.loadData()}>${t("checkAgain")}</button>`,
    );
  }

  protected renderData({ items, unserved }: AgentStatusList): unknown {
    const { t } = this.context;
    return html`${renderProblems(t("unservedFiles"), unserved)} ${items.map((agent) => renderAgent(t, agent))}
      <small class="muted">${t("healthNote")}</small>`;
  }
}

function renderProblems(title: string, problems: FileProblem[] = []): unknown {
  if (!problems.length) return nothing;
  const renderProblem = ({ file, line, column, message, fix }: FileProblem) =>
    html`<p><code>${[file, line, column].filter(Boolean).join(":")}</code> ${message}${fix ? ` (${fix})` : nothing}</p>`;
  return renderNotice("danger", html`<strong>${title}</strong>${problems.map(renderProblem)}`);
}

function renderAgent(t: Translate, agent: AgentStatus): unknown {
  const { name, description, file, version, personas } = agent;
  const renderComponents = (title: string, components: ComponentHealth[]) =>
    html`<div>
      <h3>${title}</h3>
      <ul class="components">
        ${components.map((component) => renderHealth(t, component))}
      </ul>
    </div>`;
  return html`<section class="box" aria-label=${name}>
    <div class="box-header">
      <div>
        <h2>${name}</h2>
        ${description ? html`<p>${description}</p>` : nothing}
        <small class="muted">${[file, version && t("versionOf", { version })].filter(Boolean).join(" · ")}</small>
      </div>
      <a href=${buildHref("runs", { agent: name })}>${t("runs")}</a>
    </div>
    ${renderProblems(t("rejectedEdit"), agent.rejected_edit)} ${renderProblems(t("servedProblems"), agent.problems)}
    <div class="health">
      ${renderComponents(t("models"), agent.models)}
      ${agent.sources.length ? renderComponents(t("toolSources"), agent.sources) : nothing}
    </div>
    <div>
      <h3>${t("personas")}</h3>
      ${personas.map((persona) => renderPersona(t, persona, personas.length === 1))}
    </div>
  </section>`;
}

function renderHealth(
  t: Translate,
  { name, status, detail, tool_count, recent_calls, recent_failures, last_failure }: ComponentHealth,
): unknown {
  const calls = recent_calls ? t("recentCalls", { failures: recent_failures, count: recent_calls }) : t("noRecentCalls");
  return html`<li>
    <div><code>${name}</code>${renderBadge(healthTones[status], t(`health.${status}`))}</div>
    <small class="muted">${tool_count ? `${t("toolCount", { count: tool_count })} · ` : nothing}${calls}</small>
    ${last_failure ? html`<small><a href=${buildRunHref(last_failure.run)}>${t("lastFailure")} ${renderTime(last_failure.at)}</a></small>` : nothing}
    ${detail ? html`<small class="text">${detail}</small>` : nothing}
  </li>`;
}

function renderPersona(
  t: Translate,
  { name, when, anonymous, model, tools, unlisted = [], allow = [], deny, masked }: PersonaPermissions,
  isOpen: boolean,
): unknown {
  const writeCount = tools.filter(({ write }) => write).length;
  const audience = when
    ? html`${t("availableIf")} <code>${when}</code>`
    : t(anonymous ? "availableToAnyone" : "availableSignedIn");
  return html`<details class="step persona" ?open=${isOpen}>
    <summary>
      <span class="step-name">${renderIcon("user")}<strong>${name}</strong></span>
      <small class="muted"
        >${t("readsAndWrites", { reads: tools.length - writeCount, writes: writeCount })}${unlisted.length ? ` · ${t("moreInSources", { names: unlisted.join(", ") })}` : nothing}</small
      >${renderIcon("chevron")}
    </summary>
    <div class="step-body">
      <p class="muted">
        ${audience} · <code>${model}</code>${masked ? ` · ${t("masked", { names: masked.join(", ") })}` : nothing}
      </p>
      ${
        unlisted.length
          ? renderNotice(
              "warning",
              html`<p>${t("unlistedSources", { names: unlisted.join(", ") })}</p>
                <p>${t("allowPatterns")} <code>${allow.join(", ")}</code></p>
                ${deny ? html`<p>${t("denyPatterns")} <code>${deny.join(", ")}</code></p>` : nothing}`,
            )
          : nothing
      }
      <ul class="permissions">
        ${tools.toSorted((a, b) => Number(b.write) - Number(a.write)).map((tool) => renderPermission(t, tool))}
      </ul>
    </div>
  </details>`;
}

function renderPermission(
  t: Translate,
  { tool, write, approval, conditions = [], guards, lookups, quotas, agent }: ToolPermission,
): unknown {
  const writeTone = approval === "always" ? "info" : "warning";
  const notes = [
    ...conditions,
    guards && t("guardList", { names: guards.join(", ") }),
    lookups && t("lookupList", { names: lookups.join(", ") }),
    quotas && t("quotaList", { names: quotas.join("; ") }),
    agent && t("delegatesTo", { file: agent }),
  ];
  return html`<li>
    <code>${tool}</code><span>${renderBadge(write ? writeTone : "neutral", t(`${write ? "write" : "read"}.${approval}`))}</span>
    <div>${notes.filter(Boolean).map((note) => html`<small class="muted">${note}</small>`)}</div>
  </li>`;
}
