import { readFileSync, rmSync, statSync } from "node:fs";
import { startSimulator } from "../simulator/simulator";
import { clusterProject } from "../support/cluster";
import { largeManifestPatch } from "../support/large-manifest";
import type { Project } from "../support/project";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { FLOOR, peakMegabytes, row, secondsOf, sideBySide } from "./measure";

const MB = 1e6;
const MANIFEST_MB = 2;
const SHARED_PATCH = "patches/all/swappiness.yaml";
const REPORT_MEMORY = `process.on("exit", () => require("fs").writeFileSync("peak-kb", String(process.resourceUsage().maxRSS)));\n`;

/** As many resources as a cluster has, in one chain and with requests of the same size, through the SDK alone. */
const bareProgram = (nodes: number) => `
import { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
const parent = new pulumi.ComponentResource("bare:index:Cluster", "cluster");
const text = pulumi.secret("x".repeat(5000));
let last: pulumi.Resource[] = [];
for (let i = 0; i < 3; i++) last = [new pulumi.Stash("stash-" + i, { input: text }, { parent, dependsOn: last })];
for (let i = 0; i < ${nodes + 4}; i++)
  last = [new Command("command-" + i, { create: "cat >/dev/null", stdin: text }, { parent, dependsOn: last })];
`;

async function programProject(workspace: Workspace, name: string, program: string): Promise<Project> {
  const project = await workspace.generate(name, ["--ci", "none"]);
  project.write({ "index.ts": program });
  await project.up();
  return project;
}

async function previewPatch(project: Project): Promise<void> {
  project.write({ [SHARED_PATCH]: 'machine:\n  sysctls:\n    vm.swappiness: "10"\n' });
  const { output } = await succeeds(project.pulumi(["preview"]));
  rmSync(project.path(SHARED_PATCH));
  if (!output.includes(" machine.sysctls.vm.swappiness")) throw new Error("The preview did not plan the patch.");
}

/** A first up of three control planes and some workers, and then previews beside an empty program's. */
async function measure(nodes: number, withPreviews: boolean) {
  const sim = await startSimulator({ controlPlanes: 3, workers: nodes - 3 });
  const workspace = new Workspace();
  try {
    const project = await clusterProject(workspace, sim);
    project.write({ "index.ts": project.read("index.ts") + REPORT_MEMORY });
    const up = await secondsOf(() => project.up());
    const memory = (Number(project.read("peak-kb")) * 1024) / MB;
    const state = statSync(workspace.path("backend/.pulumi/stacks/lab/dev.json")).size / MB;
    if (!withPreviews) return { up, memory, state };

    // A real cluster does not run on the operator's cores.
    sim.stopClock();
    // The same compiler settings and packages, so that the ratio is the runtime's own cost.
    const empty = await programProject(workspace, "empty", 'import "@pulumi/pulumi";\n');
    const bare = await programProject(workspace, "bare", bareProgram(nodes));
    const steps = () => readFileSync(project.path(".talos-stack/dev/logs/steps.jsonl"), "utf8");
    const [before, journal] = [steps(), sim.journal.fromNow()];
    const previews = [project, empty, bare].map(
      (each) => () => succeeds(each.pulumi(["preview", "--expect-no-changes"])),
    );
    const [preview, emptyPreview, barePreview, patchPreview] = await sideBySide([
      ...previews,
      () => previewPatch(project),
    ]);
    if (steps() !== before || journal.contacted().length > 0)
      throw new Error("A preview ran a step or contacted a node.");
    return { up, memory, state, preview, emptyPreview, barePreview, patchPreview };
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}

/** A first up of five nodes that share a large manifest. */
async function measureLargeManifest() {
  const sim = await startSimulator({ controlPlanes: 3, workers: 2 });
  const workspace = new Workspace();
  try {
    const project = await clusterProject(workspace, sim);
    project.write({ "patches/all/large.yaml": largeManifestPatch(MANIFEST_MB * MB) });
    const up = project.startUp();
    const memory = await peakMegabytes(up);
    await succeeds(up.done);
    return { memory, state: statSync(workspace.path("backend/.pulumi/stacks/lab/dev.json")).size / MB };
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}

export async function benchCluster() {
  const [five, ten, hundred] = [await measure(5, true), await measure(10, false), await measure(100, true)];
  const large = await measureLargeManifest();
  return [
    row("No-change preview, 5 nodes, against an empty program", five.preview, five.emptyPreview, 1.2),
    row("As many resources with none of our code", five.barePreview, five.emptyPreview, FLOOR),
    row("No-change preview, 100 nodes, against an empty program", hundred.preview, hundred.emptyPreview, 1.9),
    row("As many resources with none of our code", hundred.barePreview, hundred.emptyPreview, FLOOR),
    row("Preview of one shared patch, 100 nodes, against no change", hundred.patchPreview, hundred.preview, 2),
    row("First up, 100 nodes against 10", hundred.up, ten.up, 10),
    row("State, 100 nodes against 10", hundred.state, ten.state, 10, "MB"),
    row("The program's peak memory in a first up of 100 nodes", hundred.memory, 512, 1, "MB"),
    row("Growth of the state by a 2 MB manifest on 5 nodes", large.state - five.state, 5 * MANIFEST_MB, 1, "MB"),
    row("The largest process in a first up with that manifest", large.memory, 512, 1, "MB"),
  ];
}
