// The executor, for tests that have no stack: a node is known by its name, and its plan has announced everything.
import { CLUSTER_RULES } from "../../src/runtime/operations/change";
import { changeNode } from "../../src/runtime/operations/change-node";
import { isConfirmed } from "../../src/runtime/spec/confirm";

export const roleOf = (name: string) => (name.startsWith("cp") ? "controlplane" : "worker");

export function targetOf(client, more = {}) {
  const role = roleOf(client.route.name);
  return { client, role, recorded: [{ ...client.route, role }], others: [], ...more } as const;
}

export function policyOf({ confirm = [] as string[], ...more } = {}) {
  const plan = { allow: () => {}, confirmed: (phrase: string) => isConfirmed(confirm, phrase), place: "the spec" };
  return { ...CLUSTER_RULES, onReboot: "reboot", plan, ...more } as const;
}

export function sendConfig(cluster, client, config: string | Promise<string>, policy = {}, wanted = {}) {
  return changeNode(cluster, targetOf(client), { config: async () => config, ...wanted }, policyOf(policy));
}

/** For a node that the stack does not have yet. */
export function addNode(cluster, client, config: string | Promise<string>, install = {}, wanted = {}) {
  const change = { config: async () => config, install: { departing: [], ...install }, ...wanted };
  return changeNode(cluster, targetOf(client, { recorded: [] }), change, policyOf());
}

export function removeNode(cluster, client, { record, remaining, reset }) {
  const node = { client, role: record.role, recorded: [record], others: remaining };
  const removal = { remaining, reset: reset ? { graceful: false, reboot: true } : undefined };
  return changeNode(cluster, node, { removal }, policyOf());
}
