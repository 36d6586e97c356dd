import { decryptedResources } from "../../features/open-cluster";
import { siblingUrn } from "../../formats/compat/old-urns";
import { SKIP_DRAIN } from "../../formats/compat/overrides";
import { appliedNodes } from "../../formats/compat/records";
import type { ResetRequest } from "../../formats/compat/requests";
import { isBootstrapped } from "../../operations/bootstrap";
import { MIGRATED_RULES } from "../../operations/change";
import type { Target } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import { answerOrRefuse } from "../../operations/gates/answer";
import { isEtcdServing } from "../../operations/gates/quorum";
import { reachNode } from "../../operations/reach";
import type { ResetOptions } from "../../operations/reset";
import { readStandIns } from "../../stack/stand-ins";
import { TalosStackError } from "../../support/errors";
import { NotYet, WaitTimeout } from "../../support/wait";
import { MachineConfig } from "../../talos/machine-config";
import type { NodeRoute, Role } from "../../talos/node";
import { destroyPolicy, orStopRollout, stepPolicy } from "../policy";
import type { MachineAccess } from "./access";
import { QUORUM_ADVICE } from "./access";
import { countResetsUnderWay } from "./resets-under-way";

export interface MachineRemoval {
  /** Of the entry that is being deleted. */
  readonly urn: string;
  /** The cluster's nodes that the program still declares. */
  readonly remaining: readonly (NodeRoute & { readonly role: Role })[];
  /** The whole cluster goes, so there is no quorum to keep. */
  readonly isDestroy: boolean;
}

/** Takes a machine out of its cluster and resets it, unless it turns out to be one of those that stay. */
export async function removeMachine(
  access: MachineAccess,
  request: ResetRequest,
  removal: MachineRemoval,
): Promise<void> {
  const { urn, remaining, isDestroy } = removal;
  const role = (await isConfigured(access, urn)) ? await roleOfMachine(access) : undefined;
  if (!isDestroy) return access.inTurn(() => scaleDown(access, request, remaining, role));
  if (!role) return;
  const node = await targetForDestroy(access, urn, role);
  const cluster = access.cluster([], { withoutKubernetes: true });
  const reset = async (options: ResetOptions) =>
    void (await changeNode(cluster, node, { destroy: options }, destroyPolicy(MIGRATED_RULES)));
  if (role === "worker") await reset(request);
  else await access.inTurn(() => resetControlPlane(access, request, urn, reset));
}

/** Pulumi has already deleted the apply and its record, so the machine is recognised by the stored arguments. */
async function targetForDestroy(
  { request, session, node: client }: MachineAccess,
  urn: string,
  role: Role,
): Promise<Target> {
  const resources = await decryptedResources({ stack: request.stack, directory: process.cwd() });
  const own = resources.filter((entry) => entry.urn === siblingUrn(urn, "arguments"));
  const [standIn] = await readStandIns(session.talosctl, own);
  // A destroy with --target leaves other nodes, and the machine must not be one of those.
  const others = appliedNodes(resources, request.credentials.ca).filter(
    ({ address }) => address !== client.route.address,
  );
  return { client, role, recorded: [{ ...client.route, role, ...standIn }], others };
}

/** A machine in maintenance mode has no `role`, and may still have a Node or a member from an interrupted removal. */
async function scaleDown(
  access: MachineAccess,
  request: ResetRequest,
  declared: MachineRemoval["remaining"],
  role: Role | undefined,
): Promise<void> {
  const { node: client } = access;
  const { route } = client;
  const machines = access.machines();
  const at = (address: string) => machines.find((machine) => machine.address === address) ?? access.standIn(address);
  const remaining = declared.map((other) => ({ ...at(other.address), ...other }));
  const controlPlanes = await servingControlPlanes(access, role ?? "worker", remaining);
  const serving = controlPlanes.length > 0;
  if (!serving && !role) return;
  const cluster = access.cluster(controlPlanes, serving ? {} : { withoutKubernetes: true });
  const hasEtcdData = () => cluster.wait(`the etcd data of ${client.label}`, "health", () => isBootstrapped([client]));
  const mayBeMember = role !== "worker" && (serving || (await hasEtcdData()));
  // Where we cannot drain a worker, Talos does, as it did for the old provider.
  const graceful = request.graceful && role === "worker" && cluster.options.withoutKubernetes === true;
  const node: Target = {
    client,
    role: mayBeMember ? "controlplane" : "worker",
    recorded: [{ role: role ?? "worker", ...at(route.address), ...route }],
    others: machines.filter(({ address }) => address !== route.address),
  };
  const removal = { remaining, reset: role && { graceful, reboot: request.reboot } };
  await orStopRollout(
    request,
    route,
    changeNode(cluster, node, { removal }, stepPolicy(request, route, MIGRATED_RULES)),
  );
}

