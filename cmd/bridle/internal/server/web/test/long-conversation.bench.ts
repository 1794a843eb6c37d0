// Benchmarks the chat page on a long conversation. See docs/speed.md.
import { test } from "node:test";
import { waitForFinishedRuns, sendMessage, openPage } from "./support/browser";
import { getApiKey, fixtureAgent, startBridle } from "./support/servers";

const server = await startBridle([fixtureAgent], { limits: { requests: 100_000, messages: 100_000 } });

async function postJson(path: string, body: object, accept = "application/json"): Promise<string> {
  const headers = { Authorization: `Bearer ${getApiKey("ana")}`, Accept: accept };
  return (await fetch(`${server.url}/v1/${path}`, { method: "POST", headers, body: JSON.stringify(body) })).text();
}

async function measureMilliseconds(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return Math.round(performance.now() - start);
}

for (const turnCount of [20, 200]) {
  test(`${turnCount} turns of Markdown`, async (t) => {
    const { id } = JSON.parse(await postJson("conversations", {})) as { id: string };
    for (let i = 0; i < turnCount; i++) await postJson(`conversations/${id}/runs`, { input: "Markdown" }, "text/event-stream");
    const page = await openPage(server.url, "ana");
    const loadedTurnCount = Math.min(turnCount, 30); // the page loads earlier turns on scroll
    const openDuration = await measureMilliseconds(async () => {
      await page.goto(`${server.url}/#conversation=${id}`);
      await waitForFinishedRuns(page, loadedTurnCount);
    });
    const replyDuration = await measureMilliseconds(async () => {
      await sendMessage(page, `quickly ${"word ".repeat(500)}`);
      await waitForFinishedRuns(page, loadedTurnCount + 1);
    });
    t.diagnostic(`open ${openDuration} ms, a reply of 500 chunks ${replyDuration} ms`);
  });
}
