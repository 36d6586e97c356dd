import { machineRecord, parseMachineRecord, recordedRoute } from "../../formats/compat/records";
import { machineKey, upgradeDigest } from "../../formats/compat/requests";
import type { MachineUpgradeRequest, TalosUpgradeRequest } from "../../formats/compat/requests";
import { readUpdateLog } from "../../formats/update-log";
import { MIGRATED_RULES } from "../../operations/change";
import type { Permissions } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import { firstAnswer } from "../../operations/cluster";
import type { Cluster } from "../../operations/cluster";
import { requireKubernetesCanMove } from "../../operations/gates/kubernetes-upgrade";
import { requireRecorded } from "../../operations/gates/recorded-machine";
import { pullInstallers } from "../../operations/pull";
import type { Pull } from "../../operations/pull";
import { waitForApi } from "../../operations/reach";
import { snapshotBeforeUpgrade } from "../../operations/upgrade-cluster";
import { oldestBehind, upgradeKubernetes } from "../../operations/upgrade-kubernetes";
import { distanceFromTarget } from "../../operations/upgrade-talos";
import { sharedNotes } from "../../stack/outlook";
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { minorOf } from "../../support/versions";
import { MachineConfig } from "../../talos/machine-config";
import type { NodeRoute } from "../../talos/node";
import { releaseOf } from "../../talos/support-matrix";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { Handler } from "../handler";
import { orStopRollout, stepPolicy } from "../policy";
import { MachineAccess } from "./access";

const DEFAULT_TIMEOUT = "30m";

export const handleTalosUpgrade: Handler<TalosUpgradeRequest> = async (request, context) => {
  const { release: version, image, allowQuorumLoss } = request;
  const access = new MachineAccess(request, context, DEFAULT_TIMEOUT);
  const { node } = access;
  const digest = upgradeDigest(request);
  const previous = parseMachineRecord(context.previous);
  if (previous?.digest === digest)
    return machineRecord(request, { role: previous.role, identity: previous.identity, digest, reached: version });

  await waitForApi(access.cluster(), node);
  const { role, kubernetesVersions } = await configOf(access);
  const policy = stepPolicy(request, node.route, MIGRATED_RULES);
  const distance = await access
    .cluster()
    .wait(
      `the version of ${node.label}`,
      "node",
      () => distanceFromTarget(node, { version, image }, policy.plan, access.clients(access.controlPlanes())),
      node,
    );
  if (distance) requireSupported(node, version, kubernetesVersions.kubelet);
  const isSameAddress = recordedRoute(previous, request.credentials.ca)?.address === request.node;
  const target = access.target(node, role, isSameAddress ? previous?.identity : undefined);
  const upgrade = async () => {
    const peers = await controlPlanesOf(access, role === "controlplane" ? [node] : entrances(access, request));
    const quorumAdvice = "To go on all the same, set allowQuorumLoss: true on this resource.";
    const cluster = access.cluster(peers, { allowQuorumLoss, quorumAdvice });
    if (distance) {
      policy.plan.allow("upgrade");
      await requireRecorded(cluster, target, policy);
      await lookAheadAtKubernetes(access, cluster, policy.plan);
      await pullAhead(access, cluster, image);
      await snapshotOnce(cluster, request, `Talos ${version}`);
    }
    // A node that runs the release already still gets its health check, since an earlier run may have been killed
    // between the reboot and that check.
    return changeNode(cluster, target, { upgrade: distance ? { version, image, isPulled: true } : undefined }, policy);
  };
  const { identity } = await access.inTurn(() => orStopRollout(request, node.route, upgrade()));
  return machineRecord(request, { role, identity, digest, reached: version });
};

export const handleKubernetesUpgrade: Handler<MachineUpgradeRequest> = async (request, context) => {
  const { release: version } = request;
  const access = new MachineAccess(request, context, DEFAULT_TIMEOUT);
  const record = machineRecord(request, { role: "controlplane", reached: version });
  const previous = parseMachineRecord(context.previous);
  if (previous?.reached === version) return record;

  await waitForApi(access.cluster(), access.node);
  if ((await configOf(access)).role === "worker") {
    throw new TalosStackError(`${access.node.label} is a worker. Give the address of a control plane.`);
  }
  const cluster = access.cluster(await controlPlanesOf(access, [access.node]));
  const workers = access.clients(access.machines().filter(({ role }) => role === "worker"));
  const nodes = [
    ...cluster.controlPlanes.map((client) => access.target(client, "controlplane")),
    ...workers.map((client) => access.target(client, "worker")),
  ];
  // A failed upgrade is run again even if every known node has the version, since nodes that this stack does not know
  // may still be behind.
  if (!(await oldestBehind(cluster, nodes, version)) && !previous) return record;
  for (const { client: node } of nodes) {
    requireSupported(node, await cluster.wait(`the version of ${node.label}`, "node", () => node.version()), version);
  }
  const policy = stepPolicy(request, access.node.route, MIGRATED_RULES);
  policy.plan.allow("kubernetes");
  await access.inTurn(async () => {
    await requireKubernetesCanMove(cluster, { version, nodes, plan: policy.plan });
    await snapshotOnce(cluster, request, `Kubernetes ${version}`);
    await orStopRollout(request, access.node.route, upgradeKubernetes(cluster, nodes, version, policy));
  });
  return record;
};

