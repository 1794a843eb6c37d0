import { EventEmitter, on } from "node:events";
import { writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { startHttpServer, tempDirectory } from "./servers";

/** Starts a mock Ollama whose replies the test streams, so that no state depends on timing. `agentFile` uses it as its model. */
export async function startMockOllama() {
  const emitter = new EventEmitter();
  const calls = on(emitter, "call");
  const { url } = await startHttpServer((request, response) => {
    if (request.url === "/api/chat") emitter.emit("call", request, response);
    else response.end("{}");
  });
  const agentFile = join(tempDirectory, "local.yaml");
  writeFileSync(agentFile, JSON.stringify({ model: { name: "ollama/m", base_url: url } }));

  const encodeChunk = (content: string, done: boolean) => `${JSON.stringify({ message: { content }, done })}\n`;
  const waitForCall = async () => {
    const [request, response] = (await calls.next()).value as [IncomingMessage, ServerResponse];
    return {
      requestBody: await readText(request),
      write: (text: string) => void response.write(encodeChunk(text, false)),
      end: (text: string) => void response.end(encodeChunk(text, true)),
    };
  };
  return { agentFile, waitForCall };
}
