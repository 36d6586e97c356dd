// Each way in which a user has running nodes changed, from the step or the command on. Only the engine is left out.
import { parse } from "yaml";
import { planReboot, rebootNodes } from "../../../src/runtime/features/reboot";
import { carryOut } from "../../../src/runtime/features/repair/mend";
import { planRepair } from "../../../src/runtime/features/repair/plan";
import { bootstrapRecord, clusterKey } from "../../../src/runtime/formats/cluster/records";
import { machineRecord } from "../../../src/runtime/formats/compat/records";
import { machineKey } from "../../../src/runtime/formats/compat/requests";
import { LAUNCHER } from "../../../src/runtime/formats/request";
import { addToUpdateLog } from "../../../src/runtime/formats/update-log";
import { machineOf } from "../../../src/runtime/stack/read";
import { handleNode } from "../../../src/runtime/steps/cluster/node";
import { handleUpgrade } from "../../../src/runtime/steps/cluster/upgrade";
import { handleApply } from "../../../src/runtime/steps/compat/apply";
import { handleTalosUpgrade } from "../../../src/runtime/steps/compat/upgrade";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { patchConfig } from "../../../src/runtime/tools/talosctl/configs";
import { announce } from "../plan/announcing";
import { installer, type Lab, STACK } from "./lab";

export interface Change {
  readonly names: string[];
  /** A patch, or else a Talos version. */
  readonly patch?: string | string[];
  readonly upgrade?: string;
  readonly confirm?: string[];
  readonly unannounced?: boolean;
  readonly gates?: object;
}

/** What a stack has of the lab's machines now. Taken before a situation arises. */
export function stackOf(lab: Lab, { withIdentity = true } = {}) {
  return lab.sim.nodes.map(({ name, identity, config, version }) => ({
    ...lab.record(name),
    identity: withIdentity ? { id: identity.nodeId, uuid: identity.uuid } : undefined,
    config: config!.text,
    version,
  }));
}

type Stack = ReturnType<typeof stackOf>;

const entry = (name: string, record: string | object) => ({
  type: COMMAND_TYPE,
  urn: `urn:pulumi:dev::lab::${COMMAND_TYPE}::${name}`,
  inputs: { interpreter: LAUNCHER },
  outputs: { stdout: typeof record === "string" ? record : JSON.stringify(record) },
});

/** Pulumi has started every step by the time that the first one fails, so none of them is spared its turn. */
async function runSteps(stack: Stack, names: string[], step: (node: Stack[number]) => Promise<unknown>) {
  const errors: unknown[] = [];
  for (const name of names) await step(stack.find((node) => node.name === name)!).catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}

async function talosCluster(lab: Lab, stack: Stack, { names, patch, upgrade, confirm, unannounced, gates }: Change) {
  const timeouts = Object.fromEntries(["node", "health", "drain", "upgrade"].map((key) => [key, `${lab.patience}s`]));
  const access = { stack: STACK, clusterId: "id", ca: parse(lab.secrets).certs.os, timeouts, ...gates };
  const common = { version: 1, cluster: clusterKey("id") };
  const recordOf = ({ config: _, ...node }) => ({ ...node, ...common, kind: "node", nonce: node.name, attempt: 0 });
  const kubernetesVersion = lab.sim.node("cp-1").config.image("kubelet").split(":").at(-1);
  const resources = [
    ...stack.map((node) => entry(`lab-node-${node.name}`, recordOf(node))),
    entry("lab-bootstrap", bootstrapRecord("id")),
    entry("lab-upgrade", { ...common, kind: "upgrade", kubernetesVersion }),
  ];
  announce(access, unannounced ? [] : names, { resources, confirm });
  const routeOf = ({ name, address }) => ({ name, address });
  if (upgrade) {
    const nodes = stack
      .filter(({ name }) => names.includes(name))
      .map((node) => ({ route: routeOf(node), role: node.role, image: installer(upgrade) }));
    const request = { ...access, nodes, talosVersion: upgrade, kubernetesVersion, workerBatchSize: 1 };
    return void (await handleUpgrade(request as never, { ...lab.session, verb: "create" }));
  }
  await runSteps(stack, names, (node) => {
    const config = {
      base: node.config,
      patches: [patch].flat().map((text) => ({ text })),
      digest: `${patch}`,
      attempt: 0,
      reboot: "drain",
    };
    const request = { ...access, ...config, route: routeOf(node), role: node.role, talosVersion: node.version };
    return handleNode(request as never, { ...lab.session, verb: "update", previous: JSON.stringify(recordOf(node)) });
  });
}

