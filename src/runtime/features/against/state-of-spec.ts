// The entries that a finished up of a spec leaves in a stack, as far as a plan reads them. Nothing is encrypted.
import { bootstrapRecord, CLUSTER_TYPE, clusterKey } from "../../formats/cluster/records";
import type { NodeRecord, UpgradeRecord } from "../../formats/cluster/records";
import {
  bootstrapRequest,
  nodeRequest,
  renderRequest,
  upgradeRequest,
  upgradeTriggers,
} from "../../formats/cluster/requests";
import type { ClusterFacts } from "../../formats/cluster/requests";
import { LAUNCHER } from "../../formats/request";
import type { StoredConfigs } from "../../spec/node-config";
import { idOf, planRelease } from "../../spec/releases/release-plan";
import { ownResetsOf } from "../../stack/plan/machines";
import { COMMAND_TYPE, STASH_TYPE } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";

const COMPONENT = `urn:pulumi:stack::project::${CLUSTER_TYPE}::cluster`;

function child(type: string, name: string, rest: Partial<StateResource>): StateResource {
  const urn = `urn:pulumi:stack::project::${CLUSTER_TYPE}$${type}::cluster-${name}`;
  return { urn, type, parent: COMPONENT, ...rest };
}

function command(name: string, request: object, result: object, triggers?: string[]): StateResource {
  const outputs = { stdin: JSON.stringify(request), stdout: JSON.stringify(result) };
  return child(COMMAND_TYPE, name, { inputs: { interpreter: LAUNCHER, triggers, stdin: outputs.stdin }, outputs });
}

/** `directory` is where the spec's charts are. */
export function stateOfSpec(facts: ClusterFacts, configs: StoredConfigs, directory?: string): StateResource[] {
  const { spec, bundle } = facts;
  const common = { version: 1, cluster: clusterKey(bundle.cluster.id) } as const;
  const nodes = facts.nodes.map((node) => {
    // The files do not tell since when a node is skipped, so it counts as having this config.
    const request = nodeRequest(facts, { ...node, skip: false }, configs[node.role], 0);
    const { route, role, hostname, machine, digest, maintenanceAddress } = request;
    const record: NodeRecord = {
      ...{ ...common, ...route, role, hostname, machine, digest, maintenanceAddress },
      kind: "node",
      nonce: node.name,
      attempt: 0,
      resets: node.onRemove === "reset" || undefined,
    };
    return command(`node-${node.name}`, request, record);
  });
  const bootstrap = command(
    "bootstrap",
    bootstrapRequest(facts),
    JSON.parse(bootstrapRecord(bundle.cluster.id)) as object,
  );
  return [
    { urn: COMPONENT, type: CLUSTER_TYPE, outputs: { ownResets: ownResetsOf(spec, []) } },
    child(STASH_TYPE, "secrets", { outputs: { output: { version: 1, bundle } } }),
    command("config", renderRequest(facts), configs),
    child(STASH_TYPE, "config", { outputs: { input: configs } }),
    command("upgrade", upgradeRequest(facts), { ...common, ...upgraded(facts) }, upgradeTriggers(spec, facts.nodes)),
    ...nodes,
    { ...bootstrap, dependencies: nodes.map(({ urn }) => urn) },
    ...spec.releases.map((written) => {
      const release = planRelease(written, directory);
      return command(`release-${idOf(release)}`, { release }, { version: 1, kind: "release", release: idOf(release) });
    }),
  ];
}

function upgraded({ spec, nodes }: ClusterFacts): Omit<UpgradeRecord, "version" | "cluster"> {
  const { talosVersion, kubernetesVersion, contract } = spec;
  const own = nodes
    .filter((node) => node.skip === true || node.talosVersion !== talosVersion)
    .map(({ name, skip, talosVersion, installerImage }) => {
      return [name, { talosVersion, kubernetesVersion, image: skip ? installerImage : undefined }] as const;
    });
  const versions = { talosVersion, kubernetesVersion, own: own.length > 0 ? Object.fromEntries(own) : undefined };
  return { kind: "upgrade", contract, ...versions };
}
