import { takeBackup } from "../features/backup/full-backup";
import { requireBundle } from "../features/backup/import-secrets";
import { backUpStack } from "../features/backup/stack-backup";
import { withRepairLock } from "../features/repair/lock";
import { checkOmissions, findMembers, requireFitCluster } from "../features/rotation/members";
import { rotateNodes } from "../features/rotation/passes";
import { RotationStore } from "../features/rotation/stack-store";
import { ofKnownVersion } from "../formats/version";
import type { StackCluster } from "../stack/stack-cluster";
import { requireIgnoredUserData } from "../stack/user-data";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { AUTHORITIES, authoritiesOf } from "../talos/pki/rotation";
import type { Rotation } from "../talos/pki/rotation";
import type { StackPlace } from "../tools/pulumi/project";
import { generateSecrets } from "../tools/talosctl/configs";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { aimed } from "./aim";
import { confirm } from "./confirm";
import { openMachines } from "./open-machines";
import type { RotateOptions } from "./rotate-ca";

export async function runRotateCa(options: RotateOptions): Promise<void> {
  const { place, talosctl, cluster, resources, gates, requireNoUpdate } = await openMachines(options);
  const bundle = requireBundle(cluster);
  if (!cluster.isFounded || cluster.nodes.length === 0 || (cluster.entries && !cluster.entries.credentials))
    throw new InputError(`The stack has not recorded the nodes of ${cluster.clusterName} yet. Run pulumi up first.`);
  if (cluster.entries && !cluster.rotation) requireIgnoredUserData(resources, bundle);
  await requireNoUpdate();

  let rotation = await rotationFor(talosctl, cluster, options);
  const plan = { talosctl, options: gates.options, bundle, rotation };
  await checkOmissions(plan, cluster, options.without ?? []);
  const job = { ...plan, members: await findMembers(plan, cluster) };
  if (!cluster.rotation) await requireFitCluster(job, cluster);

  const names = authoritiesOf(rotation).map((authority) => AUTHORITIES[authority]);
  const subject = `the ${names.join(" and ")} CA${names.length > 1 ? "s" : ""} of cluster ${cluster.clusterName}`;
  const intro = [
    `${cluster.rotation ? "Finishing the rotation of" : "Rotating"} ${subject}, on ${job.members.map(({ route }) => route.name).join(", ")}.`,
    ...(rotation.next.os ? ["  Every talosconfig issued so far stops working."] : []),
    ...(rotation.next.k8s
      ? ["  Every kubeconfig issued so far stops working. Kubelets and API servers restart, and no node reboots."]
      : []),
    ...rotation.omitted.map((name) => `  ${name} is left out: it cannot come back without a reset.`),
  ];
  if (options.dryRun)
    return void process.stdout.write(`${intro.join("\n")}\nThis was a dry run. Nothing was changed.\n`);
  process.stderr.write(`${intro.join("\n")}\n`);
  await confirm(`Rotate ${subject}?`, options.yes);

  const store = new RotationStore(place, cluster);
  await withRepairLock(place.stack, async () => {
    if (!cluster.rotation) gates.log.progress(`Backed up to ${await backUpFirst(place)}`);
    await requireNoUpdate();
    await store.save(rotation);
    try {
      // So that even the loss of the backend loses no key that a node depends on.
      await backUpStack(place, "during-ca-rotation");
      await rotateNodes(job, {
        beforeStage: async () => void (await store.read()),
        accepted: () => store.save((rotation = { ...rotation, accepted: true })),
      });
      await store.finish(rotation);
    } catch (error) {
      const next = `The rotation stopped. Run talos-stack rotate-ca again to finish it. Logs: ${gates.log.directory}`;
      throw new TalosStackError(talosctl.masker.mask(`${messageOf(error)}\n${next}`), { cause: error });
    }
  });
  process.stdout.write(`${aimed([`Rotated ${subject}.`, ...nextSteps(cluster, rotation)].join("\n"))}\n`);
}

async function rotationFor(talosctl: Talosctl, cluster: StackCluster, options: RotateOptions): Promise<Rotation> {
  const { only, include = [], without = [] } = options;
  const begun = ofKnownVersion(cluster.rotation, "the record of a CA rotation");
  talosctl.masker.addData(begun?.next);
  const lists = {
    included: [...new Set([...(begun?.included ?? []), ...include])],
    omitted: [...new Set([...(begun?.omitted ?? []), ...without])],
  };
  if (begun) {
    if (only && authoritiesOf(begun).join() !== (only === "talos" ? "os" : "k8s"))
      throw new InputError("Another rotation has not finished. Run talos-stack rotate-ca without --only first.");
    return { ...begun, ...lists };
  }
  if (only === "kubernetes" && !cluster.entries)
    throw new InputError("A cluster.Kubeconfig is fetched again only when the Talos CA changes. Drop --only.");
  const { os, k8s } = (await generateSecrets(talosctl, talosctl.binary.version)).certs;
  const next = { ...(only !== "kubernetes" && { os }), ...(only !== "talos" && { k8s }) };
  return { version: 1, next, accepted: false, ...lists };
}

async function backUpFirst(place: StackPlace): Promise<string> {
  const { path, failures, unsent } = await takeBackup(place);
  if (unsent) process.stderr.write(`warning: The backup was not sent to backup.destination. ${unsent}\n`);
  if (failures.length === 0) return path;
  throw new TalosStackError(["No etcd snapshot could be taken, so nothing was rotated.", ...failures].join("\n"));
}

function nextSteps({ entries }: StackCluster, { next }: Rotation): string[] {
  const steps = [
    ...(entries
      ? []
      : ["Run pulumi up, and read its preview: whatever holds a config or a key is updated or replaced."]),
    "Replace your copies of the credentials, from talos-stack talosconfig and talos-stack kubeconfig.",
    ...(next.k8s
      ? [
          "Restart the pods that call the Kubernetes API, such as the CNI and CoreDNS: they may still trust only the old CA.",
        ]
      : []),
    "Run talos-stack backup: the state in earlier backups has the old keys.",
  ];
  return ["Next:", ...steps.map((step) => `  ${step}`)];
}
