import { html, nothing } from "lit";
import type { Call } from "../client/client";
import type { Context } from "./component";
import { formatName, renderNotice } from "./text";

/** The built-in rules whose messages are written for the model, with tool names and schema errors. */
const technicalRules = new Set(["persona", "schema", "bind"]);

/** It precedes a guard's message, and is written for the model. */
const guardPrefix = /^The call was refused and nothing was done\. (?=.)/;

export function hasTechnicalMessage(call: Call): boolean {
  return technicalRules.has(call.rule ?? "") || isDeniedByRunEnd(call);
}

/** The turn's footer already says why the run ended. */
function isDeniedByRunEnd({ message = "" }: Call): boolean {
  return message.startsWith("The call was not made: ");
}

/** Renders why `call` was denied and, if the user can get its tool, how. */
export function renderDenial({ t, session }: Context, call: Call): unknown {
  const { persona, sign_in: needsSignIn } = call.remedy ?? {};
  const renderAction = (text: string, label: string, onClick: (event: Event) => unknown) =>
    renderNotice("info", html`${text} <button class="link" @click=${onClick}>${label}</button>`);
  if (needsSignIn) {
    if (session.signedIn) return renderNotice("info", t("signedInSince"));
    if (!session.options.isStandalone) return renderNotice("info", t("needsHostSignIn"));
    return renderAction(t("needsSignIn"), t("signIn"), ({ target }) =>
      target?.dispatchEvent(new Event("sign-in", { bubbles: true })),
    );
  }
  if (persona) {
    const role = formatName(t, persona);
    if (session.options.fixedParams.persona) return renderNotice("info", t("needsPersona", { role }));
    return renderAction(t("needsPersona", { role }), t("switchPersona", { role }), () =>
      session.restartWithPersona(persona, call.id),
    );
  }
  if (call.rule === "pending") return renderNotice("info", t("alreadyPending"));
  if (isDeniedByRunEnd(call)) return nothing;
  if (!hasTechnicalMessage(call))
    return renderNotice("info", t("serverText", { text: call.message?.replace(guardPrefix, "") ?? "" }));
  return renderNotice("info", t(call.rule === "persona" ? "notAvailable" : "notSent"));
}