/** Each node's upgrade is a Command of its own, and those of one update share a snapshot. */
async function snapshotOnce(cluster: Cluster, request: MachineUpgradeRequest, target: string) {
  const notes = sharedNotes(request);
  if (notes.has("snapshot")) return;
  await cluster.log.step("snapshot", undefined, () => snapshotBeforeUpgrade(cluster, target));
  notes.add("snapshot");
}

/** Kubernetes goes last, so what would stop it would otherwise show only after every node has rebooted. */
async function lookAheadAtKubernetes(access: MachineAccess, cluster: Cluster, plan: Permissions): Promise<void> {
  const { request } = access;
  const { announced } = readUpdateLog(request.stack);
  const about = ({ address }: NodeRoute) =>
    announced.filter(({ scope }) => scope === machineKey(request.credentials.ca, address));
  const machines = access.machines();
  const version = machines.flatMap(about).find(({ kubernetes }) => kubernetes)?.kubernetes;
  const notes = sharedNotes(request);
  if (version === undefined || notes.has("kubernetes")) return;
  const nodes = await mapLimited(machines, 16, async (machine) => {
    const client = access.client(machine);
    const isEdited = about(machine).some((one) => one.isEdited);
    // A node that does not answer is left to its own step.
    return (await client.presence()).state === "ours"
      ? { client, recorded: [machine], upgradesTalos: true, isEdited }
      : [];
  });
  await requireKubernetesCanMove(cluster, { version, nodes: nodes.flat(), isPartial: true, plan });
  notes.add("kubernetes");
}

/**
 * The first upgrade of an update also has the nodes of the later upgrades pull their installers. A node that does not
 * answer is left to its own step.
 */
async function pullAhead(access: MachineAccess, cluster: Cluster, image: string): Promise<void> {
  const { request, node } = access;
  const { announced } = readUpdateLog(request.stack);
  const notes = sharedNotes(request);
  const keyOf = ({ client, image }: Pull) => `pulled ${client.route.address} ${image}`;
  const others = access.machines().flatMap((machine) => {
    const key = machineKey(request.credentials.ca, machine.address);
    const installer = announced.find((one) => one.scope === key && one.installer)?.installer;
    return installer && machine.address !== node.route.address
      ? { client: access.client(machine), image: installer }
      : [];
  });
  const due = [{ client: node, image }, ...others].filter((pull) => !notes.has(keyOf(pull)));
  const states = await mapLimited(due, 16, async ({ client }) => (await client.presence()).state);
  const pulls = due.filter(({ client }, index) => client === node || states[index] === "ours");
  await cluster.log.step("pull", undefined, () => pullInstallers(cluster, pulls));
  pulls.map(keyOf).forEach((key) => notes.add(key));
}

async function configOf(access: MachineAccess): Promise<MachineConfig> {
  const { node } = access;
  const { running } = await access.cluster().wait(`the config of ${node.label}`, "node", () => node.configs(), node);
  return new MachineConfig(running);
}

function entrances(access: MachineAccess, { controlPlaneNodes }: MachineUpgradeRequest): NodeClient[] {
  const named = controlPlaneNodes.map((address) => ({ name: address, address }));
  const routes = named.length > 0 ? named : access.controlPlanes();
  if (routes.length > 0) return access.clients(routes);
  throw new TalosStackError(
    `${access.node.label} is a worker, and this stack knows no control plane to drain it through. Set controlPlaneNodes.`,
  );
}

function controlPlanesOf(access: MachineAccess, candidates: readonly NodeClient[]): Promise<NodeRoute[]> {
  return access
    .cluster()
    .wait("a healthy etcd", "health", () => firstAnswer(candidates, (node) => access.etcdPeers(node)));
}

function requireSupported(node: NodeClient, talos: string, kubernetes: string | undefined): void {
  const range = releaseOf(talos)?.kubernetes;
  const minor = minorOf(kubernetes ?? "");
  if (!range || !(minor < range.oldest || minor > range.newest)) return;
  throw new TalosStackError(
    `${node.label} would run Kubernetes ${kubernetes} on Talos ${talos}, which supports 1.${range.oldest} to ` +
      `1.${range.newest}. Nothing was done. Upgrade ${minor < range.oldest ? "Kubernetes" : "Talos"} first.`,
  );
}
