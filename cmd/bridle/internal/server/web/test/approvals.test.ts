import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import type { Page } from "playwright-core";
import type { Run } from "../src/client/client";
import {
  checkAccessibility,
  countText,
  getButton,
  getCard,
  getComposer,
  getLastTurn,
  openPage,
  sendMessage,
  waitForText,
} from "./support/browser";
import { getApiKey, startBridle, webDirectory } from "./support/servers";

/** Each test has its own workspaces. Ids are opaque, as under single sign-on. */
const keys = [
  ["ana", "Ana Duarte", [], ["shop"]],
  ["mia", "Mia Chen", ["employer"], ["shop"]],
  ["ben", "Ben Okafor", [], ["depot"]],
  ["max", "Max Weber", ["employer"], ["depot"]],
  ["raj", "Raj Menon", [], ["acme", "globex"]],
  ["eve", "Eve Marsh", ["employer"], ["acme", "globex"]],
].map(([key, name, roles, workspaces]) => ({
  key: getApiKey(key as string),
  user: { id: crypto.randomUUID(), name, roles, workspaces },
}));
const server = await startBridle([join(webDirectory, "test/fixture/approvals.yaml")], { auth: { keys } });

async function requestAs<T>(user: string, path: string, body?: object): Promise<T> {
  const headers = { Authorization: `Bearer ${getApiKey(user)}`, "Content-Type": "application/json" };
  const response = await fetch(`${server.url}/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
  });
  assert.ok(response.ok, `${path}: ${response.status}`);
  return (await response.json()) as T;
}

/** Sends `input` in a new conversation, and returns the run once `isReady` accepts it. */
async function startChat(user: string, input: string, workspace?: string, isReady = (run: Run) => run.status === "waiting") {
  const { id } = await requestAs<{ id: string }>(user, "conversations", { workspace });
  let run = await requestAs<Run>(user, `conversations/${id}/runs`, { input });
  while (!isReady(run)) run = await setTimeout(50).then(() => requestAs<Run>(user, `runs/${run.id}`));
  return run;
}

const getInboxButton = (page: Page) => page.getByRole("button", { name: /^Approvals/ });

test("the chat continues while a manager decides, and shows the outcome after a restart", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay 250 for the broken lamp");
  await waitForText(page, "Waiting for someone to approve this");
  assert.equal(await getButton(page, "Stop").count(), 0);
  await sendMessage(page, "any news?");
  await waitForText(page, "You said: any news?");
  await sendMessage(page, "pay 250");
  await getLastTurn(page).getByText("This was already waiting for approval").waitFor();
  assert.equal(await getButton(page.locator(".turn").first(), "Good answer").count(), 0);
  assert.equal(await page.locator(".chip").count(), 0, "the user has one workspace");
  await getButton(getCard(page), "Withdraw").waitFor();
  await checkAccessibility(page, "detached");

  await server.restart();
  const manager = await openPage(server.url, "mia");
  await getInboxButton(manager).click();
  for (const text of ["Asked by Ana Duarte", "“Large payments”", "args.amount > 100", "pay 250 for the broken lamp"]) {
    await getCard(manager).getByText(text).waitFor();
  }
  await checkAccessibility(manager, "inbox-card");
  await getButton(manager, "Approve").click();
  await getCard(manager, "Request closed").getByText("The action succeeded.").waitFor();
  await page.bringToFront();
  await getLastTurn(page).getByText("Approved by Mia Chen").waitFor();
  await getLastTurn(page).locator("summary", { hasText: "Pay 250 euros" }).waitFor();
  await getLastTurn(page).getByText("Paid.").filter({ visible: true }).waitFor();
  assert.equal(await getCard(page).count(), 0);
  await checkAccessibility(page, "detached-approved");

  await sendMessage(page, "pay 300");
  await getButton(page, "Withdraw").waitFor();
  await sendMessage(page, "one moment");
  await waitForText(page, "You said: one moment");
  await getButton(page, "Withdraw").click();
  await getLastTurn(page).getByText("Withdrawn", { exact: true }).waitFor();

  await sendMessage(page, "pay 400");
  await getButton(page, "Withdraw").waitFor();
  const { items } = await requestAs<{ items: { id: string }[] }>("mia", "approvals");
  await requestAs("mia", `approvals/${items[0]?.id ?? ""}`, { decision: "reject", reason: "Above <b>this</b> month’s budget." });
  await waitForText(page, "Rejected by Mia Chen");
  await page.reload();
  await page.locator(".decision").getByText("Above <b>this</b> month’s budget.").waitFor();
  await checkAccessibility(page, "withdrawn-and-rejected");
});

test("a message rejects the user's own approval only after a confirmation", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay 20");
  await getButton(page, "Approve").waitFor();
  await sendMessage(page, "yes");
  await page.getByRole("alertdialog").waitFor();
  await checkAccessibility(page, "discard-confirmation");
  await page.keyboard.press("Enter");
  await page.getByRole("alertdialog").waitFor({ state: "detached" });
  assert.equal(await getComposer(page).inputValue(), "yes");
  assert.equal(await getButton(page, "Approve").count(), 1);
  await getComposer(page).press("Enter");
  await getButton(page, "Reject it and send").click();
  await waitForText(page, "You said: yes");
  await waitForText(page, "Rejected");
});

test("the inbox shows a failed write, every kind of outcome, and its own errors", async () => {
  const decide = (user: string, { approvals }: Run, decision: string) =>
    requestAs(user, `approvals/${approvals[0]?.id ?? ""}`, { decision });
  const expired = startChat("ben", "pay 101", undefined, (run) => run.status === "completed");
  await decide("ben", await startChat("ben", "pay 150"), "withdraw");
  await decide("max", await startChat("ben", "pay 160"), "reject");
  await decide("max", await startChat("ben", "crash"), "approve");
  await expired;
  await startChat("ben", "pay 500");

  const page = await openPage(server.url, "max");
  await getInboxButton(page).click();
  await getButton(page, "Approve").click();
  await waitForText(page, "The action failed.");
  await checkAccessibility(page, "inbox-failed-write");
  await getButton(page, "History").click();
  const outcomes = [
    "The action failed.",
    "It is not known whether",
    "Rejected by Max Weber",
    "Withdrawn by the requester",
    "Expired before",
  ];
  for (const text of outcomes) await waitForText(page, text);
  await checkAccessibility(page, "inbox-history");

  await page.route("**/v1/approvals*", (route) => route.fulfill({ status: 503, body: "" }));
  await page.reload();
  await getInboxButton(page).click();
  await page.getByRole("alert").getByText("Your approvals could not be loaded.").waitFor();
  assert.equal(await countText(page, "Nothing is waiting for you."), 0);
  await checkAccessibility(page, "inbox-error");
  await page.unrouteAll();
  await getButton(page.getByRole("alert"), "Reload").click();
  await waitForText(page, "Nothing is waiting for you.");
});

test("the selected workspace filters the inbox, its badge and both histories, and survives a reload", async () => {
  const [inAcme] = await Promise.all([startChat("raj", "pay 201", "acme"), startChat("raj", "pay 202", "acme")]);
  const rejected = await startChat("raj", "pay 203", "acme");
  await requestAs("eve", `approvals/${rejected.approvals[0]?.id ?? ""}`, { decision: "reject" });
  await startChat("raj", "pay 301", "globex");
  await startChat("eve", "An acme chat", "acme", () => true);

  const page = await openPage(server.url, "eve");
  await page.locator(".badge", { hasText: "2" }).waitFor();
  await waitForText(page, "An acme chat");
  await getInboxButton(page).click();
  await page.getByLabel("Workspace").selectOption("globex");
  await waitForText(page, "Pay 301 euros");
  await page.reload();
  await page.locator(".badge", { hasText: "1" }).waitFor();
  await sendMessage(page, "A globex chat");
  await page.locator(".chip", { hasText: "globex" }).waitFor();
  await getInboxButton(page).click();
  await waitForText(page, "Pay 301 euros");
  assert.equal((await countText(page, "Pay 201 euros")) + (await countText(page, "An acme chat")), 0);
  await checkAccessibility(page, "inbox-workspace");
  await getButton(page, "History").click();
  await waitForText(page, "Requests that have been decided");

  await getButton(page, "Waiting").click();
  await waitForText(page, "Pay 301 euros");
  await page.goto(`${server.url}/#approval=${inAcme.approvals[0]?.id ?? ""}`);
  await waitForText(page, "Pay 201 euros");
  assert.deepEqual(await page.locator(".card-title").allInnerTexts(), ["Pay 201 euros", "Pay 301 euros"]);
});
