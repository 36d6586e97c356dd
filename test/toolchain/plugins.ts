import { createHash, randomUUID } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  symlinkSync,
} from "node:fs";
import path from "node:path";
import { buildSync } from "esbuild";
import { isExecutable } from "../../src/runtime/support/process";
import { onPath } from "./search-path";
import { cacheDirectory, toolPath } from "./tools";

const SOURCES = path.join(__dirname, "stand-ins");

const PLUGINS = [
  { program: "pulumi-language-nodejs", folder: "language-nodejs-v3.277.0", standIn: "language-host" },
  { program: "pulumi-resource-command", folder: "resource-command-v1.2.1", standIn: "command-provider" },
];

/** One file starts much sooner than a tree of TypeScript, and the engine starts it on every run. */
function bundle(name: string): string {
  // Not the Node on a test's PATH: Node 24 rejects the engine's first call to a language host, which then waits ten seconds.
  const banner = { js: `#!${process.execPath}` };
  const hash = createHash("sha256").update(banner.js).update(SOURCES);
  hash.update(readFileSync(require.resolve("@pulumi/pulumi/package.json")));
  for (const file of readdirSync(SOURCES).sort()) hash.update(readFileSync(path.join(SOURCES, file)));
  const target = path.join(cacheDirectory, "stand-ins", `${name}-${hash.digest("hex").slice(0, 16)}.cjs`);
  if (existsSync(target)) return target;
  const outfile = `${target}.${randomUUID()}`;
  const entryPoints = [path.join(SOURCES, `${name}.ts`)];
  buildSync({
    entryPoints,
    outfile,
    banner,
    define: { __dirname: JSON.stringify(SOURCES) },
    bundle: true,
    platform: "node",
    minifyWhitespace: true,
    logLevel: "error",
  });
  chmodSync(outfile, 0o755);
  renameSync(outfile, target);
  return target;
}

/** The engine looks on PATH, then beside itself, and only then in its home. */
function realPlugin(program: string): string | undefined {
  const beside = path.join(path.dirname(realpathSync(toolPath("pulumi"))), program);
  return onPath(program)[0] ?? [beside].find(isExecutable);
}

/** Fills a PULUMI_HOME with the two plugins, so that neither the engine nor `npm install` downloads one. */
export function installPlugins(pulumiHome: string): void {
  for (const { program, folder, standIn } of PLUGINS) {
    const directory = path.join(pulumiHome, "plugins", folder);
    mkdirSync(directory, { recursive: true });
    symlinkSync(realPlugin(program) ?? bundle(standIn), path.join(directory, program));
  }
}

export function describeEngine(): string {
  const plugins = PLUGINS.map(({ program }) => `${program}: ${realPlugin(program) ?? "the test stand-in"}`);
  return [`pulumi: ${toolPath("pulumi")}`, ...plugins].map((line) => `toolchain: ${line}`).join("\n");
}
