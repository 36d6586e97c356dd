import { expect } from "vitest";
import { editProgram } from "../support/migrated-project";
import { succeeds } from "../support/run";
import { INSTALLER } from "./compatible-program";
import { oldCluster } from "./old-cluster";
import { scenario } from "./scenario";

const { bench, operator, step } = await scenario("migration");
const { machines, make, oldProject, histories } = oldCluster(bench, operator, INSTALLER);
const worker = machines[1];

step("makes a cluster with the configs that the old provider renders", make);

step("migrates its state with no change on any node, and then changes the worker", async () => {
  const [project, before] = [await oldProject(), await histories()];
  expect((await succeeds(project.cli(["migrate", "--yes"]))).stdout).toContain("its proof passed");
  await operator.up(project);
  await succeeds(project.talosStack(["diff"]));
  expect(await histories()).toEqual(before);

  const patch = JSON.stringify({ machine: { sysctls: { "vm.swappiness": "17" } } });
  editProgram(project, ['"worker", [', `"worker", [${JSON.stringify(patch)}, `]);
  await operator.up(project);
  expect(await operator.talosctl(worker, "read", "/proc/sys/vm/swappiness")).toBe("17");
  expect((await histories()).map((now, index) => now === before[index])).toEqual([true, false]);
});
