import { html } from "lit";
import { property } from "lit/decorators.js";
import type { Call } from "../client/client";
import { Card, defineElement } from "../ui/component";
import { renderIcon } from "../ui/icons";
import { renderArguments } from "../ui/text";
import { renderFailure, type ConsoleContext } from "./view";

/** The form that settles a write whose outcome is unknown. */
@defineElement("bridle-settlement")
export class Settlement extends Card {
  declare context: ConsoleContext;
  @property({ attribute: false }) call!: Call;

  private readonly handleSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    const body = { happened: form.get("happened") === "true", note: (form.get("note") as string).trim() };
    void this.submitResponse(() =>
      this.context.session.client.request("POST", `v1/operator/calls/${encodeURIComponent(this.call.id)}`, body),
    );
  };

  protected override render(): unknown {
    const { t } = this.context;
    const { tool, args } = this.call;
    const renderChoice = (happened: boolean) =>
      html`<label class="choice"
        ><input
          type="radio"
          name="happened"
          value=${String(happened)}
          required
        />${t(happened ? "happened" : "notHappened")}</label
      >`;
    return html`<form class="card settlement" aria-label=${t("settleTitle", { tool })} @submit=${this.handleSubmit}>
      <h2>${renderIcon("alert")}${t("settleTitle", { tool })}</h2>
      <p class="muted">${t("settleNote")}</p>
      ${renderArguments(t, args)}
      <fieldset class="field">
        <legend>${t("settleQuestion")}</legend>
        ${renderChoice(true)}${renderChoice(false)}
      </fieldset>
      <label class="field"
        >${t("note")}<input name="note" maxlength="1000" autocomplete="off" placeholder=${t("notePlaceholder")}
      /></label>
      ${renderFailure(t, this.error)}
      <div class="actions"><button class="button primary" aria-disabled=${this.busy}>${t("settle")}</button></div>
    </form>`;
  }
}
