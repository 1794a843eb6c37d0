import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import {
  checkAccessibility,
  getButton,
  getComposer,
  countText,
  waitForFinishedRuns,
  openTab,
  sendMessage,
  waitForText,
  signIn,
  openPage,
  waitTimeout,
} from "./support/browser";
import { jwtSettings, getApiKey, fixtureAgent, startBridle, signJwt, startHostSite } from "./support/servers";

const hostSite = await startHostSite();
const server = await startBridle([fixtureAgent], { origins: [hostSite.url] });
const jwtServer = await startBridle([fixtureAgent], { origins: [hostSite.url], auth: { jwt: jwtSettings } });

async function sendSecret(page: Page): Promise<void> {
  await sendMessage(page, "my secret");
  await waitForFinishedRuns(page);
  await getComposer(page).fill("a draft");
}

/** Opens a widget whose token function returns `window.hostToken`, sends a message and leaves a draft. */
async function openWidget(serverUrl: string, token: string): Promise<Page> {
  const setup = `window.hostToken = "${token}"; window.chat = document.querySelector("bridle-chat"); chat.token = async () => hostToken.trim()`;
  const page = await openPage(
    hostSite.addPage(`<bridle-chat></bridle-chat><script src="${serverUrl}/widget.js"></script><script>${setup}</script>`),
    undefined,
    { polling: false },
  );
  await sendSecret(page);
  return page;
}

/** Delays every /v1/me request until the returned function is called. */
async function delayUserLookup(page: Page): Promise<() => void> {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  await page.route("**/v1/me", (route) => promise.then(() => route.continue()));
  return () => resolve(undefined);
}

async function assertChatIsRemoved(page: Page): Promise<void> {
  await page.getByText("my secret").first().waitFor({ state: "detached" });
  assert.equal(await page.locator("textarea, nav").count(), 0);
}

async function assertChatIsEmpty(page: Page, userName: string): Promise<void> {
  await getButton(page, userName).waitFor();
  assert.deepEqual([await countText(page, "my secret"), await getComposer(page).inputValue()], [0, ""]);
}

/** Playwright loses track of a document restored from the back/forward cache, so this uses the DevTools protocol. */
async function goBack(page: Page, stepCount: number, expectedText: string): Promise<{ text: string; draft?: string }> {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Runtime.evaluate", { expression: `history.go(${-stepCount})` });
  const expression = `window.restoredText === undefined ? undefined : {
    restoredText, text: readText(), draft: document.querySelector("bridle-chat").shadowRoot.querySelector("textarea")?.value }`;
  let state: { restoredText: string; text: string; draft?: string } | undefined;
  for (const deadline = Date.now() + waitTimeout; Date.now() < deadline && !state?.text.includes(expectedText);) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    const response = await devtools.send("Runtime.evaluate", { expression, returnByValue: true }).catch(() => undefined);
    state = response?.result.value as typeof state;
  }
  assert.ok(state, "the page was not restored from the back/forward cache");
  assert.doesNotMatch(state.restoredText, /my secret/);
  assert.match(state.text, new RegExp(expectedText));
  return state;
}

/** Leaves the chat page for another site, and records the chat's text at the moment when the page is restored. */
async function leaveChat(page: Page): Promise<void> {
  await page.evaluate(`window.readText = () => document.querySelector("bridle-chat").shadowRoot.textContent;
    addEventListener("pageshow", () => (window.restoredText = readText()), { capture: true })`);
  await page.goto(hostSite.addPage(""));
}

test("the back/forward cache does not restore a chat after a sign-out", async () => {
  const page = await openPage(server.url, "ana", { polling: false });
  await sendSecret(page);
  await leaveChat(page);
  await page.goto(server.url);
  await getButton(page, "Ana Duarte").click();
  await getButton(page, "Sign out").click();
  await waitForText(page, "Sign in to continue");
  const { text, draft } = await goBack(page, 2, "Sign in to continue");
  assert.doesNotMatch(text, /my secret/);
  assert.equal(draft, undefined);
});

