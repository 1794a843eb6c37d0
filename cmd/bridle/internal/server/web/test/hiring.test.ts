import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import {
  checkAccessibility,
  getButton,
  getCard,
  countText,
  waitForFinishedRuns,
  followLink,
  getLastTurn,
  openTab,
  sendMessage,
  waitForText,
  signIn,
  openPage,
} from "./support/browser";
import {
  getApiKey,
  fixtureAgent,
  tempDirectory,
  startBridle,
  startHostSite,
  startProgram,
  webDirectory,
} from "./support/servers";

const application = await startProgram("cmd", ["--listen", "127.0.0.1:0"]);

/** Serves the hiring example, with `change` applied to its agent file. */
function serveHiring(name: string, change = (text: string) => text, settings = {}) {
  const file = join(tempDirectory, name, "hiring/agent.yaml");
  cpSync(join(webDirectory, "../../../../../examples/hiring"), join(file, ".."), { recursive: true });
  writeFileSync(file, change(readFileSync(file, "utf8")));
  return startBridle([file], settings, { HIRING_URL: application.url });
}

async function fetchWrites(user: string): Promise<string[]> {
  const entries = (await (
    await fetch(`${application.url}/admin/writes`, { headers: { Authorization: "Bearer sample-service-key" } })
  ).json()) as { user: string; tool: string }[];
  return entries.filter((write) => write.user === user).map((write) => write.tool);
}

const server = await serveHiring("service-key");

const enableOAuth = (text: string) => text.replace(/^ {4}headers:.*\n( {6}.*\n)+/m, "    auth: oauth\n");
const oauthServer = await serveHiring("oauth", enableOAuth);
const guestServer = await serveHiring("guest", (text) => enableOAuth(text).replace("allow: jobs.*", "allow: [jobs.*, hr.*]"));

/** Signs a user in to the application from a widget on another origin. */
async function connectInWidget(name: string, origins: (hostOrigin: string) => string[]) {
  const hostSite = await startHostSite();
  const { url } = await serveHiring(name, enableOAuth, { origins: origins(hostSite.url) });
  const page = await openPage(
    hostSite.addPage(`<script src="${url}/widget.js" data-mode="inline" data-token="${getApiKey("ben")}"></script>`),
  );
  await page.evaluate("window.receivedMessages = []; addEventListener('message', ({ data }) => receivedMessages.push(data))");
  await sendMessage(page, "Apply to job 12");
  const consent = await followLink(page, page.getByRole("link", { name: "Connect Trellis" }));
  await consent.getByLabel("Ben Okafor").check();
  assert.equal(await consent.evaluate("window.opener !== null"), false, "the issuer's page has an opener");
  await getButton(consent, "Allow").click();
  return { page, consent };
}

test("a widget on a listed origin receives its user's sign-in code", async () => {
  const { page, consent } = await connectInWidget("listed", (hostOrigin) => [hostOrigin]);
  await consent.getByRole("heading", { name: "Connected to Trellis" }).waitFor();
  await page.bringToFront();
  await getCard(page).waitFor();
  await page.locator(".composer textarea:focus").waitFor(); // the focused link was removed with its card
});

test("a page that is allowed only by * receives no code, and its user types it", async () => {
  const { page, consent } = await connectInWidget("any", () => ["*"]);
  const code = await consent.locator("#code").innerText();
  await checkAccessibility(consent, "sign-in-code");
  await page.bringToFront();
  await sendMessage(page, "AAAA-AAAA-AAAA");
  await waitForText(page, "That code is wrong");
  assert.deepEqual(await page.evaluate("receivedMessages"), []);
  await sendMessage(page, code);
  await getCard(page).waitFor();
});

/** Connects a new guest's account in the chat page. */
async function connectGuest() {
  const { url } = guestServer;
  const page = await openPage(url);
  await sendMessage(page, "Apply to job 12");
  await connectAccount(page);
  return { page, url };
}

async function connectAccount(page: Page): Promise<void> {
  const consent = await followLink(page, page.getByRole("link", { name: "Connect Trellis" }));
  await consent.getByLabel("Ben Okafor").check();
  await getButton(consent, "Allow").click();
  await page.bringToFront();
  await getCard(page).waitFor();
}

test("a Connect card is declined by its button or by a message, and the assistant answers", async () => {
  const page = await openPage(oauthServer.url, "ana");
  await sendMessage(page, "Apply to job 12");
  await getCard(page, "Connect your account").waitFor();
  await getButton(page, "Not now").click();
  await waitForFinishedRuns(page);
  await sendMessage(page, "Apply to job 13");
  await getCard(page, "Connect your account").waitFor();
  await sendMessage(page, "Which jobs are open?");
  await waitForFinishedRuns(page, 2);
  assert.equal(await getCard(page, "Connect your account").count(), 0);
  await checkAccessibility(page, "connect-declined");
});

test("a guest keeps a connected account after a reload, and the browser's next guest does not get it", async () => {
  const { page, url } = await connectGuest();
  await page.reload();
  await getCard(page).waitFor();
  await page.close();
  const tab = await openTab(page, url);
  await sendMessage(tab, "Apply to job 13");
  await getCard(tab, "Connect your account").waitFor();
  assert.equal(await countText(tab, "Apply to job 12"), 0);
});

