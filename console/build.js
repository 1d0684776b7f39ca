// Builds the console into the Python package, or into the folder that is its argument.

import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { build } from "esbuild";
import { lock } from "proper-lockfile";

const here = import.meta.dirname;
const target = resolve(process.argv[2] ?? join(here, "../src/ergo_service/console"));
const ENTRIES = { app: "src/main.tsx", highlighter: "src/markdown/highlighter.ts" };

/** A name that outlives edits, so that a rebuild changes only the files that it must. */
function stableName({ entryPoint, inputs }) {
  const source = entryPoint ?? Object.keys(inputs).sort().at(-1) ?? "runtime";
  const slug = source.replace(/^(src|node_modules)\/|(\/index)?\.\w+$/g, "").replace(/\W+/g, "-");
  return `${entryPoint ? "" : "shared-"}${slug}.js`;
}

async function licences(inputs) {
  const names = inputs.map((path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1]);
  const texts = [];
  for (const name of [...new Set(names)].filter(Boolean).sort()) {
    const folder = join(here, "node_modules", name);
    const { version } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
    const file = (await readdir(folder)).sort().find((one) => /^licen[cs]e/i.test(one));
    const text = await readFile(join(folder, file), "utf8");
    texts.push(`===== ${name} ${version} =====\n\n${text.replaceAll("\r", "").trim()}\n`);
  }
  return texts.join("\n");
}

async function bundle() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: here,
    entryPoints: ENTRIES,
    outdir: "out",
    chunkNames: "chunk-[hash]",
    bundle: true,
    splitting: true,
    minify: true,
    lineLimit: 500,
    format: "esm",
    target: ["chrome123", "firefox121", "safari17.5"],
    legalComments: "none",
    metafile: true,
    write: false,
  });
  const chunks = Object.entries(metafile.outputs).filter(([path]) => /chunk-\w+\.js$/.test(path));
  const names = new Map(chunks.map(([path, output]) => [basename(path), stableName(output)]));
  const files = new Map();
  for (const { path, text } of outputFiles) {
    const name = names.get(basename(path)) ?? basename(path);
    // app.css already holds the styles of every view.
    if (name.endsWith(".css") && name !== "app.css") continue;
    if (files.has(name)) throw new Error(`Two chunks would be named ${name}.`);
    files.set(
      name,
      text.replace(/chunk-\w+\.js/g, (old) => names.get(old)),
    );
  }
  for (const name of await readdir(join(here, "static"))) {
    files.set(name, await readFile(join(here, "static", name), "utf8"));
  }
  // Otherwise the browser would learn of them only once it has app.js.
  const preloads = metafile.outputs["out/app.js"].imports
    .filter(({ kind }) => kind === "import-statement")
    .map(
      ({ path }) => `  <link rel="modulepreload" href="/assets/${names.get(basename(path))}">\n  `,
    );
  files.set("index.html", files.get("index.html").replace("</head>", `${preloads.join("")}$&`));
  return files.set("licenses.txt", await licences(Object.keys(metafile.inputs)));
}

async function replace(files) {
  await mkdir(target, { recursive: true });
  for (const [name, text] of files) {
    await writeFile(join(target, `.${name}`), text);
    await rename(join(target, `.${name}`), join(target, name));
  }
  for (const name of await readdir(target)) {
    if (!files.has(name)) await rm(join(target, name));
  }
}

const retries = { retries: 240, factor: 1, minTimeout: 250 };
const release = await lock(join(here, "node_modules/esbuild"), { retries });
try {
  await replace(await bundle());
} finally {
  await release();
}
