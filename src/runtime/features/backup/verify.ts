import { openBackup } from "../../formats/backup-file";
import { clusterIdentity } from "../../operations/snapshots/cluster-key";
import { verifySnapshot } from "../../operations/snapshots/snapshot-file";
import { hasConfig } from "../../stack/read";
import { clustersIn } from "../../stack/stack-cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { InputError } from "../../support/errors";
import { MachineConfig } from "../../talos/machine-config";
import { isAgeFile, NoIdentityError } from "../../tools/age/recipient-cipher";
import { exportStack } from "../../tools/pulumi/cli";
import { hasCiphertext } from "../../tools/pulumi/decrypt";
import { providerOf, resourcesOf, secretsIn } from "../../tools/pulumi/state";
import type { StackState } from "../../tools/pulumi/state";
import { Talosctl } from "../../tools/talosctl/talosctl";
import { decryptBackup, keyOf } from "./backup-key";
import { partFile } from "./find-snapshot";
import { nameInBackup } from "./ownership";
import { exportPlaintext } from "./stack-backup";
import type { StackPlace } from "../../tools/pulumi/project";

export interface Verified {
  readonly path: string;
  /** Absent for a snapshot alone. */
  readonly state?: {
    readonly stack: string;
    readonly createdAt: string;
    readonly resources: number;
    readonly secrets: number;
    /** The key of Pulumi's that its secrets need. Null for a backup that stands alone. */
    readonly dependsOn: string | null;
  };
  readonly snapshots: readonly string[];
}

/**
 * Decrypts every secret and every snapshot of a backup, or a snapshot alone, and throws unless all is whole.
 * `placeOf` is asked only for a key that neither the file nor the identities give.
 */
export async function verifyBackup(
  path: string,
  identities: readonly string[],
  placeOf: () => Promise<StackPlace>,
): Promise<Verified> {
  if (/\.etcd\.age$/i.test(path)) {
    if (!isAgeFile(path))
      throw new InputError(`${path} is missing, empty or not an age file. Check the path, or use another copy.`);
    await verifySnapshot(path, identities).catch(async (error: unknown) => {
      if (!(error instanceof NoIdentityError) || identities.length > 0) throw error;
      await verifySnapshot(path, await snapshotKeys(await exportPlaintext(await placeOf())));
    });
    return { path, snapshots: [path] };
  }
  const backup = await openBackup(path, identities);
  const present = () =>
    placeOf()
      .then(({ stack, directory }) => exportStack(stack, { cwd: directory }))
      .then(providerOf, () => undefined);
  const plain = await decryptBackup(backup, present);
  const keys = [...identities, ...(await snapshotKeys(plain))];
  const snapshots: string[] = [];
  for (const part of Object.values(backup.header.parts)) {
    snapshots.push(await partFile(path, part));
    await verifySnapshot(snapshots.at(-1)!, keys);
  }
  const state = {
    stack: nameInBackup(backup),
    createdAt: backup.header.createdAt,
    resources: resourcesOf(plain).length,
    secrets: secretsIn(plain).length,
    dependsOn: hasCiphertext(backup.state) ? keyOf(backup.state) : null,
  };
  return { path, state, snapshots };
}

/** A migrated program may get its secrets from elsewhere. Then only its configs hold etcd's key. */
async function snapshotKeys(state: StackState): Promise<string[]> {
  const resources = resourcesOf(state);
  const keys: string[] = [];
  for (const cluster of clustersIn(resources)) {
    const key = cluster.bundle?.certs.etcd.key ?? (await appliedEtcdKey(cluster));
    const earlier = cluster.retired?.map(({ etcdPrivateKey }) => etcdPrivateKey) ?? [];
    for (const one of [...(key ? [key] : []), ...earlier]) keys.push(await clusterIdentity(one));
  }
  return keys;
}

async function appliedEtcdKey({ nodes }: StackCluster): Promise<string | undefined> {
  const node = nodes.filter(hasConfig).find(({ role }) => role === "controlplane");
  return node && new MachineConfig(await node.render(await Talosctl.open())).textOf("etcdCaKey");
}