test("the back/forward cache restores the chat and draft of a user who is still signed in", async () => {
  const page = await openPage(server.url, "ana", { polling: false });
  await sendSecret(page);
  await leaveChat(page);
  assert.equal((await goBack(page, 1, "You said: my secret")).draft, "a draft");
});

test("a sign-out reaches every tab of that user, also one that shows another site, and no other user's", async () => {
  const page = await openPage(server.url, "ana", { polling: false });
  await sendSecret(page);
  const openSignedInTab = async (user: string) => {
    const tab = await openTab(page, server.url);
    await signIn(tab, user);
    return tab;
  };
  const [awayTab, otherUserTab, tab] = [await openSignedInTab("ana"), await openSignedInTab("eli"), await openSignedInTab("ana")];
  await awayTab.goto(hostSite.addPage(""));
  await getButton(tab, "Ana Duarte").click();
  await getButton(tab, "Sign out").click();
  await assertChatIsRemoved(page);
  await awayTab.goto(server.url);
  await waitForText(awayTab, "Sign in to continue");
  await otherUserTab.reload();
  await getButton(otherUserTab, "Eli Haddad").waitFor();
});

test("another user's token removes the chat before /v1/me responds", async () => {
  const page = await openWidget(server.url, getApiKey("ana"));
  const respond = await delayUserLookup(page);
  await page.evaluate(`chat.token = "${getApiKey("ben")}"`);
  await assertChatIsRemoved(page);
  await checkAccessibility(page, "suspended");
  respond();
  await assertChatIsEmpty(page, "Ben Okafor");
});

test("a newly assigned token function that is slow removes the chat until it returns", async () => {
  const page = await openWidget(server.url, getApiKey("ana"));
  await page.evaluate("window.pending = Promise.withResolvers(); void (chat.token = () => pending.promise)");
  await assertChatIsRemoved(page);
  await page.evaluate("pending.resolve(hostToken)");
  await getComposer(page).and(page.locator(":focus")).waitFor();
  assert.equal(await getComposer(page).inputValue(), "a draft");
});

for (const newChat of [false, true]) {
  test(`a draft for ${newChat ? "a new" : "an open"} chat is not sent once the token function returns another user's token`, async () => {
    const page = await openWidget(server.url, getApiKey("ana"));
    if (newChat) {
      await getButton(page, "New chat").click();
      await waitForText(page, "How can I help?");
      await getComposer(page).fill("another draft");
    }
    const postedUrls: string[] = [];
    page.on("request", (request) => request.method() === "POST" && postedUrls.push(request.url()));
    await page.evaluate(`hostToken = "${getApiKey("ben")}"; chat.shadowRoot.querySelector("form.composer").requestSubmit()`);
    await assertChatIsEmpty(page, "Ben Okafor");
    assert.deepEqual(postedUrls, []);
  });
}

test("the token function is checked when the window gets the focus, and the chat is removed while it throws", async () => {
  const page = await openWidget(server.url, getApiKey("ana"));
  await page.evaluate(`hostToken = null; dispatchEvent(new Event("focus"))`);
  await assertChatIsRemoved(page);
  await page.evaluate(`hostToken = "${getApiKey("ana")}"`);
  await getButton(page, "Reload").click();
  assert.equal(await getComposer(page).inputValue(), "a draft");
  await page.evaluate(`hostToken = ""; dispatchEvent(new Event("focus"))`);
  await waitForText(page, "Sign in to this site");
  await assertChatIsRemoved(page);
});

test("a renewed JWT keeps the chat visible while it is verified, and another user's JWT does not", async () => {
  const page = await openWidget(jwtServer.url, signJwt("ana"));
  const respond = await delayUserLookup(page);
  await Promise.all([page.waitForRequest("**/v1/me"), page.evaluate(`chat.token = "${signJwt("ana")}"`)]);
  assert.equal(await getComposer(page).inputValue(), "a draft");
  await page.evaluate(`chat.token = "${signJwt("ben")}"`);
  await assertChatIsRemoved(page);
  respond();
  await assertChatIsEmpty(page, "ben");
});
