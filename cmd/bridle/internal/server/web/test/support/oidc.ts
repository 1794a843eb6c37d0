import type { RequestListener } from "node:http";
import Provider from "oidc-provider";
import { startHttpServer } from "./servers";

/** Starts oidc-provider for the client "chat". It signs in every request, without a form, with the current value of `claims`. */
export async function startOidcProvider(claims: object) {
  const { url } = await startHttpServer((request, response) => {
    request.headers.cookie = request.headers.cookie?.replace(/\b_session[^;]*/g, "") ?? ""; // so that the user can change
    handleRequest(request, response);
  });
  const user = { url, claims };
  const getSubject = () => (user.claims as { sub: string }).sub;
  const provider = new Provider(url, {
    clients: [{ client_id: "chat", client_secret: "secret", redirect_uris: ["http://127.0.0.1/auth/callback"] }],
    claims: { openid: ["sub", "name", "roles", "workspaces"], profile: [], email: [] },
    ttl: { Interaction: 600, Grant: 600, Session: 600, AccessToken: 600, IdToken: 600 },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ ...user.claims, sub: accountId }) }),
  });
  provider.Client.prototype.redirectUriAllowed = () => true; // Bridle's port is not known yet
  provider.use(async (context, next) => {
    if (!context.path.startsWith("/interaction/")) return next() as Promise<void>;
    const { params } = await provider.interactionDetails(context.req, context.res);
    const grant = new provider.Grant({ accountId: getSubject(), clientId: "chat" });
    grant.addOIDCScope(params.scope as string);
    const result = { login: { accountId: getSubject() }, consent: { grantId: await grant.save() } };
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  });
  const handleRequest = provider.callback() as RequestListener;
  return user;
}
