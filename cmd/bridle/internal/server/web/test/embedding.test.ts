import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { defaultLabels } from "../src/ui/labels";
import {
  checkAccessibility,
  getButton,
  getComposer,
  narrowViewport,
  openPage,
  sendMessage,
  waitForFinishedRuns,
  waitForText,
} from "./support/browser";
import { fixtureAgent, getApiKey, jwtSettings, signJwt, startBridle, startHostSite } from "./support/servers";

const hostSite = await startHostSite();
const keys = ["ana", "ben"].map((id) => ({ key: getApiKey(id), user: { id } }));
const server = await startBridle([fixtureAgent], { origins: [hostSite.url], auth: { keys, jwt: jwtSettings } });
hostSite.files.set("/site.css", ":root { color-scheme: light dark; background: Canvas }");

/** Returns the URL of a page with the one-tag launcher. It logs each write to sessionStorage, and then runs `onWrite`. */
function addLauncherPage(user: string, onWrite = ""): string {
  return hostSite.addPage(`<script>
      window.shop = { key: "${getApiKey(user)}", async getToken() { return this.key; } };
      addEventListener("bridle-write", ({ detail }) => {
        sessionStorage.writes = (sessionStorage.writes ?? "") + [detail.tool, detail.args.amount, detail.result] + ";";
        ${onWrite}
      });
    </script>
    <script src="${server.url}/widget.js" data-mode="launcher" data-token-function="shop.getToken" data-context='{"order":1042}'></script>`);
}

async function waitForWrites(page: Page, ...amounts: number[]): Promise<void> {
  await page.waitForFunction(`(sessionStorage.writes ?? "").split(";").length > ${amounts.length}`);
  assert.equal(await page.evaluate("sessionStorage.writes"), amounts.map((amount) => `fixture.pay,${amount},Paid.;`).join(""));
}

async function approveThroughApi(user: string): Promise<void> {
  const headers = { Authorization: `Bearer ${getApiKey(user)}`, "Content-Type": "application/json" };
  const { items } = (await (await fetch(`${server.url}/v1/approvals`, { headers })).json()) as { items: { id: string }[] };
  const { status } = await fetch(`${server.url}/v1/approvals/${items[0]?.id}`, {
    method: "POST",
    headers,
    body: '{"decision":"approve"}',
  });
  assert.equal(status, 200);
}

test("a host that reloads on each write reloads once, and the launcher stays open", async () => {
  const page = await openPage(addLauncherPage("ana", "location.reload();"));
  await getButton(page, "Open the chat").click();
  await sendMessage(page, "pay 10");
  await getButton(page, "Reject").click();
  await page.getByLabel("Reason").press("Enter");
  await waitForFinishedRuns(page);
  await sendMessage(page, "pay 20");
  await Promise.all([page.waitForEvent("load"), getButton(page, "Approve").click()]);
  await waitForFinishedRuns(page, 2);
  assert.equal(await page.evaluate("document.activeElement.localName"), "body");
  await checkAccessibility(page, "launcher-restored");
  await sendMessage(page, "call a read");
  await waitForFinishedRuns(page, 3);
  await waitForWrites(page, 20);
});

test("a write is reported after New chat, and on another page with the launcher closed", async () => {
  const page = await openPage(addLauncherPage("ben"));
  await page.setViewportSize(narrowViewport);
  await getButton(page, "Open the chat").click();
  await sendMessage(page, "pay 30");
  await getButton(page, "Approve").waitFor();
  await getButton(page, "Menu").click();
  await getButton(page, "New chat").click();
  await approveThroughApi("ben");
  await waitForWrites(page, 30);

  await sendMessage(page, "pay 40");
  await getButton(page, "Approve").waitFor();
  await getComposer(page).press("Escape");
  await page.goto(hostSite.addPage("No widget"));
  await approveThroughApi("ben");
  await page.goto(addLauncherPage("ben"));
  await waitForWrites(page, 30, 40);
  await page.reload();
  await getButton(page, "Open the chat").click();
  await waitForFinishedRuns(page);
  await waitForWrites(page, 30, 40);
});

