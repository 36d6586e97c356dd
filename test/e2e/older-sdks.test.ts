import path from "node:path";
import { expect, it } from "vitest";
import YAML from "yaml";
import { OLDEST_PULUMI } from "../../src/runtime/talos/support-matrix";
import { simulate } from "../simulator";
import { findLeaks, Project, secretsOf, specFor, succeeds, workspaceForTest } from "../support";
import { hasTools, toolPath } from "../toolchain";

/** From 3.252 to 3.270 the SDK takes a skipped resource for a failed one. To try others: SDK_VERSIONS=3.260.0,3.270.0 */
const VERSIONS = process.env.SDK_VERSIONS?.split(",") ?? [OLDEST_PULUMI, "3.252.0"];

it.runIf(hasTools("pulumi", "node24")).each(VERSIONS)(
  "skips creates and guards deletes with SDK %s",
  async (version) => {
    const [workspace, simulator] = [workspaceForTest(), await simulate({ workers: 1 })];
    workspace.env.PATH = [path.dirname(toolPath("node24")), workspace.env.PATH].join(path.delimiter);
    await succeeds(workspace.generator(["lab", "--yes", "--no-git", "--no-install", "--ci", "none"]));
    const project = new Project(workspace, workspace.path("lab"));
    const install = ["install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"];
    await succeeds(project.run("npm", [...install, `@pulumi/pulumi@${version}`]));
    await project.initStack();
    project.write({ "cluster.yaml": YAML.stringify(specFor(simulator, { onRemove: "reset" })) });
    const { output } = await project.up("--debug");
    expect(findLeaks(secretsOf(simulator), { "the output with --debug": output })).toEqual([]);

    const journal = simulator.journal.fromNow();
    const { address } = await simulator.addNode("w-2");
    project.editSpec(({ nodes }) => (nodes["w-2"] = { ...nodes["w-1"], address }));
    await project.up("--target", "**::cluster-node-cp-1");
    await succeeds(project.pulumi(["refresh", "--run-program", "--yes", "--skip-preview"]));
    expect(journal.changes()).toEqual([]);

    project.editSpec(({ nodes }) => delete nodes["w-1"] && delete nodes["w-2"]);
    await project.up();
    expect(journal.nodes("reset")).toEqual(["w-1"]);
  },
);
