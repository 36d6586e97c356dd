import * as pulumi from "@pulumi/pulumi";
import { checkMachines } from "../../stack/machines/checks";
import type {
  HcloudSettings,
  MachinePlatform,
  ProxmoxSettings,
  SettingsOf,
  WantedMachine,
} from "../../stack/machines/machine";
import { storedMachines } from "../../stack/machines/stored";
import { machineIdsOf, wantedMachines, writtenSettings } from "../../stack/machines/wanted";
import { ProblemsError } from "../../support/errors";
import type { Problem } from "../../support/errors";
import { guardedState, orStopProgram } from "../program";
import { valueOf } from "../sdk-internals";
import type { LoadedClusterSpec } from "./cluster-spec";
import { diskImageOf } from "./disk-image";
import { readInputs } from "./spec-inputs";

/** The machine that the program is to create for one node. */
export interface NodeMachine<Settings> {
  /** The node's name. */
  name: string;
  node: LoadedClusterSpec["nodes"][string];
  /** The name for its resource: the node's `machine`, or else its name. */
  id: string;
  /** Known only once the edit is found safe for every machine, so that a refused one changes none. */
  settings: pulumi.Output<Settings>;
  /** For its resource. They keep it across a rename, and protect a control plane's. */
  options: pulumi.CustomResourceOptions;
}

/** A VM for each node, from the `proxmox` keys of the cluster, the pool and the node, and every host that may get one. */
export function proxmoxMachines(spec: LoadedClusterSpec): {
  hosts: string[];
  machines: NodeMachine<ProxmoxSettings>[];
} {
  const { machines, written } = machinesOf("proxmox", spec);
  return { machines, hosts: [...new Set(written.flatMap(({ hosts = [] }) => hosts))] };
}

/** A server for each node, from the `hcloud` keys of the cluster, the pool and the node, and their placement groups. */
export function hcloudMachines(spec: LoadedClusterSpec): {
  placementGroups: string[];
  machines: NodeMachine<HcloudSettings>[];
} {
  const { machines, shape } = machinesOf("hcloud", spec, (wanted) => missingSnapshots(spec, wanted));
  const groups = wantedMachines("hcloud", shape, []).flatMap(({ settings }) => settings.placementGroup ?? []);
  return { machines, placementGroups: [...new Set(groups)] };
}

async function missingSnapshots(spec: LoadedClusterSpec, wanted: WantedMachine<"hcloud">[]): Promise<Problem[]> {
  const first = wanted.find(({ settings }) => settings.snapshot === "");
  if (!first) return [];
  const architecture = first.settings.serverType.startsWith("cax") ? "arm64" : "amd64";
  const url = await valueOf(diskImageOf(spec, { format: "raw.xz", architecture, node: first.name }).url);
  const message = `Hetzner Cloud boots only its own snapshots, and ${first.name} has none.`;
  return [{ message, fix: `Make a snapshot from ${url}, and set hcloud.snapshot in the spec to its id.` }];
}

function machinesOf<P extends MachinePlatform>(
  platform: P,
  spec: LoadedClusterSpec,
  moreProblems?: (wanted: WantedMachine<P>[]) => Promise<Problem[]>,
) {
  const { shape, file } = readInputs(spec);
  const check = async () => {
    const stored = storedMachines(platform, await guardedState());
    const wanted = wantedMachines(platform, shape, stored);
    const { problems, warnings } = checkMachines(platform, shape, wanted, stored, file);
    problems.push(...((await moreProblems?.(wanted)) ?? []));
    if (problems.length > 0) throw new ProblemsError(problems);
    for (const warning of warnings) await pulumi.log.warn(warning);
    return wanted;
  };
  const checked = orStopProgram(check());
  const machines = Object.entries(shape.nodes).map(([name, { role }], index): NodeMachine<SettingsOf[P]> => {
    const [id, ...former] = machineIdsOf(shape, name);
    const settings = pulumi.output(checked.then((wanted): unknown => wanted[index]!.settings)) as pulumi.Output<
      SettingsOf[P]
    >;
    const options = {
      aliases: former.map((alias) => ({ name: alias })),
      protect: role === "controlplane" && shape.protect,
    };
    return { name, node: spec.nodes[name]!, id, settings, options };
  });
  return { machines, shape, written: Object.values(shape.nodes).map((node) => writtenSettings(platform, shape, node)) };
}