/** Control planes through which the gates can ask, or none when the machines say that there is no etcd. */
async function servingControlPlanes(access: MachineAccess, role: Role, remaining: MachineRemoval["remaining"]) {
  const { node } = access;
  const own = role === "controlplane" ? [node.route] : [];
  const routes = [...remaining.filter((other) => other.role === "controlplane"), ...own];
  const all = routes.length > own.length ? routes : [...access.controlPlanes(), ...own];
  const cluster = access.cluster();
  if (cluster.options.allowQuorumLoss && cluster.options.withoutKubernetes) return routes;
  const refusal =
    `Nothing was done to ${node.label}. Bring a control plane back. ` +
    `${QUORUM_ADVICE}, together with ${SKIP_DRAIN}=1.`;
  return answerOrRefuse(cluster, { what: "the state of etcd", timeout: "health", refusal }, async () => {
    try {
      return (await isEtcdServing(access.clients(all))) ? all : [];
    } catch (error) {
      // One that never joined takes nothing from etcd, whatever has become of the others.
      if (own.length > 0 && !(await isBootstrapped([node]))) return [];
      throw error;
    }
  });
}

async function roleOfMachine(access: MachineAccess): Promise<Role> {
  const { node } = access;
  const { running } = await access.cluster().wait(`the config of ${node.label}`, "node", () => node.configs(), node);
  return new MachineConfig(running).role;
}

async function isConfigured(access: MachineAccess, urn: string): Promise<boolean> {
  try {
    return (await reachNode(access.cluster(), access.node)).state === "ours";
  } catch (error) {
    if (!(error instanceof TalosStackError)) throw error;
    throw new TalosStackError(`${error.message}\nIf the machine is gone, run: pulumi state delete '${urn}'`, {
      cause: error,
    });
  }
}

async function resetControlPlane(
  access: MachineAccess,
  request: ResetRequest,
  urn: string,
  reset: (options: ResetOptions) => Promise<void>,
): Promise<void> {
  if (!(await isConfigured(access, urn))) return;
  const members = request.graceful ? await countMembers(access) : undefined;
  if (members === 1) await waitForOtherResets(access);
  // The last member cannot leave etcd. A graceful reset would try to, and Talos would then reboot the node without
  // wiping it.
  await reset({ graceful: (members ?? 0) > 1, reboot: request.reboot });
}

/** Zero on a control plane that never joined. */
async function countMembers(access: MachineAccess): Promise<number> {
  const { node } = access;
  try {
    return await access
      .cluster()
      .wait(`a healthy etcd on ${node.label}`, "health", async () =>
        (await isBootstrapped([node])) ? (await access.etcdPeers(node)).length : 0,
      );
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    throw new TalosStackError(
      `${error.message}\nIt cannot leave etcd, so it was not reset. Mend etcd, or store onDestroy.graceful: false with an up.`,
      { cause: error },
    );
  }
}

/** Workers need the Kubernetes API to drain, and some are reached through this node. */
async function waitForOtherResets(access: MachineAccess): Promise<void> {
  const patience = Math.min(access.timeoutMs, 180_000);
  try {
    await access
      .cluster()
      .wait("the other nodes' resets", patience, () =>
        countResetsUnderWay(access.request.stack) > 1
          ? Promise.reject(new NotYet("some are still under way"))
          : Promise.resolve(),
      );
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
  }
}
