// Runs before each fast test file. On a machine that has talosctl and a build, a test that needs them would otherwise
// pass here, and fail on a fresh clone.
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import path from "node:path";
import { afterAll } from "vitest";
import { CHECKOUT } from "../support/checkout";

const BUILD = path.join(CHECKOUT, "lib", path.sep);
const refusals: Error[] = [];

function forbid(owner: object, names: string[], need: (first: unknown) => string | undefined): void {
  for (const name of names) {
    const original = Reflect.get(owner, name);
    const apply = (_: unknown, self: unknown, args: unknown[]) => {
      const what = need(args[0]);
      if (!what) return Reflect.apply(original, self, args);
      refusals.push(
        new Error(`A fast test may not ${what}. Import test/toolchain in this file to make it a slow one.`),
      );
      throw refusals.at(-1);
    };
    Reflect.set(owner, name, new Proxy(original, { apply }));
  }
}

const readsBuild = (file: unknown) => (`${String(file)}/`.startsWith(BUILD) ? `read ${String(file)}` : undefined);

forbid(childProcess, ["spawnSync", "execSync", "execFileSync"], (program) => `start ${String(program)}`);
forbid(childProcess.ChildProcess.prototype, ["spawn"], (options) => `start ${(options as { file: string }).file}`);
forbid(fs, ["readFileSync", "readdirSync", "existsSync", "statSync", "openSync", "cpSync"], readsBuild);
forbid(fs.promises, ["readFile", "readdir", "stat", "open", "cp"], readsBuild);
syncBuiltinESMExports();

// The code under test may have caught the error, and the test may even expect one.
afterAll(() => {
  if (refusals.length > 0) throw refusals[0];
});
