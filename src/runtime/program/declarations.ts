// What each kind of resource enters in the roster. Only an update has one: a preview deletes nothing.
import type * as pulumi from "@pulumi/pulumi";
import { clusterKey, parseClusterRecord } from "../formats/cluster/records";
import type { NodeRecord } from "../formats/cluster/records";
import { credentialsOf } from "../formats/compat/machine-secrets";
import { parseMachineRecord } from "../formats/compat/records";
import { hashOfCa, machineKey } from "../formats/compat/requests";
import type { ClientConfiguration } from "../formats/compat/shapes";
import type { DeclaredApply, DeclaredCluster, RosterNode, DeclaredSecrets } from "../formats/roster";
import { parseRecord } from "../formats/version";
import { isStandIn } from "../spec/from-code";
import type { NodePlan } from "../spec/node-plan";
import { splitHostPort } from "../support/hosts";
import type { SecretsBundle } from "../talos/pki/secrets-bundle";
import { runningRoster } from "./program";
import { settle, valueOf } from "./sdk-internals";

type RecordingCommand = { readonly stdout: pulumi.Output<string> };

export interface ClusterDeclaration {
  readonly bundle: pulumi.Output<SecretsBundle>;
  readonly plan: Promise<{ readonly nodes: readonly NodePlan[] }>;
  readonly nodes: ReadonlyMap<string, RecordingCommand>;
  readonly bootstrap: RecordingCommand;
  readonly releases: ReadonlyMap<string, RecordingCommand>;
}

export function declareCluster({ bundle, plan, nodes, bootstrap, releases }: ClusterDeclaration): void {
  const roster = runningRoster();
  if (!roster) return;
  const isDone = async ({ stdout }: RecordingCommand) => parseRecord(await valueOf(stdout)) !== undefined;
  const planned = plan.then((known) => new Map(known.nodes.map((node) => [node.name, node])));
  const cluster: DeclaredCluster = {
    nodes: [...nodes].map(([name, { stdout }]) => {
      const node: RosterNode = { name };
      roster.resolve(node, async () => {
        const { address, machine } = (await planned).get(name)!;
        return isStandIn(address) ? {} : { address, machine };
      });
      roster.resolve(node, async () => ({ record: parseClusterRecord<NodeRecord>(await valueOf(stdout)) }));
      return node;
    }),
    releases: [...releases].map(([id, step]) => {
      const release: DeclaredCluster["releases"][number] = { id };
      roster.resolve(release, async () => ({ resolved: await isDone(step) }));
      return release;
    }),
  };
  roster.resolve(cluster, async () => ({ key: await valueOf(bundle.apply((known) => clusterKey(known.cluster.id))) }));
  roster.resolve(cluster, async () => ({ bootstrapped: await isDone(bootstrap) }));
  roster.declare("clusters", cluster);
}

export interface ApplyDeclaration {
  readonly name: string;
  readonly node: pulumi.Output<string>;
  readonly clientConfiguration: pulumi.Output<ClientConfiguration>;
  readonly reset: pulumi.CustomResource;
  readonly apply: RecordingCommand;
}

export function declareApply({ name, node, clientConfiguration, reset, apply }: ApplyDeclaration): void {
  const roster = runningRoster();
  if (!roster) return;
  const declared: DeclaredApply = { name };
  roster.resolve(declared, async () => {
    const [{ value: address, secret }, client] = await Promise.all([settle(node), valueOf(clientConfiguration)]);
    if (address === undefined || client === undefined) return {};
    const machine = machineKey(credentialsOf(client).ca, address);
    return { machine, address: secret ? undefined : splitHostPort(address).host };
  });
  roster.resolve(declared, async () => ({ resetId: await valueOf(reset.id) }));
  roster.resolve(declared, async () => ({ record: parseMachineRecord(await valueOf(apply.stdout)) }));
  roster.declare("applies", declared);
}

export function declareSecrets({ urn }: pulumi.Resource, stored: pulumi.Output<{ bundle: SecretsBundle }>): void {
  const roster = runningRoster();
  if (!roster) return;
  const declared: DeclaredSecrets = {};
  const cluster = stored.apply(({ bundle }) => clusterKey(hashOfCa(bundle.certs.os.crt)));
  roster.resolve(declared, async () => ({ urn: await valueOf(urn), cluster: await valueOf(cluster) }));
  roster.declare("secrets", declared);
}
