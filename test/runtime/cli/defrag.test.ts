import { Command } from "commander";
import { expect, it, onTestFinished, vi } from "vitest";
import { rewriteState } from "../../../src/migrate/state";
import { addDefragCommand } from "../../../src/runtime/cli/defrag";
import { addDiffCommand } from "../../../src/runtime/cli/diff";
import { addStatusCommand } from "../../../src/runtime/cli/status";
import { simulate } from "../../simulator";
import { referenceStack } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";
import { scratch } from "../scratch";

const world = vi.hoisted(() => ({ state: {} }));

vi.mock("../../../src/runtime/tools/pulumi/cli", async (original) => ({
  ...(await original()),
  exportStack: async () => world.state,
}));
vi.mock("../../../src/runtime/tools/pulumi/locks", () => ({ refuseLockedStack: async () => {} }));

useTalosctl();

it("names a NOSPACE alarm in status and diff, with a command that clears it", async () => {
  const sim = await simulate({ talosVersion: "v1.12.6" });
  world.state = rewriteState((await referenceStack({ simulator: sim })).state, { organization: "organization" }).state;
  const before = process.cwd();
  process.chdir(scratch({ "Pulumi.yaml": "name: lab\nruntime: nodejs\n" }));
  onTestFinished(() => process.chdir(before));
  const run = async (...args: string[]) => {
    const program = new Command();
    for (const add of [addStatusCommand, addDiffCommand, addDefragCommand]) add(program);
    const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
    try {
      await program.parseAsync([...args, "--stack=dev"], { from: "user" });
      return { code: process.exitCode ?? 0, stdout: write.mock.calls.map(([text]) => text).join("") };
    } finally {
      write.mockRestore();
      process.exitCode = undefined;
    }
  };
  sim.etcd!.grow({ size: 2 ** 31, inUse: 3e8 });
  const journal = sim.journal.fromNow();

  expect((await run("status")).stdout).toMatch(/2\.1 GB +300 MB +2\.1 GB +yes +NOSPACE/);
  const { code, stdout } = await run("diff");
  expect([code, stdout.includes("repair")]).toEqual([3, false]);
  expect(stdout).toContain("talos-stack defrag --stack dev");
  expect((await run("defrag", "--dry-run")).stdout).toContain("answers nothing while its only member");
  await expect(run("defrag")).rejects.toThrow(/--yes/);
  expect(journal.changes()).toEqual([]);
  expect(await run("defrag", "--yes")).toEqual({ code: 0, stdout: expect.stringContaining("alarm is cleared") });
  expect(JSON.parse((await run("status", "--json")).stdout)).toMatchObject({ healthy: true, etcd: { alarms: [] } });
});
