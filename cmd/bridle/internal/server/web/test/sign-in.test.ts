import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import {
  checkAccessibility,
  getButton,
  getComposer,
  countText,
  waitForFinishedRuns,
  openTab,
  sendMessage,
  waitForText,
  openPage,
} from "./support/browser";
import { startOidcProvider } from "./support/oidc";
import { fixtureAgent, startBridle } from "./support/servers";

const sam = { sub: "sam", name: "Sam Reyes" };
const provider = await startOidcProvider(sam);

const server = await startBridle([fixtureAgent], {
  auth: { oidc: { issuer: provider.url, client_id: "chat", client_secret: "secret" } },
});

/** Signs `user` in, sends a message and leaves a draft. */
async function startChat(user: typeof sam): Promise<Page> {
  provider.claims = user;
  const page = await openPage(`${server.url}/auth/login`, undefined, { polling: false });
  await sendMessage(page, "my secret");
  await waitForFinishedRuns(page);
  await getComposer(page).fill("a draft");
  return page;
}

test("a sign-out clears the user's other tabs", async () => {
  const page = await startChat({ sub: "tia", name: "Tia Moss" });
  const tab = await openTab(page, server.url);
  await getButton(tab, "Tia Moss").click();
  await getButton(tab, "Sign out").click();
  await page.getByRole("link", { name: "Continue with single sign-on" }).waitFor();
  assert.equal(await countText(page, "my secret"), 0);
});

test("a message is not sent with a session cookie that another user has replaced", async () => {
  const page = await startChat({ sub: "zoë 100%", name: "Zoë Hart" });
  await getButton(page, "New chat").click();
  await waitForText(page, "How can I help?");
  await getComposer(page).fill("another draft");
  provider.claims = { sub: "uma", name: "Uma Rao" };
  await page.request.get(`${server.url}/auth/login`);
  await getComposer(page).press("Enter");
  await waitForText(page, "Uma Rao");
  assert.deepEqual([await countText(page, "my secret"), await getComposer(page).inputValue()], [0, ""]);
  assert.deepEqual(await (await page.request.get(`${server.url}/v1/conversations`)).json(), { items: [], next: null });
});

test("single sign-on returns to the original link, and signing out ends the session", async () => {
  provider.claims = sam;
  const page = await openPage(`${server.url}/#approval=apr_none`);
  const link = page.getByRole("link", { name: "Continue with single sign-on" });
  await link.waitFor();
  await checkAccessibility(page, "single-sign-on");
  await link.click();
  await waitForText(page, "That request has been decided");
  await getButton(page, "Back to the chat").click();
  await sendMessage(page, "hello");
  await waitForFinishedRuns(page);
  await getButton(page, "Sam Reyes").click();
  await page.route("**/auth/logout", (route) => route.fulfill({ status: 503 }), { times: 1 });
  await getButton(page, "Sign out").click();
  await waitForText(page, "You are still signed in");
  await getButton(page, "Sign out").click();
  await link.waitFor();
  assert.equal((await page.request.get(`${server.url}/v1/conversations`)).status(), 401);
});
