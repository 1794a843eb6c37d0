// Builds the bundles in dist. With --check, fails if they differ from a fresh build.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { build, transform } from "esbuild";
import ts from "typescript";

process.chdir(import.meta.dirname);

/** @type {import("esbuild").Plugin} */
const stylesAsText = {
  name: "styles as text",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { loader: "css", minify: true, target: "safari16" });
      return { contents: code, loader: "text" };
    });
  },
};

/**
 * Returns the licence of each package in `inputs`, which must be distributed with the bundle.
 * @param {string[]} inputs
 */
function readLicences(inputs) {
  const directories = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  return [...directories].sort().map((directory) => {
    const file = readdirSync(directory).find((name) => /^licen[cs]e/i.test(name)) ?? "LICENSE";
    return `/*! ${directory.replace(/.*node_modules\//, "")}\n\n${readFileSync(`${directory}/${file}`, "utf8").trim()}\n*/\n`;
  });
}

/**
 * @param {string} entry
 * @param {"esm" | "iife"} format
 */
async function buildBundle(entry, format) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    format,
    bundle: true,
    minify: true,
    target: "es2022",
    legalComments: "none",
    plugins: [stylesAsText],
    metafile: true,
    write: false,
  });
  return [...outputFiles.map((file) => file.text), ...readLicences(Object.keys(metafile.inputs))].join("");
}

/** @param {string[]} paths */
function buildDeclarations(...paths) {
  const texts = paths.map((path) => ts.transpileDeclaration(readFileSync(path, "utf8"), {}).outputText);
  return texts.join("").replace(/^(import|export) .* from ".*";\n/gm, "");
}

const outputs = {
  "dist/widget.js": await buildBundle("src/widget.ts", "iife"),
  "dist/operator.js": await buildBundle("src/console/main.ts", "iife"),
  "dist/client.js": await buildBundle("src/client/client.ts", "esm"),
  "dist/client.d.ts": buildDeclarations("src/client/openapi.generated.ts", "src/client/api.ts", "src/client/client.ts"),
};
for (const [path, text] of Object.entries(outputs)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (readFileSync(path, "utf8") !== text) {
    console.error(`${path} does not match the source: run \`npm run build\` and commit it`);
    process.exitCode = 1;
  }
}
