import { join } from "node:path";
import { recoverCluster } from "../../operations/recover";
import { withOpenSnapshot } from "../../operations/snapshots/snapshot-file";
import { isStandIn } from "../../spec/from-code";
import { readDesired } from "../../stack/desired";
import type { Desired } from "../../stack/desired";
import type { StoredNode } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { hasCode, InputError, messageOf, TalosStackError } from "../../support/errors";
import { withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";
import { MachineConfig } from "../../talos/machine-config";
import { isSameIdentity } from "../../talos/machine-identity";
import type { MachineIdentity } from "../../talos/machine-identity";
import type { readIdentities } from "../../tools/age/recipient-cipher";
import { refuseLockedStack } from "../../tools/pulumi/locks";
import type { StackPlace } from "../../tools/pulumi/project";
import { commandPolicy, recordIdentities } from "../machines";
import { connectTo, openCluster } from "../open-cluster";
import { EARLIER_SNAPSHOT, withRetiredKeys } from "../rotation/earlier-snapshot";
import { asLastSent } from "./as-sent";
import { snapshotFileOf } from "./find-snapshot";
import type { Fetched } from "./stored-backups";

/** A killed run's lock lapses within this time. */
const LOCK_PATIENCE_MS = 30_000;

export interface RecoveryRequest {
  readonly place: StackPlace;
  readonly cluster?: string;
  readonly spec?: string;
  readonly applied?: boolean;
  /** New addresses of control planes, by name. */
  readonly addresses: ReadonlyMap<string, string>;
  /** The age identities that may open the backup. */
  readonly identities: Awaited<ReturnType<typeof readIdentities>>;
  readonly edited?: boolean;
  readonly force?: boolean;
  /** Shows the plan and asks the question. It throws if the operator declines. */
  readonly consent: (plan: readonly string[], question: string) => Promise<void>;
}

/** Rebuilds a stack's control planes from a backup's etcd snapshot, and gives the cluster's name. */
export async function recoverFrom(backup: Fetched, options: RecoveryRequest): Promise<string> {
  const { place, addresses, identities } = options;
  const { stack, directory } = place;
  const { talosctl, cluster, resources } = await openCluster(place, options.cluster).catch((error: unknown) => {
    if (!hasCode(error, "no-cluster")) throw error;
    throw new InputError(
      `Stack ${stack} has no cluster. If its state was lost too, first run: talos-stack restore BACKUP`,
      { cause: error },
    );
  });
  await refuseLockedStack(place, "no node was touched");
  if (cluster.rotation?.bundle) {
    throw new InputError(
      "A rotation of this cluster's keys has not finished, so no node was touched. If the control planes answer, run " +
        "talos-stack rotate-secrets. If they are lost, first go back to the old keys: talos-stack restore BACKUP --force",
    );
  }
  const path = await snapshotFileOf(backup.path, cluster, identities);
  const desired = await readDesired(talosctl, cluster, resources, {
    ...place,
    file: options.spec,
    applied: options.applied,
    addresses,
  });
  const controlPlanes = controlPlanesOf(desired, cluster, addresses).map((node) =>
    options.edited ? node : asLastSent(node, desired.asSent?.get(node.route.name)),
  );
  const etcdKey =
    cluster.bundle?.certs.etcd.key ?? new MachineConfig(await controlPlanes[0]!.render(talosctl)).textOf("etcdCaKey")!;

  const connection = connectTo(talosctl, cluster, place, {
    timeouts: desired.spec?.timeouts,
    cluster: options.cluster,
  });
  const { log } = connection.session;
  const gates = connection.cluster(controlPlanes.map(({ route }) => route));
  const targets = controlPlanes.map((node, index) => ({ ...node, node: gates.controlPlanes[index]! }));
  const former = cluster.nodes
    .filter(
      ({ role, route }) => role === "controlplane" && !targets.some((target) => target.route.address === route.address),
    )
    .map(({ route }) => connection.client(route));
  const consent = (plan: readonly string[]) =>
    options.consent(
      [...describeSource(controlPlanes, options), ...plan],
      `Recover cluster ${cluster.clusterName} from ${backup.shown(path)}?`,
    );

  // Records the identities of the rebuilt machines. A node whose address has changed is left out, because the next
  // update replaces its record.
  const record = async (identities: readonly MachineIdentity[]) => {
    const changed = identities.flatMap((identity, index) => {
      const stored = cluster.nodes.find(({ route }) => route.address === targets[index]!.route.address);
      const isKnown = cluster.nodes.some((node) => isSameIdentity(node.identity, identity));
      return stored?.urn && !isKnown ? [[stored.urn, { ...identity, recovered: true }] as const] : [];
    });
    if (changed.length > 0) await recordIdentities(place, new Map(changed));
  };

  const work = workDirectory(stack, directory);
  const { bundle, retired = [] } = cluster;
  const retiredKeys = retired.map(({ etcdPrivateKey }) => etcdPrivateKey);
  const forEarlierSnapshot = bundle &&
    retired.length > 0 && {
      ...withRetiredKeys(gates.with({ probes: [] }), targets, { bundle, retired }, ({ route }) =>
        commandPolicy(cluster, route.name, []),
      ),
      consent: (plan: readonly string[]) => consent([...plan, EARLIER_SNAPSHOT]),
    };
  await withLock(join(work, "recovery"), LOCK_PATIENCE_MS, () =>
    withOpenSnapshot(path, { etcdKey, retiredKeys, identities, trustOrigin: options.force }, (snapshot, mayBeEarlier) =>
      recoverCluster(gates, {
        ...{ snapshot, targets, former, consent, record },
        ...(mayBeEarlier && forEarlierSnapshot),
        marker: join(work, "recovery-under-way"),
      }).catch((error: unknown) => {
        if (error instanceof InputError || hasCode(error, "nothing-changed")) throw error;
        throw new TalosStackError(
          `${messageOf(error)}\nRun the same command again to continue. Logs: ${log.directory}`,
          { cause: error },
        );
      }),
    ),
  );
  return cluster.clusterName;
}

/**
 * Says which source the configs come from, where the files and the state differ. Such a difference may be an edit, or a
 * setting that the program makes in code, and nothing tells which.
 */
function describeSource(controlPlanes: readonly StoredNode[], { edited }: RecoveryRequest): string[] {
  const names = controlPlanes.filter(({ urn, pending }) => urn && pending).map(({ route }) => route.name);
  if (names.length === 0) return [];
  const differs = `For ${names.join(", ")} the spec's files differ from what the last up sent.`;
  return edited
    ? [`${differs} The files count, so settings that the program makes in code may be missing.`]
    : [
        `${differs} Addresses and the endpoint are the spec's, and the rest is as it was sent; --edited uses the files.`,
      ];
}

function controlPlanesOf({ nodes, spec }: Desired, { entries }: StackCluster, addresses: ReadonlyMap<string, string>) {
  const controlPlanes = nodes.filter(({ role }) => role === "controlplane");
  const names = controlPlanes.map(({ route }) => route.name);
  if (names.length === 0) throw new InputError("The stack holds no control plane's config, so it cannot rebuild one.");
  const stranger = [...addresses.keys()].find((name) => !names.includes(name));
  if (stranger) throw new InputError(`--node names ${stranger}, and the control planes are ${names.join(", ")}.`);
  const unplaced = controlPlanes.find(({ route }) => isStandIn(route.address))?.route.name;
  if (unplaced)
    throw new InputError(`The address of ${unplaced} comes from code. Give it with --node ${unplaced}=ADDRESS.`);
  if (new Set(controlPlanes.map(({ route }) => route.address)).size < names.length) {
    throw new InputError("Two control planes would have the same address. Check --node.");
  }
  const last = entries?.upgrade?.record;
  for (const key of ["kubernetesVersion", "contract"] as const) {
    if (!spec || !last || spec[key] === last[key]) continue;
    throw new InputError(
      `The spec has ${key} ${spec[key]}, and the cluster last ran ${last[key]}. Set it back for the recovery.`,
    );
  }
  return controlPlanes;
}
