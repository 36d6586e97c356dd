import { chooseCluster } from "../../stack/stack-cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { TalosStackError } from "../../support/errors";
import { stableJson } from "../../support/json";
import type { Rotation } from "../../talos/pki/rotation";
import { retiredKeysOf } from "../../talos/pki/secrets-bundle";
import type { StoredSecrets } from "../../talos/pki/secrets-bundle";
import { refuseLockedStack, settleAdvice } from "../../tools/pulumi/locks";
import { resourcesOf, STASH_TYPE, unwrapSecrets, wrapSecret } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { requireBundle } from "../backup/import-secrets";
import { exportPlaintext, replaceState } from "../backup/stack-backup";
import type { StackPlace } from "../../tools/pulumi/project";
import { rotatedState } from "./rotated-state";

/** A rotation's record in the secrets Stash. Each write starts from the state as it is, and from the keys that it must hold. */
export class RotationStore {
  private rotation?: Rotation;

  constructor(
    private readonly place: StackPlace,
    private readonly opened: StackCluster,
  ) {
    this.rotation = opened.rotation;
  }

  /** A second rotation, or a restore, could have taken the keys out of the state that the nodes are about to depend on. */
  async read() {
    const state = await exportPlaintext(this.place);
    const { stack } = this.place;
    const cluster = chooseCluster(resourcesOf(state), { stack, cluster: this.opened.resourceName });
    const factsOf = ({ bundle, nodes }: StackCluster, rotation?: Rotation) =>
      stableJson([bundle, nodes, rotation?.next ?? {}]);
    if (factsOf(cluster, cluster.rotation) !== factsOf(this.opened, this.rotation))
      throw new TalosStackError(
        `The secrets or nodes of stack ${stack} changed in the meantime, so nothing more was done.`,
      );
    if (state.deployment?.pending_operations?.length)
      throw new TalosStackError(
        `Stack ${stack} is being updated, or an update never finished. Let it end. ${settleAdvice(stack)}`,
      );
    return { state, cluster };
  }

  async save(rotation: Rotation): Promise<void> {
    if (stableJson(rotation) === stableJson(this.rotation ?? {})) return;
    const { crt } = requireBundle(this.opened).certs.os;
    await this.write((resources) =>
      resources.map((entry) => {
        const secrets =
          entry.type === STASH_TYPE && (unwrapSecrets(entry.outputs?.output) as StoredSecrets | undefined);
        if (!secrets || secrets.bundle?.certs?.os.crt !== crt) return entry;
        return { ...entry, outputs: { ...entry.outputs, output: wrapSecret({ ...secrets, rotation }) } };
      }),
    );
    this.rotation = rotation;
  }

  finish({ next, bundle }: Rotation): Promise<void> {
    const old = requireBundle(this.opened);
    return this.write((resources, cluster) =>
      bundle
        ? rotatedState(resources, cluster, bundle, [...(cluster.retired ?? []), retiredKeysOf(old)])
        : rotatedState(resources, cluster, { ...old, certs: { ...old.certs, ...next } }),
    );
  }

  private async write(edit: (resources: StateResource[], cluster: StackCluster) => StateResource[]): Promise<void> {
    const [{ state, cluster }] = await Promise.all([this.read(), refuseLockedStack(this.place)]);
    const resources = edit(resourcesOf(state), cluster);
    await replaceState(this.place, { ...state, deployment: { ...state.deployment, resources } });
  }
}