async function migratedProgram(lab: Lab, stack: Stack, { names, patch, upgrade, confirm, unannounced, gates }: Change) {
  const requestOf = ({ name, address }, more = {}) => lab.request(name, { node: address, endpoint: "", ...more });
  const recordOf = (node) => machineRecord(requestOf(node), { role: node.role, identity: node.identity });
  const resources = stack.map((node) => entry(`${node.name}-talos-apply`, recordOf(node)));
  announce(requestOf(stack[0]), unannounced ? [] : names, { resources, confirm });
  const standIns = stackCluster(lab, stack).nodes.map(async (node) => ({
    ...(await machineOf(lab.session.talosctl, { ...node, hostname: undefined })),
    key: machineKey(lab.credentials.ca, node.route.address),
  }));
  addToUpdateLog(STACK, { kind: "standIns", machines: await Promise.all(standIns) }, { kind: "gates", gates });
  await runSteps(stack, names, (node) =>
    upgrade
      ? handleTalosUpgrade(requestOf(node, { release: upgrade, image: installer(upgrade), controlPlaneNodes: [] }), {
          ...lab.session,
          verb: "create",
        })
      : handleApply(requestOf(node, { config: node.config, patches: [patch].flat(), mode: "auto" }), {
          ...lab.session,
          verb: "update",
          previous: recordOf(node),
        }),
  );
}

export function stackCluster(lab: Lab, stack: Stack, more = (_node) => ({})) {
  const nodes = stack.map(({ name, address, config, ...node }) => ({
    ...node,
    route: { name, address },
    urn: name,
    render: async () => config,
    ...more({ name, config }),
  }));
  return {
    clusterName: "lab",
    credentials: lab.credentials,
    nodes,
    releases: [],
    isFounded: true,
    entries: {},
  } as never;
}

const gatesOf = (lab: Lab, stack: Stack) => lab.connection.cluster(stack.filter(({ role }) => role === "controlplane"));

/** The stack has applied the change, and the nodes have lost it. */
function repair(lab: Lab, stack: Stack, { names, patch, upgrade }: Change) {
  const { talosctl } = lab.session;
  return repairTo(lab, stack, names, ({ config }) =>
    upgrade
      ? { talos: { version: upgrade, image: installer(upgrade) } }
      : { render: () => patchConfig(talosctl, config, [patch].flat()) },
  );
}

export async function repairTo(lab: Lab, stack: Stack, names: string[], more?: (node) => object) {
  const { talosctl } = lab.session;
  const cluster = stackCluster(lab, stack, more);
  const plan = await planRepair(talosctl, cluster, names);
  if (plan.left.length > 0) throw new Error(plan.left.map(({ reason }) => reason).join("\n"));
  await carryOut(plan, { ...lab.session, gates: gatesOf(lab, stack), cluster, requireNoUpdate: async () => {} });
}

async function reboot(lab: Lab, stack: Stack, { names }: Change) {
  const cluster = stackCluster(lab, stack);
  const plan = await planReboot(lab.session.talosctl, cluster, { names, batchSize: 1 });
  await rebootNodes(gatesOf(lab, stack), cluster, plan, { beforeBatch: async () => {} });
}

export const CALLERS = {
  TalosCluster: { run: talosCluster, kinds: ["live", "reboot", "upgrade"], hasPlan: true },
  "a migrated program": { run: migratedProgram, kinds: ["live", "reboot", "upgrade"], hasPlan: true },
  repair: { run: repair, kinds: ["live", "reboot", "upgrade"], hasPlan: false },
  reboot: { run: reboot, kinds: ["reboot"], hasPlan: false },
};
