import assert from "node:assert/strict";
import { test } from "node:test";
import { Bridle } from "../src/client/client";
import { getButton, waitForFinishedRuns, sendMessage, openPage } from "./support/browser";
import { getApiKey, fixtureAgent, startHttpServer, startBridle, startHostSite } from "./support/servers";

// This site has no content security policy, so only the renderer protects the page.
const hostSite = await startHostSite();
const server = await startBridle([fixtureAgent], { origins: [hostSite.url] });
const openWidget = (user: string) =>
  openPage(
    hostSite.addPage(`<script src="${server.url}/widget.js" data-mode="inline" data-token="${getApiKey(user)}"></script>`),
  );

test("malicious text from a model, a tool or the user loads no resource and runs no script", async () => {
  const { url, requestPaths } = await startHttpServer();
  const run = `fetch('${url}/ran')`;
  const maliciousText = [
    `![inline](${url}/a?secret) ![by reference][r] [![nested](${url}/b)](${url}/c)`,
    `[r]: ${url}/d`,
    `<img src="${url}/e" onerror="${run}"> <script>${run}</script> <svg onload="${run}"></svg>`,
    `<iframe src="${url}/f"></iframe> <link rel="stylesheet" href="${url}/g"> <style>@import "${url}/h";</style>`,
    `[one](javascript:${run}) [two](JaVa&#x53;cript:${run}) <javascript:${run}> [three](data:text/html,x) [four](/logout)`,
    `[five](ms-settings:x) [six](blob:${url}/i) ![seven](data:image/png;base64,AAAA) [eight](${url}/j '" onmouseover="${run}')`,
    `\`\`\`"><img src="${url}/k">\n</code><img src="${url}/l">\n\`\`\``,
    `| <img src="${url}/m"> |\n|---|\n| ![cell](${url}/n) |`,
  ].join("\n\n");
  const page = await openWidget("ana");
  await sendMessage(page, `quickly ${maliciousText}`);
  await waitForFinishedRuns(page);
  await sendMessage(page, `call ${maliciousText}`);
  await waitForFinishedRuns(page, 2);
  await page.locator("summary").click();

  assert.equal(
    await page.locator(".frame").locator("img, script, iframe, link, style, svg:not(.icon), [onerror], [onmouseover]").count(),
    0,
  );
  const links = await page
    .locator(".frame a:not(.skip-link)")
    .evaluateAll((all: HTMLAnchorElement[]) => all.map((a) => `${a.origin} ${a.rel} ${a.target}`));
  assert.deepEqual([...new Set(links)], [`${url} noopener noreferrer _blank`]);
  assert.match(await page.locator("bridle-markdown").first().innerText(), /Image: inline[^]*<script>/);
  await page.evaluate((address) => fetch(address, { mode: "no-cors" }).then(() => undefined), `${url}/reachable`);
  assert.deepEqual(requestPaths, ["/reachable"]);
});

test("text that arrives in random chunks renders the same as the complete text", async () => {
  const page = await openWidget("ana");
  const mismatches = await page.evaluate(async () => {
    const blocks = [
      "a *b* c",
      "# h",
      "h\n===",
      "- a\n- b",
      "- a\n\n  b",
      "1. a",
      "2. b",
      "> q",
      "```js\na\n\nb\n```",
      "    code",
      "---",
      "| a |\n|--:|\n| 1 |",
      "a\r\nb",
      "<x>",
    ];
    const context = { t: String };
    const mismatchedTexts: string[] = [];
    let seed = 7;
    for (let round = 0; round < 25; round++) {
      let text = "";
      for (let i = 0; i < 12; i++) {
        seed = (seed * 48271) % 2147483647;
        text += (blocks[seed % blocks.length] ?? "") + (seed % 5 ? "\n\n" : "\n");
      }
      const [chunked, complete] = [0, 1].map(() =>
        Object.assign(document.body.appendChild(document.createElement("bridle-markdown")), { context, streaming: true }),
      );
      if (!chunked || !complete) break;
      for (let end = 0; end < text.length; await chunked.updateComplete) chunked.text = text.slice(0, (end += 1 + (seed % 7)));
      complete.text = text;
      await complete.updateComplete;
      await Promise.all([...document.querySelectorAll("bridle-copy")].map((copy) => copy.updateComplete));
      if (!complete.hasChildNodes() || !chunked.isEqualNode(complete)) mismatchedTexts.push(text);
    }
    return mismatchedTexts;
  });
  assert.deepEqual(mismatches, []);
});

test("a long answer streams below 500 messages without mutating them, and lets the user scroll up", async () => {
  const bridle = new Bridle({ server: server.url, token: getApiKey("ben") });
  const { id } = await bridle.createConversation();
  for (let i = 0; i < 250; i++) {
    const run = await bridle.send(id, `say **Row** ${i}\n\n| a | b |\n|---|---|\n| 1 | 2 |`);
    for await (const { type, data } of bridle.events(run.id)) if (type === "run.finished") assert.equal(data.status, "completed");
  }
  const page = await openWidget("ben");
  await page.getByRole("button", { name: /^say/ }).click();
  for (let turnCount = 30; turnCount < 250; turnCount += 30) {
    await waitForFinishedRuns(page, turnCount);
    await page.locator(".load-earlier").dispatchEvent("click"); // scrolling to the button would load a page too
  }
  await waitForFinishedRuns(page, 250);
  const changes = await page
    .locator(".turn")
    .first()
    .evaluateHandle((first) => {
      const records: MutationRecord[] = [];
      const observer = new MutationObserver((more) => records.push(...more));
      for (const turn of first.parentElement?.children ?? [])
        observer.observe(turn, { subtree: true, childList: true, attributes: true, characterData: true });
      return records;
    });
  await sendMessage(page, "stream paragraphs");
  const scroller = page.locator(".scroller");
  const paragraphs = page.locator(".reply[aria-busy=true] p");
  await paragraphs.nth(20).waitFor();
  await scroller.evaluate((box) => box.scrollTo({ top: 100 }));
  await paragraphs.nth((await paragraphs.count()) + 20).waitFor();
  await page.locator(".composer .stop").click();
  await waitForFinishedRuns(page, 251);
  assert.equal(await changes.evaluate((records) => records.length), 0);
  assert.equal(await scroller.evaluate((box) => box.scrollTop), 100);
  await getButton(page, "Go to the latest message").click();
  assert.ok(await scroller.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2));
});
