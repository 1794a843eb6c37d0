import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checkAccessibility,
  getButton,
  getComposer,
  waitForFinishedRuns,
  getLastTurn,
  narrowViewport,
  sendMessage,
  waitForText,
  signIn,
  openPage,
} from "./support/browser";
import { startMockOllama } from "./support/ollama";
import { fixtureAgent, startProxy, startBridle } from "./support/servers";

const server = await startBridle([fixtureAgent]);
const ollama = await startMockOllama();
const ollamaServer = await startBridle([ollama.agentFile]);

test("an invalid key is rejected, a valid one signs in, and signing out clears the chat", async () => {
  const page = await openPage(server.url);
  await page.getByLabel("API key or token").fill("wrong");
  await getButton(page, "Use this key").click();
  await page.getByRole("alert").waitFor();
  await checkAccessibility(page, "sign-in");
  await signIn(page, "eli");
  await sendMessage(page, "my secret");
  await waitForFinishedRuns(page);
  await getButton(page, "Eli Haddad").click();
  await getButton(page, "Sign out").click();
  await signIn(page, "emma");
  await waitForText(page, "How can I help?");
  assert.equal(await page.getByText("my secret").count(), 0);
});

test("a starter returns an answer with reasoning, a table and copyable code, in the selected persona", async () => {
  const page = await openPage(server.url, "ana");
  const starterClicked = Promise.withResolvers<undefined>();
  await page.route("**/v1/agents*", (route) => starterClicked.promise.then(() => route.continue()));
  await page.getByLabel("Role").selectOption("auditor");
  await page.locator(".welcome").getByRole("button", { name: "Show me Markdown" }).click();
  starterClicked.resolve(undefined);
  await waitForFinishedRuns(page);
  assert.equal(await page.locator(".chip").innerText(), "Auditor");
  assert.equal(await page.getByRole("cell", { name: "14" }).evaluate((cell) => getComputedStyle(cell).textAlign), "right");
  assert.equal(await page.getByText("They want a sample").isVisible(), false);
  await page.getByText("Reasoning").click();
  await waitForText(page, "They want a sample");
  await waitForText(page, /tokens in/);
  await checkAccessibility(page, "markdown");
  await getButton(page, "Copy").click();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^if err := release.*\n {4}return err\n}$/);
});

test("a slash opens the command list, and a command can be selected and sent by keyboard", async () => {
  const page = await openPage(server.url, "ana");
  await getComposer(page).fill("/");
  await getButton(page, "/translate text <i>Any</i> text").waitFor();
  await checkAccessibility(page, "commands");
  for (const key of ["ArrowUp", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.keyboard.type("my plan");
  await page.keyboard.press("Enter");
  await waitForFinishedRuns(page);
  assert.match(await page.locator(".reply").innerText(), /\/review my plan\s+Review my plan with care/);
});

test("a reload during streaming shows the full answer once, and no delta is announced", async () => {
  const page = await openPage(ollamaServer.url, "ana");
  await sendMessage(page, "count");
  const call = await ollama.waitForCall();
  for (const chunk of ["one ", "two "]) call.write(chunk);
  await page.locator(".reply").getByText("one two").waitFor();
  await page.reload();
  await page.locator(".reply[aria-busy=true]").getByText("one two").waitFor();
  call.write("three ");
  await page.locator(".reply[aria-busy=true]").getByText("one two three").waitFor();
  assert.equal(await page.getByRole("status").textContent(), "Working…");
  call.end("four");
  await waitForFinishedRuns(page);
  await page.locator(".reply").getByText("four").waitFor();
  assert.deepEqual(await page.locator("bridle-markdown").allInnerTexts(), ["one two three four"]);
  assert.equal(await page.getByRole("status").textContent(), "one two three four");
});

test("under a proxy prefix, a disconnected stream resumes without duplicate text", async () => {
  const proxy = await startProxy(ollamaServer.url);
  const page = await openPage(`${proxy.url}/assistant/`, "ana");
  await sendMessage(page, "count");
  const call = await ollama.waitForCall();
  for (const chunk of ["one ", "two "]) call.write(chunk);
  await page.locator(".reply").getByText("one two").waitFor();
  proxy.closeConnections();
  call.write("three ");
  await page.locator(".reply").getByText("three").waitFor();
  assert.equal(await page.locator("bridle-markdown").innerText(), "one two three");
  call.end("four");
  await waitForFinishedRuns(page);
  assert.equal(proxy.requestPaths.filter((path) => path.endsWith("/events")).length, 2);
  assert.deepEqual(
    proxy.requestPaths.filter((path) => !path.startsWith("/assistant/")),
    [],
  );
});

test("a message steers a run", async () => {
  const page = await openPage(ollamaServer.url, "ana");
  await sendMessage(page, "count");
  const call = await ollama.waitForCall();
  call.write("one ");
  await page.locator(".reply").getByText("one").waitFor();
  await Promise.all([page.waitForResponse("**/messages"), sendMessage(page, "and another thing")]);
  call.end("two");
  const nextCall = await ollama.waitForCall();
  assert.match(nextCall.requestBody, /and another thing/);
  nextCall.end("Noted.");
  await waitForFinishedRuns(page);
  await page.locator(".reply").getByText("Noted.").waitFor();
  const texts = await page.locator(".user p, bridle-markdown").allInnerTexts();
  assert.deepEqual(texts, ["count", "one two", "and another thing", "Noted."]);
});

test("Stop ends a run, and a failed run shows its id on request", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "stream forever");
  await page.locator(".reply[aria-busy=true]").waitFor();
  await checkAccessibility(page, "streaming");
  await getButton(page, "Stop").click();
  await waitForText(page, "Stopped.");
  await sendMessage(page, "fail");
  await waitForText(page, "The assistant could not finish");
  await getLastTurn(page).getByText("Details").click();
  assert.match(await getLastTurn(page).innerText(), /Run ID: run_\w+/);
  await checkAccessibility(page, "stopped-and-failed");
});

