import { parse } from "yaml";
import { nameOfMember } from "../../operations/etcd";
import type { EtcdHealth } from "../../operations/etcd-health";
import type { StackCluster } from "../../stack/stack-cluster";
import { MachineConfig } from "../../talos/machine-config";
import type { Role } from "../../talos/node";
import { expiryOf } from "../../talos/pki/certificate";
import { configsAmong } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import type { Membership } from "./membership";
import { findOwed, OWED_RESOURCES } from "./owed";
import type { OwedWork } from "./owed";
import { adviceOn, misplacementAdvice } from "./remedy";
import { surveyStack } from "./stack-survey";
import type { Stray } from "./strays";
import type { Absence } from "./survey";

/** The shape of `status --json`. Later releases only add to it. */
export interface ClusterStatus extends OwedWork {
  readonly version: 1;
  readonly cluster: string;
  /** Every node that is not skipped is running and ready, and etcd's members are the control planes, all healthy and with no alarm. */
  readonly healthy: boolean;
  readonly nodes: readonly NodeStatus[];
  /** Members of etcd that no node of the stack answers for. */
  readonly strayMembers: readonly { readonly id: string; readonly name: string }[];
  readonly strays: readonly Stray[];
  /** Of the healthy members. Absent when there is none. */
  readonly etcd?: Pick<EtcdHealth, "members" | "alarms">;
  /** What to do about findings that `repair` does not mend. */
  readonly advice: readonly string[];
  readonly certificates: readonly { readonly name: string; readonly expires: string }[];
}

export interface NodeStatus {
  readonly name: string;
  readonly role: Role;
  readonly address: string;
  /** Talos's own stage, or why the node did not answer. */
  readonly stage: Absence | (string & {});
  readonly reason?: string;
  readonly ready: boolean;
  readonly talosVersion?: string;
  /** Several, joined by commas, while its components differ. */
  readonly kubernetesVersion?: string;
  readonly etcd?: Membership;
  /** Talos renews it by itself, so it is never far off and never a finding. */
  readonly certificateExpires?: string;
}

interface StageAndReadiness {
  readonly stage?: string;
  readonly status?: { readonly ready?: boolean; readonly unmetConditions?: { name: string; reason: string }[] };
}

export async function readStatus(talosctl: Talosctl, cluster: StackCluster): Promise<ClusterStatus> {
  const sorted = cluster.nodes.toSorted(
    (a, b) => a.role.localeCompare(b.role) || a.route.name.localeCompare(b.route.name, "en", { numeric: true }),
  );
  const surveyed = await surveyStack(talosctl, cluster, sorted, [...OWED_RESOURCES, "machinestatus"]);
  const { owed, unknown, strays, unmatched, membershipOf, etcdHealth, nodes } = await findOwed(
    talosctl,
    surveyed,
    cluster,
  );

  const statuses = nodes.map(({ role, client, answer }): NodeStatus => {
    const { name, address } = client.route;
    const known = {
      name,
      role,
      address,
      etcd: role === "controlplane" && !client.route.skipped ? membershipOf(client) : undefined,
    };
    if (answer.state !== "up") return { ...known, stage: answer.state, reason: answer.reason, ready: false };
    const { stage = "unknown", status } = (answer.resources.machinestatus![0]?.spec ?? {}) as StageAndReadiness;
    const { kubernetesVersions } = new MachineConfig(configsAmong(answer.resources.machineconfig!).running);
    return {
      ...known,
      stage,
      reason: status?.unmetConditions?.map((unmet) => `${unmet.name}: ${unmet.reason}`).join("; ") || undefined,
      ready: status?.ready ?? false,
      talosVersion: answer.version,
      kubernetesVersion: [...new Set(Object.values(kubernetesVersions))].sort().join(",") || undefined,
      certificateExpires: answer.certificateExpiry?.toISOString(),
    };
  });
  const strayMembers = unmatched.map((member) => ({ id: member.id, name: nameOfMember(member) }));
  const isWell = ({ stage, ready, etcd: membership = "member" }: NodeStatus) =>
    stage === "skipped" || (stage === "running" && ready && membership === "member");
  return {
    version: 1,
    cluster: cluster.clusterName,
    healthy:
      statuses.length > 0 &&
      statuses.every(isWell) &&
      strayMembers.length === 0 &&
      !etcdHealth?.alarms?.length &&
      !cluster.rotation,
    nodes: statuses,
    strayMembers,
    strays,
    etcd: etcdHealth,
    advice: [...misplacementAdvice(nodes, cluster), ...adviceOn({ owed, strays }, cluster)],
    owed,
    unknown,
    certificates: certificatesOf(cluster),
  };
}

function certificatesOf({ bundle, storedClient, credentials, kubeconfig }: StackCluster) {
  const { users } = (parse(kubeconfig ?? "") ?? {}) as { users?: { user: Record<string, string> }[] };
  const certificates = {
    talosconfig: (storedClient ?? credentials).crt,
    kubeconfig: users?.[0]?.user["client-certificate-data"],
    "Talos CA": credentials.ca,
    "Kubernetes CA": bundle?.certs.k8s.crt,
    "aggregator CA": bundle?.certs.k8saggregator.crt,
    "etcd CA": bundle?.certs.etcd.crt,
  };
  return Object.entries(certificates).flatMap(([name, crt]) =>
    crt ? [{ name, expires: expiryOf(crt).toISOString() }] : [],
  );
}
