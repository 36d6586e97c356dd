import { takeBackup } from "../features/backup/full-backup";
import { requireBundle } from "../features/backup/import-secrets";
import { DURING_ROTATION } from "../features/backup/live-keys";
import { backUpStack } from "../features/backup/stack-backup";
import { withRepairLock } from "../features/repair/lock";
import { planRotation } from "../features/rotation/plan";
import type { PlannedRotation } from "../features/rotation/plan";
import { RotationStore } from "../features/rotation/stack-store";
import { listNames } from "../spec/patches";
import type { StackCluster } from "../stack/stack-cluster";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { commandOf } from "../talos/pki/rotation";
import type { StackPlace } from "../tools/pulumi/project";
import { aimed } from "./aim";
import { confirm } from "./confirm";
import { openMachines } from "./open-machines";
import type { RotateOptions } from "./rotate";

export async function runRotation(options: RotateOptions, everything: boolean): Promise<void> {
  const { place, requireNoUpdate, ...opened } = await openMachines(options);
  const { talosctl, cluster, gates } = opened;
  requireBundle(cluster);
  if (!cluster.isFounded || cluster.nodes.length === 0 || (cluster.entries && !cluster.entries.credentials))
    throw new InputError(`The stack has not recorded the nodes of ${cluster.clusterName} yet. Run pulumi up first.`);
  await requireNoUpdate();

  const planned = await planRotation(opened, { ...options, everything });
  let { rotation } = planned;
  const subject = `${planned.what} of cluster ${cluster.clusterName}`;
  const intro = [
    `${cluster.rotation ? "Finishing the rotation of" : "Rotating"} ${subject}, on ${planned.nodes.join(", ")}.`,
    ...planned.effects.map((line) => `  ${line}`),
  ];
  if (options.dryRun)
    return void process.stdout.write(`${intro.join("\n")}\nThis was a dry run. Nothing was changed.\n`);
  process.stderr.write(`${intro.join("\n")}\n`);
  await confirm(`Rotate ${subject}?`, options.yes);

  const store = new RotationStore(place, cluster);
  const reissued = await withRepairLock(place.stack, async () => {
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
  const ending = [`Rotated ${subject}.`, ...planned.left, ...nextSteps(cluster, planned, reissued)];
  process.stdout.write(`${aimed(ending.join("\n"))}\n`);
  if (everything && planned.left.length > 0) process.exitCode = ExitCode.finding;
}

async function backUpFirst(place: StackPlace): Promise<string> {
  const { path, failures, unsent } = await takeBackup(place);
  if (unsent) process.stderr.write(`warning: The backup was not sent to backup.destination. ${unsent}\n`);
  if (failures.length === 0) return path;
  throw new TalosStackError(["No etcd snapshot could be taken, so nothing was rotated.", ...failures].join("\n"));
}

function nextSteps({ entries }: StackCluster, { rotation }: PlannedRotation, reissued: readonly string[]): string[] {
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
