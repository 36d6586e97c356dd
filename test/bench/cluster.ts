import { readFileSync, rmSync, statSync } from "node:fs";
import { startSimulator } from "../simulator/simulator";
import { clusterProject } from "../support/cluster";
import { randomManifestPatch } from "../support/large-manifest";
import type { Project } from "../support/project";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { bareProgram } from "./bare-program";
import { peakMegabytes, row, secondsOf, sideBySide } from "./measure";

const MB = 1e6;
const MANIFEST_MB = 2;
const SHARED_PATCH = "patches/all/swappiness.yaml";
const REPORT_MEMORY = `process.on("exit", () => require("fs").writeFileSync("peak-kb", String(process.resourceUsage().maxRSS)));\n`;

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

/** A first up of three control planes and some workers, and then previews beside a bare program's. */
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
    const bare = await programProject(workspace, "bare", bareProgram(3, nodes + 4));
    const steps = () => readFileSync(project.path(".talos-stack/dev/logs/steps.jsonl"), "utf8");
    const [before, journal] = [steps(), sim.journal.fromNow()];
    const previews = [project, bare].map((each) => () => succeeds(each.pulumi(["preview", "--expect-no-changes"])));
    const [preview, barePreview, patchPreview] = await sideBySide([...previews, () => previewPatch(project)]);
    if (steps() !== before || journal.contacted().length > 0)
      throw new Error("A preview ran a step or contacted a node.");
    return { up, memory, state, preview, barePreview, patchPreview };
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}

/** A first up of five nodes that share a large manifest which does not compress, and then an edit of it. */
async function measureLargeManifest() {
  const sim = await startSimulator({ controlPlanes: 3, workers: 2 });
  const workspace = new Workspace();
  try {
    const project = await clusterProject(workspace, sim);
    const peakOfUp = async (seed: string) => {
      project.write({ "patches/all/large.yaml": randomManifestPatch(MANIFEST_MB * MB, seed) });
      const up = project.startUp();
      const memory = await peakMegabytes(up);
      await succeeds(up.done);
      return memory;
    };
    const [first, edit] = [await peakOfUp("first"), await peakOfUp("edit")];
    return { first, edit, state: statSync(workspace.path("backend/.pulumi/stacks/lab/dev.json")).size / MB };
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}

export async function benchCluster() {
  const [five, ten, hundred] = [await measure(5, true), await measure(10, false), await measure(100, true)];
  return [
    row(
      "No-change preview, 5 nodes, against as many resources with none of our code",
      five.preview,
      five.barePreview,
      1.25,
    ),
    row("The same for 100 nodes", hundred.preview, hundred.barePreview, 1.25),
    row("Preview of one shared patch, 100 nodes, against no change", hundred.patchPreview, hundred.preview, 2.25),
    row("First up, 100 nodes against 10", hundred.up, ten.up, 10),
    row("State, 100 nodes against 10", hundred.state, ten.state, 10, "MB"),
    row("The program's peak memory in a first up of 100 nodes", hundred.memory, 512, 1, "MB"),
  ];
}

export async function benchManifest() {
  const { state, first, edit } = await measureLargeManifest();
  return [
    row("State of 5 nodes with a 2 MB manifest that does not compress", state, 5 * MANIFEST_MB, 1, "MB"),
    row("The largest process in a first up with that manifest", first, 512, 1, "MB"),
    row("The largest process in an update that changes it", edit, 512, 1, "MB"),
  ];
}
