import { getPriority } from "node:os";
import { expect, it } from "vitest";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
// It starts a program, so it is no fast test.
import "../toolchain";

it("lowers the priority of background calls, and of no others", async () => {
  const talosctl = new Talosctl({ path: process.execPath } as never);
  // Its input ends only after the priority is set.
  const args = ["-p", "fs.readFileSync(0), String(os.getPriority())"];
  expect(Number(await talosctl.inBackground().run(args))).toBe(Math.min(getPriority() + 10, 19));
  expect(Number(await talosctl.run(args))).toBe(getPriority());
});
