import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import type axe from "axe-core";
import { chromium, type Locator, type Page } from "playwright-core";
import { getApiKey, webDirectory } from "./servers";

/** With these, each browser profile starts renderer processes for a toolbar that no test uses. */
const toolbarFeatures = [
  "InitialWebUI",
  "PreloadTopChromeWebUI",
  "WebUIOmniboxPopup",
  "WebUIOmniboxAimPopup",
  "WebUIReloadButton",
];
/** Chromium reads only the last --disable-features, so these repeat the ones of Playwright's that apply here. */
const playwrightFeatures = [
  "AvoidUnnecessaryBeforeUnloadCheckSync",
  "DestroyProfileOnBrowserClose",
  "HttpsUpgrades",
  "MediaRouter",
  "PaintHolding",
  "OptimizationHints",
  "NetworkTimeServiceQuerying",
  "AimEnabled",
];

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    `--disable-features=${[...toolbarFeatures, ...playwrightFeatures].join()}`,
  ],
  ignoreDefaultArgs: ["--disable-back-forward-cache"],
});
after(() => browser.close());

/** Uncaught errors and content security policy violations. Any fails the test. */
const pageErrors: string[] = [];
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(pageErrors.splice(0), []);
});

const wideViewport = { width: 1100, height: 760 };
export const narrowViewport = { width: 360, height: 720 };

/** The timeout of every wait, in milliseconds. It only bounds a failing test, so it allows for a loaded machine. */
export const waitTimeout = 60_000;

/**
 * Opens `url` in a new browser profile, and signs in with the key of `user`, if given.
 * With `polling: false` no interval timer runs, so the page's periodic refresh cannot hide a missing event handler.
 */
export async function openPage(url: string, user?: string, { polling = true } = {}): Promise<Page> {
  const context = await browser.newContext({
    viewport: wideViewport,
    reducedMotion: "reduce",
    permissions: ["clipboard-read", "clipboard-write"],
  });
  context.setDefaultTimeout(waitTimeout);
  if (!polling) await context.addInitScript("window.setInterval = () => 0");
  const page = await context.newPage();
  page.on("pageerror", (error) => pageErrors.push(error.message));
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/i.test(message.text())) pageErrors.push(message.text());
  });
  await page.goto(url);
  if (user) await signIn(page, user);
  return page;
}

export async function signIn(page: Page, user: string): Promise<void> {
  const key = page.getByLabel("API key or token");
  await key.or(getButton(page, "Sign in")).first().waitFor();
  if (!(await key.isVisible())) await getButton(page, "Sign in").click();
  await key.fill(getApiKey(user));
  await key.press("Enter");
  await page.getByRole("button", { name: /^Approvals/ }).waitFor();
}

export const getButton = (scope: Page | Locator, name: string) => scope.getByRole("button", { name, exact: true });
export const getComposer = (page: Page) => page.getByRole("textbox", { name: "Message" });
export const getCard = (page: Page, name = "Approval needed") => page.getByRole("group", { name });
export const getLastTurn = (page: Page) => page.locator(".turn").last();

/** Waits until `text` is visible, ignoring screen reader announcements. */
export const waitForText = (page: Page, text: string | RegExp) =>
  page.locator(".frame").getByText(text).filter({ visible: true }).first().waitFor();

export async function sendMessage(page: Page, text: string): Promise<void> {
  await getComposer(page).fill(text);
  await getComposer(page).press("Enter");
}

/** Waits until the conversation has `runCount` finished runs. */
export const waitForFinishedRuns = (page: Page, runCount = 1) =>
  page
    .locator(".turn-end")
    .nth(runCount - 1)
    .waitFor({ state: "attached" });

/** Opens another tab in the same browser profile. */
export async function openTab(page: Page, url: string): Promise<Page> {
  const tab = await page.context().newPage();
  await tab.goto(url);
  return tab;
}

/** Returns how many elements contain `text`, whether visible or not. */
export const countText = (page: Page, text: string) => page.getByText(text).count();

/** Clicks `link`, and returns the tab that it opens. */
export async function followLink(page: Page, link: Locator): Promise<Page> {
  const [tab] = await Promise.all([page.context().waitForEvent("page"), link.click()]);
  return tab;
}

const axeSource = readFileSync(join(webDirectory, "node_modules/axe-core/axe.min.js"), "utf8");
/** The axe rules whose results depend on the colour scheme. */
const colorRules = ["color-contrast", "link-in-text-block"];

/** Checks the current state with axe, light and dark, wide and narrow. If SCREENSHOTS names a directory, it saves screenshots there. */
export async function checkAccessibility(page: Page, state: string): Promise<void> {
  const originalViewport = page.viewportSize() ?? wideViewport;
  if (await page.evaluate("!window.axe")) await page.evaluate(axeSource);
  for (const [colorScheme, size] of [
    ["light", wideViewport],
    ["dark", wideViewport],
    ["light", narrowViewport],
  ] as const) {
    const name = `${state}-${colorScheme}-${size.width}`;
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    const options = { preload: false, resultTypes: ["violations"], runOnly: colorScheme === "dark" ? colorRules : undefined };
    const violations = await page.evaluate<axe.Result[]>(
      `axe.run(${JSON.stringify(options)}).then((results) => results.violations)`,
    );
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
    const messages = violations.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id}: ${node.html} ${node.failureSummary ?? ""}`),
    );
    assert.deepEqual(messages, [], name);
    const overflowing = await page
      .locator(".frame, .scroller")
      .evaluateAll((boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.classList.value));
    assert.deepEqual(overflowing, [], `${name} overflows horizontally: ${overflowing.join(", ")}`);
  }
  await page.setViewportSize(originalViewport);
}
