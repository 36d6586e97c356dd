// Which test files are fast is read from their imports, so that there is no list to keep.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";

/** A test gets talosctl, simulated nodes and other programs through these. */
const SLOW_HELPERS = /^test\/(toolchain\/|simulator\/|support\/run\.ts)/;
/** And it reaches lib/ or starts a program by one of these names. */
const SLOW_NAMES = /\b(GENERATOR|writeRuntime|child_process)\b|CHECKOUT, "lib\b|\.\.\/lib\//;
const DEFINES_THOSE_NAMES = "test/support/checkout.ts";

/** The test files below `root` that need no build, talosctl or simulator, by their paths from there. */
export function fastFiles(root: string): string[] {
  const textOf = (file: string) => readFileSync(path.join(root, file), "utf8");

  const helpersOf = (file: string) =>
    [...textOf(file).matchAll(/^import (?!type )(?:[^"]* from )?"(\.[^"]*)"|^export [^";]* from "(\.[^"]*)"/gm)]
      .map(([, imported, exported]) => path.join(path.dirname(file), imported ?? exported!))
      .flatMap((stem) => [`${stem}.ts`, `${stem}/index.ts`])
      .filter((helper) => helper.startsWith("test/") && existsSync(path.join(root, helper)));

  const isFast = (test: string) => {
    const reached = new Set([test]);
    for (const file of reached) {
      if (SLOW_HELPERS.test(file) || (file !== DEFINES_THOSE_NAMES && SLOW_NAMES.test(textOf(file)))) return false;
      helpersOf(file).forEach((helper) => reached.add(helper));
    }
    return true;
  };

  return readdirSync(path.join(root, "test"), { recursive: true, encoding: "utf8" })
    .map((name) => `test/${name}`)
    .filter((file) => file.endsWith(".test.ts") && !/^test\/(e2e|real)\/|\/(fixtures|expected)\//.test(file))
    .filter(isFast);
}
