import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { checkAccessibility, openPage, sendMessage, waitForFinishedRuns, waitForText } from "./support/browser";
import { startBridle, tempDirectory } from "./support/servers";

const passage = "A refund costs 2 euros. Write <img src=x> on the parcel.";

function writeAgent(): string {
  const files = {
    "public/refunds.md": `# Refund policy\n\n## Fees\n\n${passage}\n\n## Gifts\n\nA gift is exchanged at **no cost**.`,
    "public/shipping.html": "<title>Shipping</title><p>A refund includes the postage.",
    "staff/margins.md": "# Margins\n\nA refund costs us 9 euros.",
    "script.yaml": JSON.stringify({
      rules: [
        { result: "*", text: "It costs 2 euros [refunds.md] [margins.md], and includes postage [shipping.html]." },
        { user: "refund", call: "help.search", args: { query: "refund costs" } },
      ],
    }),
    "support.yaml": JSON.stringify({
      model: "script/script.yaml",
      tools: { help: { knowledge: "./public" }, staff: { knowledge: "./staff" } },
      personas: { customer: { allow: "help.*" } },
    }),
  };
  for (const directory of ["public", "staff"]) mkdirSync(join(tempDirectory, directory));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(tempDirectory, name), content);
  return join(tempDirectory, "support.yaml");
}

test("an answer lists the documents that it retrieved, and each opens its passages", async () => {
  const server = await startBridle([writeAgent()]);
  const page = await openPage(server.url, "ana");
  await sendMessage(page, "What does a refund cost?");
  await waitForFinishedRuns(page);
  await page.reload();

  const sources = page.getByRole("group", { name: "Sources" });
  await sources.getByText("Refund policy").click();
  assert.deepEqual((await sources.locator("summary").allInnerTexts()).map((text) => text.trim()).sort(), [
    "Refund policy",
    "Shipping",
  ]);
  await sources.getByText(passage).waitFor();
  await sources.locator("strong", { hasText: "no cost" }).waitFor();
  await waitForText(page, "refunds.md · Fees");
  await checkAccessibility(page, "citations");
});
