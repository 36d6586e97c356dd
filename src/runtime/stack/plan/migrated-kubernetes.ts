// The Kubernetes versions of a migrated program that its steps would refuse, or wait for in vain.
import { liveEntries } from "../../formats/compat/entries";
import { parseMachineRecord } from "../../formats/compat/records";
import type { MachineRequest } from "../../formats/compat/requests";
import { unlessConfirmed } from "../../spec/confirm";
import type { Problem } from "../../support/errors";
import { parseVersion } from "../../support/versions";
import type { MachineConfig } from "../../talos/machine-config";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import { kubernetesUpgradeObstacle } from "../../talos/upgrade-paths";
import type { MigratedInput, PlannedPart } from "./migrated";

export async function kubernetesProblems(
  input: MigratedInput,
  planned: readonly PlannedPart[],
  lastConfigOf: (request: MachineRequest) => Promise<MachineConfig> | undefined,
): Promise<Problem[]> {
  const problems = [...movedByApplies(input, planned), ...circularWaits(planned)];
  // Only a resource's first upgrade is checked here, against the stored config. Later ones are checked against its
  // record.
  for (const { part, action } of planned) {
    if (!action.kubernetes || action.kubernetes.from !== undefined) continue;
    const from = (await lastConfigOf(part.request!))?.kubernetesVersions.kubelet ?? "";
    const obstacle = parseVersion(from) && kubernetesUpgradeObstacle(from, action.kubernetes.to);
    if (!obstacle) continue;
    problems.push({
      message: `cluster.KubernetesUpgrade ${part.name}: ${obstacle}`,
      fix: "Go up by one minor version in each update. If the cluster runs a later version than its configs say, correct those first.",
    });
  }
  return problems;
}

function movedByApplies({ resources, declared, confirm }: MigratedInput, planned: readonly PlannedPart[]): Problem[] {
  // Before the bootstrap there is no Kubernetes to move.
  if (liveEntries(resources, "bootstrap").length === 0) return [];
  const followed = declared.flatMap((part) => (part.kind === "apply" && part.follows) || []);
  const reached = new Set([
    ...liveEntries(resources, "kubernetes").map(({ outputs }) => parseMachineRecord(outputs?.stdout)?.reached),
    ...followed.map((part) => part.kind === "kubernetes" && part.request?.release),
  ]);
  const namesByVersion = new Map<string, string[]>();
  for (const { part, edit } of planned) {
    const before = edit?.before.kubernetesVersions ?? {};
    const [, to] =
      Object.entries(edit?.after.kubernetesVersions ?? {}).find(([key, now]) => (before[key] ?? now) !== now) ?? [];
    if (to && !reached.has(to)) namesByVersion.set(to, [...(namesByVersion.get(to) ?? []), part.name]);
  }
  return [...namesByVersion].flatMap(([version, names]) => {
    const message = `The new config of ${names.join(", ")} has Kubernetes ${version}, and an apply never changes the Kubernetes version.`;
    const fix =
      "Declare a cluster.KubernetesUpgrade, and give its kubernetesVersion output to machine.getConfiguration. " +
      "Confirm this change only if you have already upgraded the cluster with talosctl upgrade-k8s.";
    return unlessConfirmed(confirm, { phrase: `cluster runs Kubernetes ${version}`, message, fix }, SETTINGS_FILE);
  });
}

function circularWaits(planned: readonly PlannedPart[]): Problem[] {
  return planned.flatMap(({ part, action }) => {
    const upgrade =
      part.kind === "apply" && action.install && part.follows?.find(({ address }) => address === part.address);
    if (!upgrade) return [];
    return {
      message: `The first config of ${part.name} waits for cluster.KubernetesUpgrade ${upgrade.name}, which needs that very node running.`,
      fix: "Set the upgrade's node to a control plane that is running. For a new cluster, pass the version to machine.getConfiguration as a plain value, and add the upgrade after the first update.",
    };
  });
}
