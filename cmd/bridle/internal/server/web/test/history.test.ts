import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { Bridle } from "../src/client/client";
import { formatDateGroup } from "../src/ui/date-groups";
import { createTranslator } from "../src/ui/labels";
import {
  checkAccessibility,
  countText,
  getButton,
  getCard,
  getComposer,
  getLastTurn,
  openPage,
  openTab,
  sendMessage,
  signIn,
  waitForFinishedRuns,
  waitForText,
} from "./support/browser";
import { fixtureAgent, getApiKey, startBridle, startHostSite, tempDirectory } from "./support/servers";

const agentFile = join(tempDirectory, "helper.yaml");
writeFileSync(join(tempDirectory, "script.yaml"), readFileSync(join(fixtureAgent, "../script.yaml")));
writeFileSync(
  agentFile,
  JSON.stringify({
    model: "script/script.yaml",
    tools: { fixture: { title: "Ledger", command: "node", args: ["${MOCK_MCP_SERVER}"], trusted: true } },
    personas: {
      visitor: { anonymous: true, allow: "fixture.echo" },
      reader: { when: '"recruiter" in user.roles', allow: "fixture.echo" },
      payer: { allow: "fixture.*" },
    },
    approvals: [{ tools: "fixture.pay", auto: true }],
    budgets: { user: { runs: 1000 } },
  }),
);
const server = await startBridle([agentFile]);
const createClient = (user: string) => new Bridle({ server: server.url, token: getApiKey(user) });
const getTitle = (page: Page) => page.getByRole("heading", { level: 1 });
const waitForTitle = (page: Page, title: string) => getTitle(page).filter({ hasText: title }).waitFor();
const hasFocus = (page: Page, selector: string) => page.locator(`${selector}:focus`).waitFor();

async function createChat(client: Bridle, ...messages: string[]): Promise<string> {
  const { id } = await client.createConversation();
  for (const message of messages) {
    const run = await client.send(id, message);
    for await (const { type } of client.events(run.id)) if (type === "run.finished") break;
  }
  return id;
}

void test("date groups follow calendar days", () => {
  const now = new Date(2027, 2, 29, 0, 5);
  const actual = [0, 1, 2, 7, 8, 30, 31].map((age) =>
    formatDateGroup(createTranslator({}), new Date(2027, 2, 29 - age, 23, 55), now),
  );
  const [week, month] = ["Previous 7 days", "Previous 30 days"];
  assert.deepEqual(actual.slice(0, 6), ["Today", "Yesterday", week, week, month, month]);
  assert.match(actual[6] ?? "", /2027/);
});

test("chats are searched, renamed and addressed, each with its own draft, and a long one loads as it scrolls", async () => {
  const client = createClient("ana");
  const longId = await createChat(
    client,
    ...Array.from({ length: 70 }, (_, i) => (i === 5 ? "say The café opens at nine" : `note ${i}`)),
  );
  const shortId = await createChat(client, "Plan the offsite");
  const page = await openPage(`${server.url}/#conversation=${longId}`);
  await waitForText(page, "Sign in to open that chat.");
  await signIn(page, "ana");
  await waitForText(page, "You said: note 69");
  assert.equal(await page.locator(".turn").count(), 30);
  await page.locator(".scroller").evaluate((scroller) => scroller.scrollTo({ top: 0 }));
  await waitForFinishedRuns(page, 60);
  await page.waitForFunction(
    () => (document.querySelector("bridle-chat")?.shadowRoot?.querySelector(".scroller")?.scrollTop ?? 0) > 0,
  );
  const anchorTop = (await page.getByText("note 40", { exact: true }).boundingBox())?.y ?? -1;
  assert.ok(anchorTop > 0 && anchorTop < 300, `the first turn that was visible moved to y=${anchorTop}`);

  await getComposer(page).fill("draft of the long chat");
  await getButton(page.getByRole("list", { name: "Today" }), "Plan the offsite").click();
  await page.waitForURL(`**/#conversation=${shortId}`);
  assert.equal(await getComposer(page).inputValue(), "");
  await checkAccessibility(page, "history");
  await getButton(page, "Rename Plan the offsite").click();
  await page.getByLabel("Chat title").fill("<b>Lisbon</b> offsite");
  await page.keyboard.press("Enter");
  await waitForTitle(page, "<b>Lisbon</b> offsite");
  await hasFocus(page, ".history .item");
  await page.goBack();
  await waitForTitle(page, "note 0");
  await page.reload();
  await waitForTitle(page, "note 0");
  assert.equal(await getComposer(page).inputValue(), "draft of the long chat");
  assert.equal(await page.title(), "note 0 · Helper");

  await page.getByLabel("Search chats").fill("absent");
  await waitForText(page, "No chat matches.");
  await page.getByLabel("Search chats").fill("cafe NINE");
  await page.locator(".excerpt").click();
  await page
    .locator(".reply", { hasText: "opens at nine" })
    .evaluate(
      (reply) =>
        new Promise((resolve) => new IntersectionObserver(([entry]) => entry?.isIntersecting && resolve(true)).observe(reply)),
    );
  await checkAccessibility(page, "search");
  await client.deleteConversation(shortId);
  await page.goto(`${server.url}/#conversation=${shortId}`);
  await waitForText(page, "That chat has been deleted");
  await page.getByRole("link", { name: "Skip to the content" }).press("Enter");
  await hasFocus(page, ".composer textarea");
});

