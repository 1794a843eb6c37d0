import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { appendFileSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import type { Page } from "playwright-core";
import { checkAccessibility, countText, getButton, narrowViewport, openPage, waitForText } from "./support/browser";
import { startOidcProvider } from "./support/oidc";
import { getProgramPath, startBridle, startHttpServer, startProxy, tempDirectory, webDirectory } from "./support/servers";

const runProgram = (program: string, args: string[]) =>
  promisify(execFile)(getProgramPath(program), args, { env, cwd: tempDirectory });

const operator = { sub: "7f3a", name: "Olga Petrova", roles: ["operator"], workspaces: ["acme"] };
const provider = await startOidcProvider(operator);
const ollama = await startHttpServer((_, response) => response.end('{"capabilities":["completion","tools"]}'));

const agentDirectory = join(tempDirectory, "agents");
const agentFile = join(agentDirectory, "support.yaml");
const dataDirectory = join(tempDirectory, "data");
const env = { MOCK_URL: ollama.url };
mkdirSync(agentDirectory);
copyFileSync(join(webDirectory, "test/fixture/support.yaml"), agentFile);
await runProgram("generate-history", [agentFile, dataDirectory, "5000"]);
const settings = {
  data: dataDirectory,
  auth: { oidc: { issuer: provider.url, client_id: "chat", client_secret: "secret" } },
  operators: { role: "operator" },
};
const server = await startBridle([agentDirectory], settings, env);

const getLink = (page: Page, name: string | RegExp) => page.getByRole("link", { name, exact: true });
const formatDate = (dayOffset: number) => new Date(Date.now() + dayOffset * 86_400_000).toISOString().slice(0, 10);

/** Opens `path` without a session, and signs `user` in through the provider. */
async function openWithSignIn(path: string, user: object = operator): Promise<Page> {
  provider.claims = user;
  const page = await openPage(server.url + path);
  await getLink(page, "Continue with single sign-on").click();
  return page;
}

/** Clicks the button `name`, and returns the path in `agentDirectory` of the file that it downloads. */
async function downloadFile(page: Page, name: string): Promise<string> {
  const [download] = await Promise.all([page.waitForEvent("download"), getButton(page, name).click()]);
  const path = join(agentDirectory, download.suggestedFilename());
  await download.saveAs(path);
  return path;
}

test("an operator goes from the chat to the overview, and finds who spent most", async () => {
  const page = await openWithSignIn("/");
  await getLink(page, "Operator console").click();
  await getLink(page, /^Runs 5,000/).waitFor();
  await checkAccessibility(page, "console-overview");

  const [, topRow = ""] = await page.request
    .get(`${server.url}/v1/operator/spending?by=user&format=csv`)
    .then(async (response) => (await response.text()).split("\n"));
  assert.match(topRow, /Ana Duarte/);
  assert.match(readFileSync(await downloadFile(page, "Spending CSV"), "utf8"), /Ana Duarte/);
  await page.getByRole("region", { name: "Top spenders" }).getByRole("link").first().click();
  await page.getByRole("row", { name: "Ana Duarte" }).first().waitFor();
  assert.equal(await page.getByRole("row", { name: "Ana Duarte" }).count(), 50);
});

test("each count of the overview equals that of the runs that it links to", async () => {
  const page = await openWithSignIn("/operator");
  await getButton(page, "Table by day: Runs by outcome").click();
  const links = page
    .locator(".legend a, .chart-table tbody tr:nth-child(2) a")
    .filter({ hasText: /^\s*(Completed|Failed|Thumbs down|Abandoned)?\s*[\d,]+\s*$/ });
  const figures = await links.evaluateAll((anchors: HTMLAnchorElement[]) =>
    anchors.map(({ search, textContent }) => ({ search, textContent })),
  );
  assert.ok(figures.length > 5);
  for (const { search, textContent } of figures) {
    const { total } = (await (await page.request.get(`${server.url}/v1/operator/runs${search}&limit=1`)).json()) as {
      total: number;
    };
    assert.equal(total, Number(textContent.replace(/\D/g, "")), search);
  }
  await page.getByRole("img", { name: "Chart by day: Cost" }).click();
  await page.waitForURL(/\/operator\/runs\?.*until=/);
});

test("an operator finds last week's failed run among 5,000, and sees why it failed", async () => {
  const page = await openWithSignIn("/operator/runs");
  await waitForText(page, "5,000 runs");
  assert.equal(await countText(page, "A secret of Globex"), 0);
  await checkAccessibility(page, "console-runs");
  await page.getByLabel("Status").selectOption("Failed");
  await page.getByLabel("Period").selectOption("Custom dates");
  await page.getByLabel("From").fill(formatDate(-8));
  await page.getByLabel("To", { exact: true }).fill(formatDate(-6));
  await page.locator("datalist option").first().waitFor({ state: "attached" });
  await page.getByLabel("User").fill("chloé duarte");
  await page.getByLabel("User").press("Enter");
  await page.waitForURL(/status=failed.*user=acme-/);
  await page.reload();
  await getLink(page, "Change the address of order 7731").click();
  await waitForText(page, "the runner at 10.0.4.17:11434 is out of memory");
  await page.goBack();
  assert.equal(await page.getByLabel("Status").inputValue(), "failed");
});

test("an operator settles an unknown write on a phone, in the dark theme", async () => {
  const page = await openWithSignIn("/operator");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize(narrowViewport);
  await getLink(page, "Review").click();
  await getLink(page, "Please refund $240 for order 5120").click();
  await page.getByLabel("It happened").check();
  await waitForText(page, "Passed the guards: refund-ceiling, return-window");
  await page.getByLabel("Note").fill("<b>Refund 881</b> is in the ledger");
  await getButton(page, "Settle").scrollIntoViewIfNeeded();
  await checkAccessibility(page, "console-unknown-write");
  await getButton(page, "Settle").click();
  await waitForText(page, "Olga Petrova settled shop.refund: it happened.");
  await page.reload();
  await waitForText(page, "<b>Refund 881</b> is in the ledger");
  await page.goto(`${server.url}/operator/runs?since=${formatDate(-1)}`);
  const audit = readFileSync(await downloadFile(page, "Audit CSV"), "utf8");
  assert.match(audit, /view_run[^]*settle_call/);
});

test("an operator cancels a waiting run", async () => {
  const page = await openWithSignIn("/operator/runs?status=waiting");
  await getLink(page, "Please refund $120 for order 8814").click();
  await getButton(page, "Cancel run").click();
  await getButton(page, "Confirm cancel").click();
  await page.locator(".properties").getByText("Cancelled").waitFor();
  await waitForText(page, "Olga Petrova cancelled this run");
});

test("an operator turns a thumbs-down into an eval that runs offline", async () => {
  const page = await openWithSignIn("/operator");
  await getLink(page, /^Thumbs down/).click();
  await getLink(page, "Please refund $35 for order 6402").click();
  for (const text of ["It arrived broken", "Denied by return-window", '"age_days": 32']) await waitForText(page, text);
  await checkAccessibility(page, "console-denied-run");
  const evalFile = await downloadFile(page, "Download as eval");
  const requestCount = ollama.requestPaths.length;
  const { stdout } = await runProgram("bridle", ["eval", evalFile, "--json"]);
  assert.match(stdout, /"passed"/);
  assert.equal(ollama.requestPaths.length, requestCount);
});

test("variants are compared with intervals, and a small sample gets no verdict", async () => {
  const page = await openWithSignIn("/operator/variants");
  const getRow = (metric: string, variant: string) =>
    page.locator(".metric", { hasText: metric }).getByRole("listitem").filter({ hasText: variant });
  assert.match(await getRow("Median time to the answer", "concise").innerText(), /n = 1,\d+\s+Better/);
  assert.match(await getRow("thumbs up", "friendly").innerText(), /n = \d+\s+Too few runs/);
  await checkAccessibility(page, "console-variants");
});

test("the agents page shows permissions, health and files that are not served", async () => {
  const page = await openWithSignIn("/operator/agents");
  await waitForText(page, "Write, may need approval");
  await page.getByRole("listitem").filter({ hasText: "ollama/qwen3:8b" }).getByText("Healthy").waitFor();
  appendFileSync(agentFile, "gaurds: []\n");
  writeFileSync(join(agentDirectory, "billing.yaml"), "model: 5\n");
  const getUnserved = async () =>
    ((await (await page.request.get(`${server.url}/v1/operator/agents`)).json()) as { unserved: unknown[] }).unserved;
  while (!(await getUnserved()).length) await page.waitForTimeout(100); // until the next directory scan
  await getButton(page, "Check again").click();
  for (const text of ["The latest edit is not being served", "gaurds", "agents/billing.yaml:1"]) await waitForText(page, text);
  await checkAccessibility(page, "console-agents");
});

test("a user without the role gets no link and no data", async () => {
  const page = await openWithSignIn("/operator/runs", { sub: "sam", name: "Sam Reyes", workspaces: ["acme"] });
  await waitForText(page, "The console needs the operator role");
  await getLink(page, "Back to the chat").click();
  await getButton(page, "Sam Reyes").waitFor();
  assert.equal(await countText(page, "Operator console"), 0);
});

test("a run's address works behind a path prefix", async () => {
  const page = await openWithSignIn("/operator");
  await getLink(page, "Runs").waitFor();
  const proxy = await startProxy(server.url);
  await page.goto(`${proxy.url}/assistant/operator/runs/run_none_1`);
  await waitForText(page, "was not found");
  await getLink(page, "Runs").click();
  await waitForText(page, "5,000 runs");
  assert.equal(new URL(page.url()).pathname, "/assistant/operator/runs");
});
