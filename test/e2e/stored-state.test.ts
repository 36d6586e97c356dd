import { statSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { decodeRequest } from "../../src/runtime/formats/packed-request";
import { stableJson } from "../../src/runtime/support/json";
import { unwrapSecrets, wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { kubectlWith } from "../support/kubectl";
import { largeManifestPatch } from "../support/large-manifest";

const MANIFEST_BYTES = 500_000;
const CONSUMER = `
import { Stash } from "@pulumi/pulumi";
new Stash("consumer", { input: [cluster.kubeconfig, cluster.talosconfig] });
`;

let workspace: Workspace;
let simulator: Simulator;
let project: Project;

beforeAll(async () => {
  workspace = new Workspace();
  simulator = await startSimulator({ controlPlanes: 1 });
  project = await clusterProject(workspace, simulator);
  project.write({
    "patches/controlplane/large.yaml": largeManifestPatch(MANIFEST_BYTES),
    "index.ts": project.read("index.ts") + CONSUMER,
  });
  await project.up();
});
afterAll(() => Promise.all([workspace.remove(), simulator.stop()]));

async function editState(name: string, edit: (resource: ReturnType<typeof JSON.parse>) => void) {
  const state = await project.exportState({ showSecrets: true });
  edit(state.deployment.resources.find(({ urn }) => urn.endsWith(`::${name}`)));
  await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(state) }));
}

it("stores less than a large manifest for its node, and still knows what the node was sent", async () => {
  const { resources } = (await project.exportState()).deployment;
  expect(JSON.stringify(resources.find(({ urn }) => urn.endsWith("-node-cp-1"))).length).toBeLessThan(MANIFEST_BYTES);
  expect(await project.preview()).toEqual([]);
  expect(await project.talosStack(["diff"])).toMatchObject({ code: 0 });
  expect((await project.talosStack(["plan"])).stdout).toContain("no node changes");
});

it("previews no change where an earlier runtime stored that request uncompressed", async () => {
  await editState("cluster-node-cp-1", ({ inputs, outputs }) => {
    inputs.stdin = outputs.stdin = wrapSecret(stableJson(decodeRequest(unwrapSecrets(inputs.stdin))));
    outputs.stdout = JSON.stringify({ ...JSON.parse(outputs.stdout), packing: undefined });
  });
  expect(statSync(workspace.path("backend/.pulumi/stacks/lab/dev.json")).size).toBeGreaterThan(2 * MANIFEST_BYTES);
  expect(await project.preview()).toEqual([]);
});

it("renews credentials that are due under a saved plan, also for what reads them", async () => {
  const before = await project.outputs();
  const soon = new Date(Date.now() + 30 * 24 * 3600_000).toISOString().slice(0, 10);
  await editState("cluster-credentials", (stash) => {
    stash.replacementTrigger = stash.replacementTrigger.replace(/[\d-]+$/, soon);
  });
  const journal = simulator.journal.fromNow();
  await succeeds(project.pulumi(["preview", "--save-plan", "plan.json"]));
  await project.up("--plan", "plan.json");

  const { kubeconfig } = await project.outputs();
  expect(kubeconfig).not.toBe(before.kubeconfig);
  expect(journal.contacted()).toEqual([]);
  expect(await kubectlWith(kubeconfig, ["get", "--raw", "/api/v1/nodes"])).toContain("cp-1");
});
