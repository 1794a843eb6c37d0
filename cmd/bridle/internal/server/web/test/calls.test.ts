import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checkAccessibility,
  getButton,
  getCard,
  getComposer,
  waitForFinishedRuns,
  getLastTurn,
  sendMessage,
  waitForText,
  openPage,
} from "./support/browser";
import { fixtureAgent, startBridle } from "./support/servers";

const server = await startBridle([fixtureAgent]);

test("an approval shows every digit and every invisible character, and can be rejected with a reason by keyboard", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay with unusual arguments");
  await getCard(page).waitFor();
  const values = await getCard(page).locator("dd").allInnerTexts();
  assert.deepEqual(values.slice(0, 2), ["9007199254740993", "20"]);
  assert.match(values[2] ?? "", /"<b>x<\/b>",\s+12345678901234567890\s/);
  assert.equal(values[3], '"anaU+202Egro.liveU+200B"');
  await checkAccessibility(page, "approval-exact");

  await getButton(page, "Reject").press("Enter");
  await page.locator("[name=reason]:focus").waitFor();
  await checkAccessibility(page, "reject");
  await page.keyboard.type("wrong account");
  await page.keyboard.press("Enter");
  await waitForFinishedRuns(page);
  assert.match(await getLastTurn(page).innerText(), /Rejected[^]*wrong account/);
  await getComposer(page).and(page.locator(":focus")).waitFor();
});

test("a pending approval survives a server restart, and 'do not ask again' applies to the whole chat", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay 20");
  await page.getByLabel("Do not ask again").check();
  await server.restart(() => waitForText(page, "Reconnecting"));
  await page.locator(".notice").waitFor({ state: "detached" });
  await getButton(page, "Approve").click();
  await waitForFinishedRuns(page);
  await sendMessage(page, "pay 30");
  await waitForFinishedRuns(page, 2);
  assert.match(await getLastTurn(page).innerText(), /Done[^]*Paid\./);
});

test("an approval's card is removed when it expires, or when a message replaces it", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay 1");
  await waitForFinishedRuns(page);
  assert.match(await getLastTurn(page).locator("summary").innerText(), /Expired/);
  await sendMessage(page, "pay 20");
  await getCard(page).waitFor();
  await sendMessage(page, "never mind");
  await getButton(page, "Reject it and send").click();
  await waitForFinishedRuns(page, 2);
  assert.match(await getLastTurn(page).locator("summary").innerText(), /Rejected/);
  assert.equal(await getCard(page).count(), 0);
});

test("a form submits values of the types in the tool's schema", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "survey");
  await getButton(page, "Submit").click(); // fails browser validation, since two fields are required
  await page.getByLabel("Work email").fill("ana@example.com");
  await page.getByLabel("Seats").fill("12");
  await page.getByLabel("Plan").selectOption("Large");
  await page.getByLabel("Training").check();
  await page.getByLabel("Floor").fill("3");
  await checkAccessibility(page, "question-form");
  await getButton(page, "Submit").click();
  await waitForFinishedRuns(page);
  assert.deepEqual(JSON.parse(await page.locator("bridle-markdown").innerText()), {
    action: "accept",
    content: { email: "ana@example.com", seats: 12, plan: "l", extras: ["Training"], floor: 3, renew: true },
  });
});

test("a link opens the conversation that has a tool's pending question", async () => {
  const page = await openPage(server.url, "ana");
  const created = page.waitForResponse((response) => response.url().endsWith("/v1/conversations") && response.status() === 201);
  await sendMessage(page, "survey");
  const { id } = (await (await created).json()) as { id: string };
  await getButton(page, "Submit").waitFor();
  const otherPage = await openPage(server.url, "ana");
  await otherPage.goto(`${server.url}/#conversation=${id}`);
  await otherPage.getByLabel("Work email").waitFor();
});

test("a denied call and an unknown outcome are visible, whatever the model replies", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "pay 5000");
  await waitForFinishedRuns(page);
  await sendMessage(page, "crash");
  await waitForFinishedRuns(page, 2);
  await page.reload();
  await waitForText(page, "Blocked");
  await page.locator(".notice").getByText("Payments above 1,000").waitFor();
  await waitForText(page, "This may or may not have happened");
  await waitForText(page, "All done.");
  await page.locator("summary").first().click();
  await waitForText(page, "no-large-payments");
  await checkAccessibility(page, "denied-and-unknown");
});
