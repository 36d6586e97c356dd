import { REBOOT_POLICIES } from "../../formats/compat/arguments";
import { roleOf, withoutComments } from "../../formats/compat/config-text";
import { applyDigest, machineRecord, parseMachineRecord, recordedRoute } from "../../formats/compat/records";
import type { ApplyRequest } from "../../formats/compat/requests";
import { applyConfig } from "../../operations/apply-config";
import type { ApplyOptions } from "../../operations/apply-config";
import { isBootstrapped } from "../../operations/bootstrap";
import type { Cluster } from "../../operations/cluster";
import { isLeftCordoned } from "../../operations/drain";
import { sendFirstConfig } from "../../operations/first-config";
import { prepareForChange, prepareForDowntime, verifyNode } from "../../operations/health";
import { reachNode } from "../../operations/reach";
import { patchedConfig } from "../../spec/node-config";
import { messageOf, TalosStackError } from "../../support/errors";
import type { Role } from "../../talos/node";
import { loadSettings } from "../../talos/settings";
import type { Handler } from "../handler";
import { MachineAccess } from "./access";
import { followUpOf, labelNewNode, settleApply } from "./follow-up";

export const handleApply: Handler<ApplyRequest> = async (request, context) => {
  const access = new MachineAccess(request, context);
  const previous = context.verb === "update" ? parseMachineRecord(context.previous) : undefined;
  const digest = applyDigest(request);
  const stillStaged = previous?.mode === "staged" && !request.mode.startsWith("staged");
  if (previous?.digest === digest && !stillStaged) {
    return machineRecord(request, { role: previous.role, digest, mode: previous.mode });
  }
  return context.log.step("apply", request.name, async () => {
    const config = await patchedConfig(context.talosctl, request);
    const role = roleOf(withoutComments(config));
    const known = recordedRoute(previous, request.credentials.ca)?.address === request.node;
    const reached = await reachNode(access.cluster(), access.node);
    const fallback = request.mode.startsWith("staged") ? "auto" : request.mode;
    if (reached.state === "maintenance") {
      await applyFirst(access, config, reached.fingerprint, known);
      const owesLabels = (await labelNewNode(access, config)) || undefined;
      return machineRecord(request, { role, digest, mode: fallback, owesLabels });
    }
    const followUp = followUpOf(access, role);
    const options = { ...optionsOf(access, request), beforeSend: followUp.beforeSend };
    const result = await applyInTurn(access, options, config, role);
    if (result === "unchanged" && previous) await finishInterruptedReboot(access, request, role);
    await settleApply(access, followUp, role, result);
    return machineRecord(request, { role, digest, mode: result === "staged" ? "staged" : fallback });
  });
};

async function applyFirst(access: MachineAccess, config: string, fingerprint: string, known: boolean): Promise<void> {
  if (known) {
    throw new TalosStackError(
      `${access.node.label} was configured before and is now in maintenance mode, where anyone could be answering, so ` +
        "nothing was sent. If you reset or replaced the machine, run pulumi up --replace with this resource's URN.",
    );
  }
  await sendFirstConfig(access.cluster(), access.node, { config, fingerprint });
}

class NeedsTurn extends Error {}

/** Control planes change one at a time. Workers change side by side, and wait for their turn only to reboot. */
async function applyInTurn(access: MachineAccess, options: ApplyOptions, config: string, role: Role) {
  if (role === "worker") {
    try {
      const beforeReboot = () => Promise.reject(new NeedsTurn());
      return await applyConfig(access.cluster(), access.node, config, { ...options, beforeReboot });
    } catch (error) {
      if (!(error instanceof NeedsTurn)) throw error;
    }
  }
  return access.inTurn(() => applyGated(access, options, config, role));
}

async function applyGated(access: MachineAccess, options: ApplyOptions, config: string, role: Role) {
  const { node } = access;
  let serving: Cluster | undefined;
  const result = await applyConfig(access.cluster(), node, config, {
    ...options,
    async beforeChange() {
      if (role === "worker" || access.cluster().options.allowQuorumLoss) return;
      const cluster = await servingCluster(access, role);
      if (cluster) await prepareForChange(cluster, node, role);
    },
    async beforeReboot() {
      serving = await servingCluster(access, role);
      if (serving) await prepareForDowntime(serving, node, role);
      else access.session.log.warn(`${node.label} is not drained: the stack records no control plane that runs etcd.`);
    },
  });
  if (serving) await verifyNode(serving, node, role);
  return result;
}

async function servingCluster(access: MachineAccess, role: Role): Promise<Cluster | undefined> {
  const controlPlanes = await access.servingControlPlanes(role);
  return controlPlanes.length > 0 ? access.cluster(controlPlanes) : undefined;
}

function optionsOf(access: MachineAccess, request: ApplyRequest): ApplyOptions {
  return {
    ...REBOOT_POLICIES[request.mode],
    confirm: loadSettings().confirm,
    upgradeAdvice: "Set kubernetesVersion to what the cluster runs, or take it from a cluster.KubernetesUpgrade.",
    async beforeBootstrap() {
      const controlPlanes = access.clients(access.recordedControlPlanes(await access.state()));
      // Unknown counts as bootstrapped, which refuses.
      return controlPlanes.length > 0 && !(await isBootstrapped(controlPlanes).catch(() => true));
    },
  };
}

/** A run that ended between the reboot and its gate has left the node cordoned. An apply alone needs no Kubernetes. */
async function finishInterruptedReboot(access: MachineAccess, request: ApplyRequest, role: Role): Promise<void> {
  const { node } = access;
  if (REBOOT_POLICIES[request.mode].onReboot !== "reboot") return;
  const cluster = access.cluster(role === "worker" ? access.recordedControlPlanes(await access.state()) : [node.route]);
  if (cluster.options.withoutKubernetes) return;
  const cordoned = await isLeftCordoned(cluster, node).catch((error: unknown) => {
    cluster.log.progress(`${node.label} has its config; whether it is cordoned is unknown: ${messageOf(error)}`);
  });
  if (cordoned) await verifyNode(cluster, node, role);
}
