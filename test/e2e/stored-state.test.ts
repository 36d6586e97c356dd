import { rmSync, statSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import type { NodeRequest } from "../../src/runtime/formats/cluster/request-types";
import { decodeRequest } from "../../src/runtime/formats/packed-request";
import { stableJson } from "../../src/runtime/support/json";
import { unwrapSecrets, wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { kubectlWith } from "../support/kubectl";
import { randomManifestPatch } from "../support/large-manifest";

const MANIFEST_BYTES = 150_000;
const LARGE = "patches/controlplane/large.yaml";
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
  project = await clusterProject(workspace, simulator, { onRemove: "reset", protect: false });
  project.write({
    [LARGE]: randomManifestPatch(MANIFEST_BYTES),
    "index.ts": project.read("index.ts") + CONSUMER,
  });
  await project.up();
});
afterAll(() => Promise.all([workspace.remove(), simulator.stop()]));

async function editState(name: string, edit: (...parts: ReturnType<typeof JSON.parse>[]) => void) {
  const state = await project.exportState({ showSecrets: true });
  edit(
    state.deployment.resources.find(({ urn }) => urn.endsWith(`::${name}`)),
    state.deployment,
  );
  await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(state) }));
}

it("stores a large manifest apart from its node, and still knows what the node was sent", async () => {
  const { resources } = (await project.exportState()).deployment;
  expect(JSON.stringify(resources.find(({ urn }) => urn.endsWith("-node-cp-1"))).length).toBeLessThan(
    MANIFEST_BYTES / 4,
  );
  expect(await project.preview()).toEqual([]);
  expect(await project.talosStack(["diff"])).toMatchObject({ code: 0 });
  expect((await project.talosStack(["plan"])).stdout).toContain("an update would change no node");
});

it("keeps the former manifest for a node that has not taken the new one", async () => {
  project.write({ [LARGE]: randomManifestPatch(MANIFEST_BYTES, "edited") });
  await project.up("--exclude", "**::cluster-node-cp-1");
  expect((await project.talosStack(["plan"])).stdout).toMatch(/cp-1 +change cluster.inlineManifests/);
  project.write({ [LARGE]: randomManifestPatch(MANIFEST_BYTES) });
});

it("previews no change where an earlier runtime stored that request whole and uncompressed", async () => {
  await editState("cluster-node-cp-1", (node, deployment) => {
    const { inputs, outputs } = node;
    const request = decodeRequest<NodeRequest>(unwrapSecrets(inputs.stdin))!;
    const text = project.read(LARGE);
    const patches = request.patches.map(({ shared, ...patch }) => (shared ? { ...patch, text } : patch));
    inputs.stdin = outputs.stdin = wrapSecret(stableJson({ ...request, patches }));
    outputs.stdout = JSON.stringify({ ...JSON.parse(outputs.stdout), packing: undefined, sharesPatches: undefined });
    node.dependencies = node.dependencies.filter((urn) => !urn.includes("-patch-"));
    deployment.resources = deployment.resources.filter(({ urn }) => !urn.includes("-patch-"));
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

it("moves the manifest out of that request when it changes, and a destroy on another machine still finds it", async () => {
  const edited = randomManifestPatch(MANIFEST_BYTES, "again");
  project.write({ [LARGE]: edited });
  await project.up();
  const part = edited.trim().slice(-60);
  expect(simulator.node("cp-1").config!.text).toContain(part);
  expect(workspace.leaks([part])).toEqual([expect.stringContaining(LARGE)]);
  const { resources } = (await project.exportState()).deployment;
  expect(resources.flatMap(({ urn }) => /-patch-\d+$/.exec(urn) ?? [])).toEqual(["-patch-1"]);

  rmSync(project.path(".talos-stack"), { recursive: true });
  await succeeds(project.tryDestroy());
  expect(simulator.journal.nodes("reset")).toEqual(["cp-1"]);
});
