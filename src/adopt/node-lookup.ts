import { isIP } from "node:net";
import { InputError, messageOf, TalosStackError } from "../runtime/support/errors";
import { canonicalHost } from "../runtime/support/hosts";
import { vipsOf } from "../runtime/talos/links";
import { MachineConfig } from "../runtime/talos/machine-config";
import type { NodeRoute } from "../runtime/talos/node";
import { KubernetesApi } from "../runtime/tools/kubernetes/api";
import { listNodes } from "../runtime/tools/kubernetes/nodes";
import type { NodeClient } from "../runtime/tools/talosctl/node-client";
import { describePresence, probe } from "../runtime/tools/talosctl/probe";
import { TalosctlError } from "../runtime/tools/talosctl/talosctl";

export interface DiscoveredMember {
  readonly hostname: string;
  readonly addresses: readonly string[];
}

export interface Found {
  readonly client: NodeClient;
  readonly hostname: string;
}

const PROBE_MS = 5000;

export const dialled = ({ endpoint, address }: NodeRoute) => endpoint ?? address;

/** Some lists have the domain and some do not. */
export function sameHost(a: string, b: string): boolean {
  const [x, y] = [a.toLowerCase(), b.toLowerCase()];
  return x === y || x.startsWith(`${y}.`) || y.startsWith(`${x}.`);
}

export async function identify(client: NodeClient, ca: string): Promise<Found> {
  const presence = await probe(dialled(client.route), ca, PROBE_MS);
  if (presence.state === "foreign") {
    throw new InputError(
      `These secrets do not belong to ${client.label}: ${describePresence(presence)}. Check the address and the file. ` +
        "If the CA was rotated, use the talosconfig that talosctl rotate-ca wrote.",
    );
  }
  const fail = (reason: string) => new TalosStackError(`${client.label} cannot be read: ${reason}.`);
  if (presence.state !== "ours") throw fail(describePresence(presence));
  try {
    const [status] = await client.get<{ hostname: string }>("hostname");
    return { client, hostname: status!.spec.hostname };
  } catch (error) {
    throw error instanceof TalosctlError ? fail(error.detail) : error;
  }
}

export async function firstControlPlane(candidates: readonly Found[]) {
  for (const { client } of candidates) {
    const config = new MachineConfig((await client.configs()).running);
    if (config.role === "controlplane") return { client, config };
  }
  throw new InputError("Only workers were named, and they hold no CA key. Name a control plane with --node ADDRESS.");
}

/** Talos's discovery knows the nodes that are up, if it is turned on. Kubernetes also knows those that are down. */
export async function listMembers(controlPlane: NodeClient, note: (text: string) => void) {
  const discovered = (await controlPlane.get<DiscoveredMember>("members")).map(({ spec }) => spec);
  const registered = await controlPlane
    .kubeconfig()
    .then((kubeconfig) => listNodes(KubernetesApi.fromKubeconfig(kubeconfig)))
    .catch((error: unknown) => {
      note(`Kubernetes could not list its nodes (${messageOf(error)}). Check that cluster.yaml has every worker.`);
      return [];
    });
  const others = registered
    .map(({ metadata, status }) => ({
      hostname: metadata.name,
      addresses: (status?.addresses ?? []).map(({ address }) => address).filter((address) => isIP(address)),
    }))
    .filter(({ hostname, addresses }) =>
      discovered.every(
        (member) => !sameHost(member.hostname, hostname) && !member.addresses.some((ip) => addresses.includes(ip)),
      ),
    );
  const listed: DiscoveredMember[] = [...discovered, ...others];
  return { listed, inKubernetes: registered.map(({ metadata }) => metadata.name) };
}

export function vipsIn(config: MachineConfig): string[] {
  return vipsOf(config).map(({ address }) => canonicalHost(address));
}
