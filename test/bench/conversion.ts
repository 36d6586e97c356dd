import { startSimulator } from "../simulator/simulator";
import { migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { FLOOR, type Row, row, secondsOf } from "./measure";

/** The reference program after its edit. Nothing takes a config as user data any more, so that input is ignored. */
const edited = (program: string) => `import * as command from "@pulumi/command";
import * as talos from "talos-stack";

const spec = talos.loadClusterSpec();
const cluster = new talos.TalosCluster("cluster", spec);
${/^const image = .*/m.exec(program)![0]}
const consumer = (name, stdin, opts = {}) => new command.local.Command(name, { stdin, triggers: [stdin] }, opts);
consumer("user-data", "", { ignoreChanges: ["stdin", "triggers"] });
consumer("kubernetes", cluster.kubeconfig);
consumer("after-bootstrap", "done", { parent: cluster });
export const schematicId = image.id;
export const kubeconfig = cluster.kubeconfig;
export const talosconfig = talos.client.getConfigurationOutput({
  clusterName: "lab",
  clientConfiguration: cluster.clientConfiguration,
  endpoints: [spec.nodes["cp-1"].address],
}).talosConfig;
`;

/** One run of each side, on one cluster, since a conversion changes its stack. */
export async function benchConversion(nodes = 50): Promise<Row[]> {
  const sim = await startSimulator({ controlPlanes: 3, workers: nodes - 3, talosVersion: "v1.12.6" });
  const workspace = new Workspace();
  try {
    const { files, state, secrets } = await referenceStack({ simulator: sim });
    const project = await migratedProject(workspace, files["index.ts"], state);
    const generator = (args: string[], stdin?: string) =>
      secondsOf(() => succeeds(workspace.generator(args, { stdin })));
    const source = ["--secrets=-", `--node=${sim.node("cp-1").address}`, "--project-name=adopted"];
    const adopt = await generator(["adopt", "adopted", ...source, "--no-install", "--no-git"], secrets);
    const prepare = await generator(["convert", "lab", "--prepare", "--no-install"]);
    project.write({ "index.ts": edited(files["index.ts"]) });
    const convert = await generator(["convert", "lab", "--yes"]);
    const preview = () => secondsOf(() => succeeds(project.pulumi(["preview", "--expect-no-changes"])));
    const baseline = adopt + (await preview()) + (await preview());
    return [
      row(`Both commands of converting ${nodes} nodes, against adopt and two previews`, prepare + convert, baseline, 1),
      row("`convert --prepare` alone, against adopt", prepare, adopt, FLOOR),
      row("`convert` alone, against adopt and two previews", convert, baseline, FLOOR),
    ];
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}