test("each message has the page's current context, and its keys do not reach the host", async () => {
  const page = await openPage(addLauncherPage("ana"));
  await page.evaluate(`{
    window.keys = [];
    for (const type of ["keydown", "keypress", "keyup"])
      for (const capture of [true, false]) document.addEventListener(type, (event) => keys.push(event.key), capture);
  }`);
  const typeAndGetBody = async (text: string) => {
    await getComposer(page).pressSequentially(text);
    const [request] = await Promise.all([page.waitForRequest("**/runs"), getComposer(page).press("Enter")]);
    return request.postDataJSON() as unknown;
  };
  await getButton(page, "Open the chat").click();
  assert.deepEqual(await typeAndGetBody("ship?/"), { input: "ship?/", context: { order: 1042 } });
  await waitForFinishedRuns(page);
  await page.evaluate(`void (document.querySelector("bridle-chat").context = () => ({ order: 7 }))`);
  assert.deepEqual(await typeAndGetBody("and"), { input: "and", context: { order: 7 } });
  await waitForFinishedRuns(page, 2);
  assert.equal(await getComposer(page).inputValue(), "");
  assert.deepEqual(await page.evaluate("keys"), []);
  await page.getByRole("heading", { name: "Shop" }).click();
  await page.keyboard.down("Shift");
  assert.deepEqual(await page.evaluate("keys"), ["Shift", "Shift"]);
});

test("a renewed token's workspaces replace the earlier ones", async () => {
  const chat = `<bridle-chat token="${signJwt("raj", 600, { workspaces: ["acme"] })}"></bridle-chat>`;
  const page = await openPage(hostSite.addPage(`${chat}<script src="${server.url}/widget.js"></script>`));
  await getComposer(page).fill("hello");
  const renewed = signJwt("raj", 600, { workspaces: ["globex", "initech"] });
  await page.evaluate(`void (document.querySelector("bridle-chat").token = "${renewed}")`);
  await page.getByLabel("Workspace").filter({ visible: true }).first().selectOption("initech");
  await checkAccessibility(page, "inline-renewed-workspaces");
  await getComposer(page).press("Enter");
  await waitForText(page, "You said: hello");
  await page.locator(".header").getByText("initech").waitFor();
});

test("every icon has a colour of the host's theme", async () => {
  const names = ["accent", "on-accent", "background", "surface", "text", "muted", "border", "warning", "danger"];
  const colors = ["#5a32be", "#fff7ee", "#fffaf2", "#f6efe4", "#2b1d0e", "#66533c", "#e6d9c6", "#7a4a8c", "#a01848"];
  const theme = names.map((name, i) => `--bridle-${name}: ${colors[i]}`).join(";");
  const page = await openPage(addLauncherPage("ana"));
  await page.addStyleTag({ content: `bridle-chat { ${theme} }` });
  await getButton(page, "Open the chat").click();
  for (const [index, text] of ["pay 2000", "crash", "fail"].entries()) {
    await sendMessage(page, text);
    await waitForFinishedRuns(page, index + 1);
  }
  await sendMessage(page, "pay 50");
  await getButton(page, "Approve").waitFor();
  const strokes = await page.locator("svg").evaluateAll((icons) => icons.map((icon) => getComputedStyle(icon).stroke));
  const expected = colors.map((color) => `rgb(${[1, 3, 5].map((i) => parseInt(color.slice(i, i + 2), 16)).join(", ")})`);
  assert.deepEqual(
    strokes.filter((stroke) => !expected.includes(stroke)),
    [],
  );
  await checkAccessibility(page, "launcher-themed");
});

test("labels replace every text that the user and the model did not write", async () => {
  const serverTexts = ["Fixture", "Shows what the page can do.", "Show me Markdown", "Member", "Auditor", "Pay"];
  const markTexts = (names: string[]) => Object.fromEntries(names.map((name) => [name, "§"]));
  const labels = {
    ...markTexts(Object.keys(defaultLabels)),
    serverText: undefined,
    texts: markTexts([...serverTexts, "It can change something."]),
  };
  const chat = `<bridle-chat token="${signJwt("§")}" labels='${JSON.stringify(labels)}'></bridle-chat>`;
  const page = await openPage(hostSite.addPage(`${chat}<script src="${server.url}/widget.js"></script>`));
  const listWords = async () => {
    const text = await page.locator(".panel").evaluate((panel: HTMLElement) => {
      const attributes = [...panel.querySelectorAll("*")].flatMap((element) =>
        ["aria-label", "title", "placeholder", "alt"].map((name) => element.getAttribute(name)),
      );
      return [panel.innerText, ...attributes].join(" ");
    });
    return new Set(text.match(/[a-z]{3,}/gi));
  };
  await page.locator(".starters button").waitFor();
  assert.deepEqual(await listWords(), new Set());
  await page.locator("textarea").fill("pay 60");
  await page.locator("textarea").press("Enter");
  await page.locator(".card .primary").waitFor();
  assert.deepEqual(
    [...(await listWords())].filter((word) => !["pay", "fixture", "amount"].includes(word)),
    [],
  );
});
