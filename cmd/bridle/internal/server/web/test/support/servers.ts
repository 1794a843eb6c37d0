import { spawn, type ChildProcess } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";

export const webDirectory = join(import.meta.dirname, "../..");
export const tempDirectory = mkdtempSync(join(tmpdir(), "bridle-web-"));

const cleanups: (() => unknown)[] = [];
after(async () => {
  await Promise.all(cleanups.map((cleanup) => cleanup()));
  rmSync(tempDirectory, { recursive: true });
});

async function killProcess(child: ChildProcess): Promise<void> {
  if (child.exitCode === null && child.kill("SIGKILL")) await once(child, "exit");
}

export const getProgramPath = (program: string) => join(webDirectory, "node_modules/.cache/bin", program);

/** Starts a program that `npm test` has built, and returns the URL that it prints. */
export async function startProgram(program: string, args: string[], env: Record<string, string> = {}) {
  const child = spawn(getProgramPath(program), args, {
    cwd: tempDirectory,
    env: { PATH: process.env.PATH, HOME: tempDirectory, TMPDIR: tempDirectory, ...env },
  });
  cleanups.push(() => killProcess(child));
  let log = "";
  child.stderr.on("data", (text) => (log += String(text)));
  for await (const line of createInterface(child.stdout)) {
    const url = /http:\/\/[\w.:]+/.exec(line)?.[0];
    if (url) return { url, kill: () => killProcess(child) };
  }
  throw new Error(`${program} did not start: ${log}`);
}

const users = [
  { id: "ana", name: "Ana Duarte", roles: ["applicant"] },
  { id: "ben", name: "Ben Okafor", roles: ["applicant"] },
  { id: "raj", name: "Raj Menon", roles: ["recruiter"], workspaces: ["acme", "globex"] },
  { id: "emma", name: "Emma Lindqvist", roles: ["employer"], workspaces: ["acme"] },
  { id: "eli", name: "Eli Haddad", roles: ["employer"], workspaces: ["acme"] },
];

export const getApiKey = (user: string) => `a-key-for-the-tests-of-${user}`;

export const jwtSettings = { secret: "a-secret-for-the-tests-of-32-bytes-or-more", issuer: "host", audience: "bridle" };

/** Returns a new JWT that `jwtSettings` accepts for `lifetimeSeconds`. */
export function signJwt(userId: string, lifetimeSeconds = 600, extraClaims: object = {}): string {
  const exp = Math.floor(Date.now() / 1000) + lifetimeSeconds;
  const claims = {
    iss: jwtSettings.issuer,
    aud: jwtSettings.audience,
    sub: userId,
    exp,
    jti: crypto.randomUUID(),
    ...extraClaims,
  };
  const body = [{ alg: "HS256" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${createHmac("sha256", jwtSettings.secret).update(body).digest("base64url")}`;
}

/** Runs `bridle serve`. `restart` kills it, awaits `whileStopped`, and starts it again on the same port and data. */
export async function startBridle(agents: string[], settings: object = {}, env: Record<string, string> = {}) {
  const directory = mkdtempSync(join(tempDirectory, "server-"));
  const config = join(directory, "settings.yaml");
  const keys = users.map((user) => ({ key: getApiKey(user.id), user }));
  writeFileSync(config, JSON.stringify({ data: join(directory, "data"), auth: { keys }, ...settings }));
  const startOnAddress = (address: string) =>
    startProgram("bridle", ["serve", ...agents, "--config", config, "--listen", address], {
      MOCK_MCP_SERVER: join(webDirectory, "test/fixture/server.js"),
      ...env,
    });
  let server = await startOnAddress("127.0.0.1:0");
  const restart = async (whileStopped?: () => Promise<void>) => {
    await server.kill();
    await whileStopped?.();
    server = await startOnAddress(new URL(server.url).host);
  };
  return { url: server.url, restart };
}

export const fixtureAgent = join(webDirectory, "test/fixture/agent.yaml");

/** Starts a loopback server that records the path of each request. */
export async function startHttpServer(handler: RequestListener = (_, response) => response.writeHead(404).end()) {
  const requestPaths: string[] = [];
  const server = createServer((incoming, response) => {
    requestPaths.push(incoming.url ?? "");
    handler(incoming, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const closeConnections = () => server.closeAllConnections();
  cleanups.push(() => server.close(), closeConnections);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requestPaths, closeConnections };
}

/** Starts a host site for the widget, which serves the entries of `files`. */
export async function startHostSite(headers: Record<string, string> = {}) {
  const files = new Map<string, string>();
  const { url } = await startHttpServer(({ url: path = "" }, response) => {
    const type = path.endsWith(".js") ? "text/javascript" : path.endsWith(".css") ? "text/css" : "text/html";
    response.writeHead(200, { "Content-Type": `${type}; charset=utf-8`, ...headers }).end(files.get(path));
  });
  const addPage = (body: string) => {
    const path = `/${files.size}`;
    const head = `<title>Shop</title><meta name="viewport" content="width=device-width"><link rel="stylesheet" href="/site.css">`;
    files.set(path, `<!doctype html><html lang="en">${head}<main><h1>Shop</h1>${body}</main>`);
    return url + path;
  };
  return { url, files, addPage };
}

/** Starts a reverse proxy that serves `target` only under /assistant/. */
export function startProxy(target: string) {
  return startHttpServer((incoming, response) => {
    const { url = "", method, headers } = incoming;
    if (!url.startsWith("/assistant/")) return void response.writeHead(404).end();
    const outgoing = request(target + url.replace("/assistant", ""), { method, headers }, (upstreamResponse) => {
      upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode ?? 502, upstreamResponse.headers));
    });
    outgoing.on("error", () => response.destroy());
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
  });
}