test("a guest disconnects an account, and ending the guest session disconnects it too", async () => {
  const { page, url } = await connectGuest();
  const token = await page.evaluate((name) => sessionStorage.getItem(name), `bridle anonymous ${url}/`);
  const getConnectionStates = async () => {
    const response = await fetch(`${url}/v1/connections`, { headers: { Authorization: `Bearer ${token ?? ""}` } });
    return ((await response.json()) as { items?: { connected: boolean }[] }).items?.map((item) => item.connected);
  };
  await getButton(page, "Sign in").click();
  await getButton(page, "Disconnect").waitFor();
  await checkAccessibility(page, "guest-account");
  await getButton(page, "Disconnect").click();
  await getButton(page, "Disconnect").waitFor({ state: "detached" });
  assert.deepEqual(await getConnectionStates(), [false]);

  await getButton(page, "New chat").click();
  await sendMessage(page, "Apply to job 12");
  await connectAccount(page);
  assert.deepEqual(await getConnectionStates(), [true]);
  await getButton(page, "Sign in").click();
  await getButton(page, "End guest session").click();
  await waitForText(page, "Your chats will be listed here.");
  assert.deepEqual(await getConnectionStates(), [false]);
});

test("an applicant connects their account, confirms in the application and approves, and applies once", async () => {
  const page = await openPage(oauthServer.url, "ana");
  await sendMessage(page, "Apply to job 12");
  await getCard(page, "Connect your account").waitFor();
  await checkAccessibility(page, "connect");
  const consent = await followLink(page, page.getByRole("link", { name: "Connect Trellis" }));
  await consent.getByLabel("Ana Duarte").check();
  await getButton(consent, "Allow").click();
  await consent.getByRole("heading", { name: /connected/i }).waitFor();

  await page.bringToFront();
  await waitForText(page, /Expires in [45]:\d\d/);
  assert.equal(await getCard(page, "Connect your account").count(), 0);
  await checkAccessibility(page, "approval");
  await getButton(page, "Approve").click();
  await waitForText(page, "The application has no confirmation yet");
  await checkAccessibility(page, "approval-again");
  assert.deepEqual(await fetchWrites("ana"), []);

  const confirmation = await followLink(page, getCard(page).getByRole("link"));
  await getButton(confirmation, "Confirm").click();
  await getButton(confirmation, "Confirm").waitFor({ state: "detached" });
  await page.bringToFront();
  await page.reload();
  await getButton(page, "Approve").click();
  await waitForText(page, "You have applied for");
  assert.deepEqual(await fetchWrites("ana"), ["apply_to_job"]);

  await getButton(page, "Ana Duarte").click();
  await getButton(page, "Disconnect").waitFor();
  await checkAccessibility(page, "account");
  await getButton(page, "Disconnect").click();
  await getButton(page, "Disconnect").waitFor({ state: "detached" });
});

test("an offer waits for a second approver, who follows a link to the inbox", async () => {
  const requester = await openPage(server.url, "emma");
  await sendMessage(requester, "Offer candidate 1 job 12 at 120000");
  await waitForText(requester, "Waiting for someone to approve this");
  assert.equal(await getButton(requester, "Approve").count(), 0);
  await checkAccessibility(requester, "other-approver");
  await getButton(requester, "Copy link for them").click();
  const link = await requester.evaluate(() => navigator.clipboard.readText());

  const approver = await openPage(link);
  await signIn(approver, "eli");
  await waitForText(approver, "Asked by Emma Lindqvist");
  await checkAccessibility(approver, "inbox");
  await getButton(approver, "Approve").click();
  await waitForText(approver, "Approved by Eli Haddad");
  await checkAccessibility(approver, "inbox-decided");
  await waitForText(requester, "has been sent an offer");
  assert.deepEqual(await fetchWrites("emma"), ["make_offer"]);

  await approver.reload();
  await getButton(approver, "New chat").waitFor();
  await approver.goto(link);
  await waitForText(approver, "That request has been decided");
  await checkAccessibility(approver, "inbox-empty");
});

test("a tool sends the user to a page of the application", async () => {
  const page = await openPage(server.url, "ben");
  await sendMessage(page, "Verify my identity");
  await getCard(page, "A question for you").waitFor();
  await checkAccessibility(page, "question-url");
  const tab = await followLink(page, getCard(page, "A question for you").getByRole("link"));
  await getButton(tab, "Confirm").click();
  await getButton(tab, "Confirm").waitFor({ state: "detached" });
  await getButton(page, "I have done this").click();
  await waitForFinishedRuns(page);
  assert.match(await getLastTurn(page).innerText(), /verified badge/);
});

test("the user chooses among agents, and the inbox marks a request that was decided elsewhere", async () => {
  const both = await startBridle(
    [join(webDirectory, "../../../../../examples/hiring/agent.yaml"), fixtureAgent],
    {},
    { HIRING_URL: application.url },
  );
  const page = await openPage(both.url, "ana");
  await page.getByRole("combobox", { name: "Assistant" }).selectOption("fixture");
  await waitForText(page, "Shows what the page can do.");
  await sendMessage(page, "pay 20");
  await getCard(page).waitFor();
  const otherPage = await openPage(both.url, "ana");
  await getButton(otherPage, "Approvals 1").click();
  await getCard(otherPage).waitFor();
  await getButton(page, "Approve").click();
  await waitForText(page, "Paid.");
  await otherPage.getByRole("button", { name: /^Approvals/ }).click();
  await waitForText(otherPage, "Approved by Ana Duarte");
  assert.equal(await getButton(otherPage, "Approve").count(), 0);
});
