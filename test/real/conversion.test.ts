import { expect } from "vitest";
import type { OldProject } from "../support/old-project";
import { succeeds } from "../support/run";
import { talosVersions } from "./build/programs";
import { oldCluster } from "./old-cluster";
import { EMULATED_TIMEOUTS } from "./operator";
import { scenario } from "./scenario";

const { bench, operator, step } = await scenario("conversion", { talosVersion: talosVersions.older });
const { machines, make, oldProject, histories } = oldCluster(
  bench,
  operator,
  `ghcr.io/siderolabs/installer:${talosVersions.older}`,
);
let project: OldProject;

const PROGRAM = `import { loadClusterSpec, TalosCluster } from "talos-stack";

export const { kubeconfig } = new TalosCluster("cluster", loadClusterSpec());
`;

step("makes a cluster of the older Talos, with the configs that the old provider renders", make);

step("migrates and converts it, and no boot id or config version changes", async () => {
  const before = await histories();
  project = await oldProject();
  const { kubeconfig } = await project.outputs();
  await succeeds(project.cli(["migrate", "--yes"]));
  await succeeds(project.cli(["convert", "--prepare", "--plain-credentials"]));
  project.write({ "index.ts": PROGRAM });
  expect((await succeeds(project.cli(["convert", "--yes"]))).stdout).toContain("its proof passed");
  await operator.up(project);
  await succeeds(project.talosStack(["diff"]));
  expect(await project.outputs()).toEqual({ kubeconfig });
  expect(await histories()).toEqual(before);
});

step("upgrades Talos through the spec", async () => {
  project.editSpec((spec) => {
    spec.talosVersion = talosVersions.newer;
    // The plain installer ends with Talos 1.13, as --prepare has noted.
    delete spec.installerImage;
    spec.timeouts = EMULATED_TIMEOUTS;
  });
  await operator.up(project);
  for (const machine of machines)
    expect(await operator.talosctl(machine, "get", "version")).toContain(talosVersions.newer);
  await operator.countReadyNodes(2);
  await succeeds(project.talosStack(["diff"]));
});
