import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import {
  checkAccessibility,
  getButton,
  getCard,
  getComposer,
  getLastTurn,
  openPage,
  sendMessage,
  waitForFinishedRuns,
  waitForText,
} from "./support/browser";
import { startBridle, tempDirectory } from "./support/servers";

/** Returns a PDF with one line of text. PDF readers rebuild its missing cross-reference table. */
function buildPdf(text: string): Buffer {
  const content = `BT /F1 12 Tf 72 720 Td (${text}) Tj ET`;
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
    "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
    `<< /Length ${content.length} >>\nstream\n${content}\nendstream`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
  ];
  const body = objects.map((object, i) => `${i + 1} 0 obj\n${object}\nendobj\n`).join("");
  return Buffer.from(`%PDF-1.4\n${body}trailer\n<< /Root 1 0 R >>\n%%EOF\n`);
}

function writeAgent(): string {
  const rules = [
    { result: "*", text: "It was not filed." },
    { user: "^File it", call: "archive.store", args: { content: "attachment://1" } },
    { user: "(?s)^What.*notice period is (?P<period>\\d+ days)", text: "It is {{ match.period }}." },
    { text: "I have no answer." },
  ];
  const store = { url: "http://127.0.0.1:1/store", method: "POST", description: "Stores a file.", params: { content: "string" } };
  writeFileSync(join(tempDirectory, "script.yaml"), JSON.stringify({ rules }));
  const agent = { model: "script/script.yaml", tools: { archive: { http: { store } } } };
  writeFileSync(join(tempDirectory, "reader.yaml"), JSON.stringify(agent));
  return join(tempDirectory, "reader.yaml");
}

const server = await startBridle([writeAgent()]);

function pickFile(page: Page, name: string, mimeType: string, buffer: Buffer): Promise<void> {
  return page.locator("input[type=file]").setInputFiles({ name, mimeType, buffer });
}

function transferFile(target: Locator, eventType: "paste" | "drop", name: string, type: string, data: Buffer): Promise<void> {
  return target.evaluate(
    (element, { eventType, name, type, bytes }) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
      const init = { bubbles: true, clipboardData: transfer, dataTransfer: transfer };
      element.dispatchEvent(eventType === "paste" ? new ClipboardEvent(eventType, init) : new DragEvent(eventType, init));
    },
    { eventType, name, type, bytes: [...data] },
  );
}

test("a PDF is picked, answered from, downloaded after a reload, and named on an approval card", async () => {
  const page = await openPage(server.url, "ana");
  page.setDefaultTimeout(120_000); // the first PDF compiles the reader
  const pdf = buildPdf("The notice period is 45 days.");
  await pickFile(page, "contract.pdf", "application/pdf", pdf);
  await sendMessage(page, "What is the notice period?");
  await waitForText(page, "It is 45 days.");
  await page.reload();

  const [download] = await Promise.all([page.waitForEvent("download"), getButton(page, "contract.pdf 0.5 kB").click()]);
  assert.equal(download.suggestedFilename(), "contract.pdf");
  assert.deepEqual(readFileSync(await download.path()), pdf);

  await sendMessage(page, "File it");
  assert.match(await getCard(page).getByRole("group", { name: "Files to send" }).innerText(), /contract\.pdf\s+0\.5 kB/);
  await checkAccessibility(page, "attachment-approval");
});

test("a rejected file keeps the draft, and pasted and dropped files survive a reload", async () => {
  const page = await openPage(server.url, "ben");
  const png = await page.screenshot({ clip: { x: 0, y: 0, width: 240, height: 160 } });
  await transferFile(getComposer(page), "paste", "screen.png", "image/png", png);
  await transferFile(page.locator(".scroller").first(), "drop", "sales.csv", "text/csv", Buffer.from("city,total\nOslo,3\n"));
  const hugeFile = join(tempDirectory, "huge.txt"); // Playwright takes seconds to send a buffer of this size to the page
  writeFileSync(hugeFile, Buffer.alloc(20 << 20));
  await page.locator("input[type=file]").setInputFiles(hugeFile);
  await waitForText(page, "huge.txt was not attached: a message is limited");
  await pickFile(page, "tool.exe", "application/x-msdownload", Buffer.from("MZ\0\0"));
  await sendMessage(page, "See these");
  await waitForText(page, /tool\.exe was not attached: its format is not supported/);
  assert.equal(await getButton(page, "Reload").count(), 0);
  assert.equal(await getComposer(page).inputValue(), "See these");
  await checkAccessibility(page, "attachment-rejected");

  await getButton(page, "Remove tool.exe").click();
  await page.getByRole("alert").waitFor({ state: "detached" });
  await getComposer(page).press("Enter");
  await waitForFinishedRuns(page);
  await page.reload();
  await getLastTurn(page).getByRole("img", { name: "Image: screen.png" }).waitFor();
  await getLastTurn(page).getByText("sales.csv").waitFor();
  await getButton(page, "Edit").click();
  await page.locator(".editor").getByText("sales.csv").waitFor();
});
