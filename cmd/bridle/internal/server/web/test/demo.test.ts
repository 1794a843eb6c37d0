import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checkAccessibility,
  followLink,
  getButton,
  getCard,
  openPage,
  sendMessage,
  waitForFinishedRuns,
  waitForText,
} from "./support/browser";
import { startHttpServer, startProgram } from "./support/servers";

const noOllama = await startHttpServer();
const demo = await startProgram("bridle", ["demo", "--listen", "127.0.0.1:0"], { OLLAMA_HOST: noOllama.url });

test("the demo's starters show a citation and a policy's refusal", async () => {
  const page = await openPage(demo.url);
  await getButton(page, "Find jobs for people under 30").waitFor();
  await checkAccessibility(page, "demo-starters");
  await getButton(page, "How long do you keep my data?").click();
  await page.getByRole("group", { name: "Sources" }).getByText("Privacy at Trellis").first().waitFor();
  await sendMessage(page, "Find jobs for people under 30");
  await waitForFinishedRuns(page, 2);
  await page.locator(".notice").getByText("Trellis does not filter jobs by age or gender.", { exact: true }).waitFor();
  await checkAccessibility(page, "demo-citation-and-refusal");
});

test("the demo accepts a guest's message, persists the chat, and offers sample users", async () => {
  const page = await openPage(demo.url);
  await waitForText(page, "Replies come from a script");
  await sendMessage(page, "Find Go jobs");
  await waitForFinishedRuns(page);
  await page.reload();
  await page.getByRole("columnheader", { name: "Company" }).waitFor();
  await checkAccessibility(page, "demo-answer");

  await getButton(page, "Sign in").click();
  await checkAccessibility(page, "demo-sign-in");
  await page.getByRole("button", { name: "Raj Menon" }).click();
  await page.getByRole("button", { name: /^Approvals/ }).waitFor();
  await page.getByRole("columnheader", { name: "Company" }).waitFor(); // the guest's chat has moved to the account
  await getButton(page, "New chat").click();
  await page.getByLabel("Workspace").selectOption("globex");
  await waitForText(page, "Your chats will be listed here.");
  await checkAccessibility(page, "demo-recruiter");
  await sendMessage(page, "Find Go jobs");
  await waitForFinishedRuns(page);
  assert.equal(await page.locator(".chip").last().innerText(), "globex");
});

test("Trellis preselects the signed-in user, and refuses a second application", async () => {
  const page = await openPage(demo.url);
  await page.getByRole("button", { name: "Ben Okafor" }).click();
  await page.getByRole("button", { name: /^Approvals/ }).waitFor();
  await sendMessage(page, "Apply to job 12");
  const consent = await followLink(page, page.getByRole("link", { name: /^Connect / }));
  assert.equal(await consent.getByLabel("Ben Okafor").isChecked(), true);
  await getButton(consent, "Allow").click();
  await page.bringToFront();
  const confirmation = await followLink(page, getCard(page).getByRole("link"));
  await confirmation.getByRole("button").first().click();
  await confirmation.getByRole("button").first().waitFor({ state: "detached" });
  await page.bringToFront();
  await getButton(page, "Approve").click();
  await waitForText(page, "You have applied");
  await waitForFinishedRuns(page);
  await sendMessage(page, "Apply to job 12");
  await waitForText(page, "already applied");
  await checkAccessibility(page, "demo-second-application");
});

test("only the sample operator may read the audit log", async () => {
  for (const [user, expected] of Object.entries({ olga: 200, emma: 403 })) {
    const { status } = await fetch(`${demo.url}/v1/operator/audit`, { headers: { Authorization: `Bearer sample-${user}` } });
    assert.equal(status, expected);
  }
});
