import { expect } from "vitest";
import { succeeds } from "../support/run";
import { talosVersions } from "./build/programs";
import { clusterOfTwo, compatibleProgram } from "./compatible-program";
import { FACTORY_PORT, HOST } from "./host/site";
import { scenario } from "./scenario";

const { bench, operator, step } = await scenario("compatible-api");
const machines = [bench.machine(11), bench.machine(21)] as const;

const FROM_FACTORY = `(() => {
  const provider = new talos.Provider("factory", { imageFactoryUrl: "http://${HOST}:${FACTORY_PORT}" });
  const schematicId = new talos.imagefactory.Schematic("image", {}, { provider }).id;
  const args = { schematicId, talosVersion: "${talosVersions.newer}", platform: "metal" };
  return talos.imagefactory.getUrlsOutput(args, { provider }).urls.installer;
})()`;

step("brings up a cluster, with an installer from the Image Factory", async () => {
  const program = compatibleProgram("talos-stack", clusterOfTwo(...machines), FROM_FACTORY);
  const project = await operator.workspace.project("lab", { "index.ts": program });
  await operator.boot(...machines);
  await operator.up(project);
  await operator.useCredentials(await project.outputs());

  await operator.countReadyNodes(2);
  expect(await project.preview()).toEqual([]);
  await succeeds(project.talosStack(["diff"]));
});