test("edit and retry repeat no write, feedback is stored, and a second tab follows", async () => {
  const page = await openPage(server.url, "ben");
  await sendMessage(page, "pay 20");
  await waitForFinishedRuns(page);
  await page.waitForURL(/#conversation=/);
  const tab = await openTab(page, page.url());
  await signIn(tab, "ben");
  await waitForFinishedRuns(tab);
  await page.bringToFront();

  await getButton(page, "Try again").click();
  await getCard(page)
    .getByText(/called “[^.]+” too.*does not repeat it/)
    .waitFor();
  await hasFocus(page, ".composer textarea"); // the focused button was removed
  await getButton(page, "Stop").click();
  await waitForText(page, "Done by an earlier answer, and not undone: Pay");
  await page.locator(".user").hover();
  await getButton(page, "Edit").click();
  await page.getByLabel("New text").fill("fail");
  await checkAccessibility(page, "edit");
  await page.keyboard.press("Enter");
  await waitForText(page, "The assistant could not finish: something went wrong.");
  assert.doesNotMatch(await getLastTurn(page).innerText(), /run_|pay 20/);
  const failedRunId = await getLastTurn(page).getAttribute("data-run");
  await getButton(page, "Try again").click();
  await page.locator(`.turn:not([data-run="${failedRunId}"]) .turn-end`).waitFor();

  await getButton(page, "Bad answer").click();
  await page.getByRole("textbox", { name: "Comment" }).fill("It failed twice.");
  await checkAccessibility(page, "feedback");
  await getButton(page, "Send comment").click();
  await waitForText(page, "Thank you for the feedback.");
  const getFeedback = async () =>
    (await createClient("ben").run((await getLastTurn(page).getAttribute("data-run")) ?? "")).feedback;
  assert.deepEqual(await getFeedback(), { rating: "down", comment: "It failed twice." });
  await page.reload();
  await page.getByRole("button", { name: "Bad answer", pressed: true }).click();
  await page.getByRole("button", { name: "Bad answer", pressed: false }).waitFor();
  assert.equal(await getFeedback(), undefined);

  await sendMessage(page, "stream");
  await waitForText(page, "And so it goes on.");
  await sendMessage(page, "and then stop");
  await waitForText(tab, "Queued");
  assert.equal(await countText(tab, "pay 20"), 0);
  await checkAccessibility(page, "queued-message");
  await getButton(page, "Stop").click();
  await waitForText(page, "Added to the request");
});

test("a guest is told to sign in, and keeps only this tab's chat; a user is told which role can", async () => {
  const earlierTab = await openPage(server.url);
  await sendMessage(earlierTab, "an earlier visitor's chat");
  await waitForFinishedRuns(earlierTab);
  const page = await openTab(earlierTab, server.url);
  await sendMessage(page, "pay 30");
  await waitForText(page, "You need an account for this.");
  await getComposer(page).fill("a guest's draft");
  await checkAccessibility(page, "needs-sign-in");
  await getButton(getLastTurn(page), "Sign in").click();
  await page.getByLabel("API key or token").fill("mistyped");
  await page.keyboard.press("Enter");
  await waitForText(page, "That key was not accepted.");
  await signIn(page, "raj");
  await waitForText(page, "You are signed in now");
  assert.equal(await getComposer(page).inputValue(), "a guest's draft");
  const titles = (await createClient("raj").conversations()).items.map(({ title }) => title);
  assert.deepEqual(titles, ["pay 30"]);

  await getButton(page, "Try again").click();
  await waitForText(page, "You can do this in your Payer role.");
  await getButton(page, "New chat as Payer").click();
  await waitForText(page, "How can I help?");
  assert.equal(await page.getByLabel("Role").inputValue(), "payer");
  assert.equal(await getComposer(page).inputValue(), "pay 30");

  await page.goto(`${server.url}/?again#sign-in=declined`);
  await waitForText(page, "You cancelled the sign-in.");
});

test("the widget renders task lists and wide tables, and shows usage only on request", async () => {
  const site = await startHostSite();
  const widgetServer = await startBridle([agentFile], { origins: [site.url] });
  const page = await openPage(site.addPage(`<script src="${widgetServer.url}/widget.js" data-mode="inline"></script>`));
  const table =
    "| Region | Address | Manager | Telephone | Opening hours |\n|-|-|-|-|-|\n| North | 1 Quay St<br>Porto `<br>` | Ana Duarte | 555 0100 | Monday to Friday |";
  await sendMessage(page, `say - [x] Book\n- [ ] Pay\n- [link](https://example.com)\n\n${table}`);
  await waitForFinishedRuns(page);
  const checked = await page.getByRole("checkbox").evaluateAll((boxes) => boxes.map((box) => (box as HTMLInputElement).checked));
  assert.deepEqual(checked, [true, false]);
  assert.equal(await page.getByRole("cell", { name: "Quay" }).innerText(), "1 Quay St\nPorto <br>");
  await checkAccessibility(page, "tasks-and-table");
  assert.equal(await countText(page, "tokens in"), 0);
  await page.locator("bridle-chat").evaluate((chat) => chat.setAttribute("usage", ""));
  await waitForText(page, /tokens in/);
});
