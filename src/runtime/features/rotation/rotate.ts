import type { Cluster } from "../../operations/cluster";
import { listNames } from "../../spec/patches";
import type { StackCluster } from "../../stack/stack-cluster";
import { messageOf, TalosStackError } from "../../support/errors";
import { commandOf } from "../../talos/pki/rotation";
import type { StackPlace } from "../../tools/pulumi/project";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { takeBackup } from "../backup/full-backup";
import { DURING_ROTATION } from "../backup/live-keys";
import { backUpStack } from "../backup/stack-backup";
import { withRepairLock } from "../repair/lock";
import type { PlannedRotation } from "./plan";
import { RotationStore } from "./stack-store";

interface OpenedStack {
  readonly place: StackPlace;
  readonly talosctl: Talosctl;
  readonly cluster: StackCluster;
  readonly gates: Cluster;
  readonly requireNoUpdate: () => Promise<void>;
}

/** Carries out or finishes a rotation. Gives the names of the Secrets whose service account tokens it reissued. */
export function rotate(opened: OpenedStack, planned: PlannedRotation): Promise<readonly string[]> {
  const { place, talosctl, cluster, gates, requireNoUpdate } = opened;
  let { rotation } = planned;
  const store = new RotationStore(place, cluster);
  return withRepairLock(place.stack, async () => {
    if (!cluster.rotation) gates.log.progress(`Backed up to ${await backUpFirst(place)}`);
    await requireNoUpdate();
    await store.save(rotation);
    try {
      // So that even the loss of the backend loses no key that a node depends on.
      await backUpStack(place, DURING_ROTATION);
      const tokens = await planned.carryOut({
        beforeStage: async () => void (await store.read()),
        accepted: () => store.save((rotation = { ...rotation, accepted: true })),
      });
      await store.finish(rotation);
      return tokens;
    } catch (error) {
      const next = `The rotation stopped. Run ${commandOf(rotation)} again to finish it. Logs: ${gates.log.directory}`;
      throw new TalosStackError(talosctl.masker.mask(`${messageOf(error)}\n${next}`), { cause: error });
    }
  });
}

async function backUpFirst(place: StackPlace): Promise<string> {
  const { path, failures, unsent } = await takeBackup(place);
  if (unsent) process.stderr.write(`warning: The backup was not sent to backup.destination. ${unsent}\n`);
  if (failures.length === 0) return path;
  throw new TalosStackError(["No etcd snapshot could be taken, so nothing was rotated.", ...failures].join("\n"));
}

export function nextSteps(
  { entries }: StackCluster,
  { rotation }: PlannedRotation,
  reissued: readonly string[],
): string[] {
  const steps = [
    !entries && "Run pulumi up, and read its preview: whatever holds a config or a key is updated or replaced.",
    "Replace your copies of the credentials, from talos-stack talosconfig and talos-stack kubeconfig.",
    rotation.next.k8s !== undefined &&
      "Restart the pods that call the Kubernetes API, such as the CNI and CoreDNS: they may still trust only the old CA.",
    reissued.length > 0 && `Hand out the new service account tokens in the Secrets ${listNames(reissued)}.`,
    rotation.bundle !== undefined &&
      "If the old keys have leaked, change the passwords and keys that your own Secrets and patches hold.",
    "Run talos-stack backup: the state in earlier backups has the old keys.",
  ];
  return ["Next:", ...steps.flatMap((step) => (step ? `  ${step}` : []))];
}
