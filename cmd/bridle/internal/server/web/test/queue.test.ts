import { test } from "node:test";
import { checkAccessibility, openPage, sendMessage, waitForFinishedRuns, waitForText } from "./support/browser";
import { startMockOllama } from "./support/ollama";
import { startBridle } from "./support/servers";

test("a run that waits for the model shows its position until its call starts", async () => {
  const ollama = await startMockOllama();
  const server = await startBridle([ollama.agentFile]);

  await sendMessage(await openPage(server.url, "ana"), "Hi");
  const firstCall = await ollama.waitForCall();
  const page = await openPage(server.url, "ben");
  await sendMessage(page, "Hi");
  await waitForText(page, "Your position in the queue: 1");
  await checkAccessibility(page, "queued");

  firstCall.end("Hello.");
  await page.locator(".working").waitFor();
  (await ollama.waitForCall()).end("Hello.");
  await waitForFinishedRuns(page);
});
