import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";

export const CHECKOUT = path.resolve(__dirname, "..", "..");
/** The compiled generator. Every suite but the fast one compiles first. */
export const GENERATOR = path.join(CHECKOUT, "lib", "cli", "bundled.js");

export function writeFiles(directory: string, files: Record<string, string | Buffer>): void {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(directory, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, content);
  }
}

function link(target: string, file: string): void {
  mkdirSync(path.dirname(file), { recursive: true });
  rmSync(file, { force: true });
  symlinkSync(target, file);
}

/** Writes sdks/talos-stack from the compiled runtime. */
export async function writeRuntime(directory: string): Promise<void> {
  const { runtimeFiles } = await import(path.join(CHECKOUT, "lib", "project", "runtime-package.js"));
  for (const file of runtimeFiles()) {
    writeFiles(directory, { [file.path]: file.content });
    if (file.executable) chmodSync(path.join(directory, file.path), 0o755);
  }
}

/** Does in milliseconds what an install would, with links to the checkout's packages. */
export function linkModules(directory: string, more: string[] = []): void {
  const modules = path.join(directory, "node_modules");
  const manifest = path.join(directory, "sdks", "talos-stack", "package.json");
  const runtime = existsSync(manifest) ? JSON.parse(readFileSync(manifest, "utf8")) : undefined;
  const always = ["@pulumi/pulumi", "@pulumi/command", "typescript", "@types/node"];
  for (const name of [...always, ...Object.keys(runtime?.dependencies ?? {}), ...more]) {
    link(path.join(CHECKOUT, "node_modules", name), path.join(modules, name));
  }
  link("../typescript/bin/tsc", path.join(modules, ".bin", "tsc"));
  if (!runtime) return;
  link("../sdks/talos-stack", path.join(modules, "talos-stack"));
  link(`../talos-stack/${runtime.bin["talos-stack"]}`, path.join(modules, ".bin", "talos-stack"));
}