test("the text of a stopped reply stays, marked as incomplete, also after a reload", async () => {
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "stream forever");
  await page.locator(".reply").getByText("And so it goes on.").waitFor();
  await getButton(page, "Stop").click();
  await waitForFinishedRuns(page);
  const reply = await page.locator(".reply").allInnerTexts();
  assert.match(reply.join("|"), /^[^|]*And so it goes on\.[^|]*This reply is incomplete\.$/);
  await page.reload();
  await waitForFinishedRuns(page);
  assert.deepEqual(await page.locator(".reply").allInnerTexts(), reply);
});

for (const runEnds of [false, true]) {
  test(`a steering message resent after a lost response is stored once, with the run ${runEnds ? "finished" : "active"}`, async () => {
    const page = await openPage(server.url, "ana");
    const keys: (string | undefined)[] = [];
    page.on("request", (request) => {
      if (request.url().endsWith("/messages")) keys.push(request.headers()["idempotency-key"]);
    });
    await sendMessage(page, "pay 20");
    await getButton(page, "Approve").waitFor();
    await page.route("**/messages", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    const text = runEnds ? "only once" : "stream once";
    await sendMessage(page, text);
    await getButton(page, "Reject it and send").click();
    await getButton(page, "Reload").click();
    await (runEnds ? waitForFinishedRuns(page) : getButton(page, "Stop").waitFor());
    await Promise.all([page.waitForResponse("**/messages"), getComposer(page).press("Enter")]);
    await page.reload();
    await page.locator(".user p").nth(1).waitFor();
    assert.deepEqual(await page.locator(".user p").allInnerTexts(), ["pay 20", text]);
    assert.deepEqual(keys, [keys[0] ?? "a key", keys[0]]);
  });
}

test("a message whose response was lost is restored to the composer, and resending it starts no second run", async () => {
  const page = await openPage(server.url, "ana");
  await page.route("**/runs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await sendMessage(page, "only once");
  await waitForText(page, "The server cannot be reached.");
  await checkAccessibility(page, "unreachable");
  assert.equal(await getComposer(page).inputValue(), "only once");
  await getComposer(page).press("Enter");
  await waitForFinishedRuns(page);
  await page.reload();
  await waitForFinishedRuns(page);
  assert.equal(await page.locator(".turn").count(), 1);
});

test("Enter sends nothing while an input method is composing, or with Shift", async () => {
  const page = await openPage(server.url, "ana");
  await getComposer(page).fill("にほん");
  await getComposer(page).dispatchEvent("keydown", { key: "Enter", isComposing: true });
  await getComposer(page).dispatchEvent("keydown", { key: "Enter", keyCode: 229 });
  await getComposer(page).press("Shift+Enter");
  await page.keyboard.type("go");
  await page.keyboard.press("Enter");
  await waitForFinishedRuns(page);
  assert.deepEqual(await page.locator(".user p").allInnerTexts(), ["にほん\ngo"]);
});

test("on a phone, the menu opens an earlier chat and deletes one", async () => {
  const page = await openPage(server.url, "ben");
  await page.setViewportSize(narrowViewport);
  for (const text of ["first chat", "second chat"]) {
    await sendMessage(page, text);
    await waitForFinishedRuns(page);
    await getButton(page, "Menu").click();
    await getButton(page, "New chat").click();
  }
  await getButton(page, "Menu").click();
  await getButton(page, "Delete second chat").click();
  await checkAccessibility(page, "menu");
  await getButton(page, "Delete").click();
  await getButton(page, "Delete").waitFor({ state: "detached" });
  await getButton(page, "first chat").click();
  await waitForText(page, "You said: first chat");
  await page.reload();
  await getButton(page, "Menu").click();
  await getButton(page, "first chat").waitFor();
  assert.equal(await page.getByText("second chat").count(), 0);
});
