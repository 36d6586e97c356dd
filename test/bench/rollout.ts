import { writeFileSync } from "node:fs";
import { MachineConfig } from "../simulator/machine-config";
import { type Simulator, startSimulator } from "../simulator/simulator";
import { clusterProject } from "../support/cluster";
import { compatProject, editCompatCluster } from "../support/compat-project";
import type { Project } from "../support/project";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { anyTalosctl } from "../toolchain/talosctl-versions";
import { row, secondsOf, sideBySide } from "./measure";

const SIZES = [10, 50];
const sysctl = (value: number) => ({ machine: { sysctls: { "vm.swappiness": `${value}` } } });

const APIS = {
  TalosCluster: {
    create: (workspace: Workspace, sim: Simulator) => clusterProject(workspace, sim, { onRemove: "reset" }),
    patch: (project: Project, patch: object) => project.write({ "patches/all/edit.yaml": JSON.stringify(patch) }),
  },
  "a migrated program": {
    create: compatProject,
    patch: (project: Project, patch: object) => editCompatCluster(project, ({ patches }) => (patches.all = [patch])),
  },
};

async function withCluster<T>(
  nodes: number,
  api: keyof typeof APIS,
  work: (project: Project, sim: Simulator, workspace: Workspace) => Promise<T>,
) {
  const talosVersion = anyTalosctl().version.replace(/\d+$/, "0");
  const [sim, workspace] = [
    await startSimulator({ controlPlanes: 3, workers: nodes - 3, talosVersion }),
    new Workspace(),
  ];
  try {
    const project = await APIS[api].create(workspace, sim);
    await project.up();
    await sim.settled();
    return await work(project, sim, workspace);
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}

/** What an operator without us would run: one call for each node, with configs that are ready. */
async function applyLoop(project: Project, sim: Simulator, workspace: Workspace): Promise<number> {
  const talosconfig = workspace.path("talosconfig");
  writeFileSync(talosconfig, (await succeeds(project.talosStack(["talosconfig"]))).stdout);
  for (const { name, config } of sim.nodes) writeFileSync(workspace.path(`${name}.yaml`), config.text);
  const loop =
    'while [ $# -gt 0 ]; do talosctl apply-config -m no-reboot -e "$2" -n "$2" -f "$1.yaml" || exit; shift 2; done';
  const words = sim.nodes.flatMap(({ name, address }) => [name, address]);
  const run = () => succeeds(workspace.run("sh", ["-c", loop, "sh", ...words], { env: { TALOSCONFIG: talosconfig } }));
  return (await sideBySide([run], 3))[0];
}

export async function benchRollout() {
  const rows = [];
  for (const api of Object.keys(APIS) as (keyof typeof APIS)[]) {
    const times = [];
    for (const nodes of SIZES) {
      const time = await withCluster(nodes, api, async (project, sim, workspace) => {
        // Real nodes would not use this computer's cores, and a sysctl sets off nothing that takes them time.
        sim.stopClock();
        APIS[api].patch(project, sysctl(10));
        const up = await secondsOf(() => project.up());
        if (sim.nodes.some(({ config }) => !config.machine.sysctls)) throw new Error("A node lacks the sysctl.");
        return { up, loop: nodes === 50 ? await applyLoop(project, sim, workspace) : 0 };
      });
      times.push(time);
    }
    const [ten, fifty] = times;
    rows.push(
      row(`One sysctl on 50 nodes of ${api}, against a loop of \`talosctl apply-config\``, fifty.up, fifty.loop, 12),
      row("That update against the same on 10 nodes", fifty.up, ten.up, 5.5),
    );
  }
  return rows;
}

async function timeOperations(project: Project, sim: Simulator) {
  const command = (...args: string[]) => secondsOf(() => succeeds(project.talosStack([...args, "--yes"])));
  const update = (edit: Parameters<Project["editSpec"]>[0]) => (project.editSpec(edit), secondsOf(() => project.up()));
  const drift = () => {
    for (const node of sim.nodes) {
      const text = node.config.text.replace("machine:\n", "machine:\n    sysctls: { vm.swappiness: '1' }\n");
      node.activate((node.persistentConfig = new MachineConfig(text)));
    }
  };
  return {
    "A Talos upgrade": await update((spec) => (spec.talosVersion = anyTalosctl().version)),
    "`reboot --all`": await command("reboot", "--all"),
    "`repair` of one setting on every node": await (drift(), command("repair")),
    "The removal of one worker": await update((spec) => delete spec.nodes["w-1"]),
    "`rotate-ca`": await command("rotate-ca"),
  };
}

export async function benchOperations() {
  const [ten, fifty] = [
    await withCluster(10, "TalosCluster", timeOperations),
    await withCluster(50, "TalosCluster", timeOperations),
  ];
  return Object.keys(ten).map((name) => row(`${name}, 50 nodes against 10`, fifty[name], ten[name], 5.5));
}
