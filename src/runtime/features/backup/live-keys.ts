// A backup from before a CA rotation holds CAs that no node trusts any more.
import { X509Certificate } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { parseBackupName } from "../../formats/backup-file";
import type { Backup } from "../../formats/backup-file";
import { clustersIn } from "../../stack/stack-cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { InputError } from "../../support/errors";
import { fromBase64 } from "../../talos/pki/certificate";
import { AUTHORITIES, unfinishedRotation } from "../../talos/pki/rotation";
import type { Authority } from "../../talos/pki/rotation";
import { resourcesOf } from "../../tools/pulumi/state";
import type { StackState } from "../../tools/pulumi/state";
import { rotatedState } from "../rotation/rotated-state";

/** The reason in the name of the backup that a rotation takes once the state holds its new CAs. */
export const DURING_ROTATION = "during-ca-rotation";

export interface KeyedState {
  readonly state: StackState;
  readonly warnings: readonly string[];
}

const ROTATED = Object.keys(AUTHORITIES) as Authority[];
const madeAt = (crt: string) => Date.parse(new X509Certificate(fromBase64(crt)).validFrom);

/** The backup's state with the CAs that the stack has rotated to since. Both states are decrypted. `force` keeps the old ones. */
export function withLiveKeys(state: StackState, present: StackState, path: string, force = false): KeyedState {
  let resources = resourcesOf(state);
  const warnings: string[] = [];
  for (const live of clustersIn(resourcesOf(present))) {
    if (!live.bundle) continue;
    const { certs, cluster } = live.bundle;
    const then = clustersIn(resources).find(({ bundle }) => bundle?.cluster.id === cluster.id);
    if (!then?.bundle) {
      refuseForeignForm(live, JSON.stringify(resources), path);
      continue;
    }
    const old = then.bundle.certs;
    const isAhead = (ca: Authority) =>
      [old[ca].crt, then.rotation?.next[ca]?.crt].includes(live.rotation?.next[ca]?.crt);
    const { rotation } = live;
    if (rotation && ROTATED.some((ca) => rotation.next[ca] && !isAhead(ca))) {
      // Once the control planes are lost, no rotation can be finished.
      if (!force) throw new InputError(unfinishedRotation(rotation));
      warnings.push(`With --force, cluster ${live.clusterName} drops the new keys of its unfinished rotation.`);
    }
    // The stack may be the one that is behind, as when it was restored from an older backup first.
    const newer = ROTATED.filter((ca) => certs[ca].crt !== old[ca].crt && madeAt(certs[ca].crt) >= madeAt(old[ca].crt));
    if (newer.length === 0) continue;
    const next = Object.fromEntries(newer.map((ca) => [ca, certs[ca]]));
    const hasAllNew = live.retired?.some(({ etcdPrivateKey }) => etcdPrivateKey === old.etcd.key);
    const bundle = hasAllNew ? live.bundle : { ...then.bundle, certs: { ...old, ...next } };
    if (!force) resources = rotatedState(resources, then, bundle, live.retired);
    const [what, kind] = hasAllNew
      ? ["new keys", "keys"]
      : [`a new ${newer.map((ca) => AUTHORITIES[ca]).join(" and ")} CA`, "CAs"];
    warnings.push(
      `Cluster ${live.clusterName} has had ${what} since this backup. ` +
        (force
          ? `With --force the stack goes back to the old ${kind}, which the nodes no longer trust.`
          : `The stack keeps its present ${kind}, since the nodes no longer trust the old ones.`),
    );
  }
  return {
    state: warnings.length > 0 ? { ...state, deployment: { ...state.deployment, resources } } : state,
    warnings,
  };
}

/** The old provider's entries hold the CAs in many places and forms, so they cannot be given new ones. */
function refuseForeignForm({ bundle, rotation, clusterName }: StackCluster, text: string, path: string): void {
  const { certs, cluster } = bundle!;
  // No rotation changes the cluster's id.
  if (!text.includes(cluster.id)) return;
  if (rotation) throw new InputError(unfinishedRotation(rotation));
  if (ROTATED.every((ca) => text.includes(certs[ca].crt))) return;
  throw new InputError(
    `The CAs of cluster ${clusterName} were rotated after ${path} was taken, and the nodes no longer trust the ones in it. ` +
      "Nothing was changed. A stack cannot go back to the old provider after a rotation. To leave talos-stack, use talos-stack export.",
  );
}

/** Without a present state, only a later backup beside this one can tell of a rotation. */
export function laterRotation({ path, header }: Backup): string | undefined {
  const names = path !== "stdin" && existsSync(path) ? readdirSync(dirname(path)) : [];
  return names.toSorted().findLast((name) => {
    const later = parseBackupName(name);
    return later?.reason === DURING_ROTATION && later.time > new Date(header.createdAt);
  });
}
