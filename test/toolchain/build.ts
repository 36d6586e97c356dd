import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, statSync, utimesSync } from "node:fs";
import path from "node:path";
import { CHECKOUT, GENERATOR } from "../support/checkout";

const inCheckout = (...parts: string[]) => path.join(CHECKOUT, ...parts);
const below = (folder: string) => readdirSync(inCheckout(folder), { recursive: true, encoding: "utf8" });

/** Folders count too, since their time shows that a file was removed. */
function lastEdit(): number {
  const inputs = [
    ...["package.json", "package-lock.json", "tsconfig.json"].map((file) => inCheckout(file)),
    ...["src", "templates", "scripts"].flatMap((top) => ["", ...below(top)].map((name) => inCheckout(top, name))),
  ];
  return Math.max(...inputs.map((file) => statSync(file).mtimeMs));
}

/** tsc leaves the output of a deleted source behind, where a test could still load it. */
function removeOrphans(): void {
  for (const name of below("lib").filter((name) => name.endsWith(".d.ts"))) {
    const stem = name.slice(0, -".d.ts".length);
    if (existsSync(inCheckout("src", `${stem}.ts`))) continue;
    for (const ending of [".d.ts", ".js"]) rmSync(inCheckout("lib", stem + ending), { force: true });
  }
}

/** Brings lib/ up to date. The generator is written last, so its time is that of the last whole build. */
export function setup(): void {
  if (existsSync(GENERATOR) && statSync(GENERATOR).mtimeMs > lastEdit()) return;
  const started = new Date();
  const run = (program: string, ...args: string[]) =>
    execFileSync(inCheckout("node_modules", ".bin", program), args, { cwd: CHECKOUT, stdio: "inherit" });
  run("tsc");
  removeOrphans();
  run("tsx", "scripts/bundle.ts");
  // An edit made during the build is then newer than it.
  utimesSync(GENERATOR, started, started);
}
