import { isIP } from "node:net";
import type { Mismatch } from "../../operations/gates/recorded-machine";
import type { StoredNode } from "../../stack/read";
import { inBatches, mapLimited } from "../../support/concurrency";
import { messageOf } from "../../support/errors";
import type { Role } from "../../talos/node";
import type { NodeClient, TalosResource } from "../../tools/talosctl/node-client";
import { describePresence } from "../../tools/talosctl/probe";
import type { Presence } from "../../tools/talosctl/probe";
import { TalosctlError } from "../../tools/talosctl/talosctl";

/** `misplaced`: the stack's machine is not the one at this address. */
export type Absence = "misplaced" | "maintenance" | "foreign" | "unreachable" | "skipped";

export type NodeAnswer =
  | {
      readonly state: "up";
      readonly version: string;
      /** By resource type. */
      readonly resources: Readonly<Record<string, readonly TalosResource<unknown>[]>>;
      /** When the certificate of its API ends. Unknown for a node behind a control plane. */
      readonly certificateExpiry?: Date;
    }
  | { readonly state: Absence; readonly reason: string; readonly mismatch?: Mismatch };

export interface SurveyedNode extends StoredNode {
  readonly client: NodeClient;
  readonly answer: NodeAnswer;
}

/** From a survey that has asked for `nodename`. */
export function nodeNameOf({ answer }: SurveyedNode): { nodename?: string; skipNodeRegistration?: boolean } {
  return (answer.state === "up" && answer.resources.nodename![0]?.spec) || {};
}

interface Surveyed {
  readonly client: NodeClient;
  readonly role: Role;
}

/** talosctl asks the nodes of one call in turn, so one call must not have them all. */
export const NODES_PER_CALL = 12;
export const CALLS_AT_ONCE = 8;
const PROBES_AT_ONCE = 100;

/**
 * Reads the same resources of every node. Starting talosctl costs more than any answer, so a control plane is asked
 * for several nodes at a time. A node that this leaves unanswered is then asked alone, which also gives its own error.
 */
export async function surveyNodes(nodes: readonly Surveyed[], types: readonly string[]): Promise<NodeAnswer[]> {
  const expiries = new Map<NodeClient, Date>();
  const presences = await mapLimited(nodes, PROBES_AT_ONCE, async ({ client }): Promise<Presence> =>
    client.route.proxied && !client.route.skipped
      ? { state: "ours" }
      : client.presence((leaf) => expiries.set(client, new Date(leaf.validTo))),
  );
  const present = nodes.filter((_, index) => presences[index]!.state === "ours");
  const gateway = present.find(({ role, client }) => role === "controlplane" && !client.route.proxied)?.client;
  const forwarded = await askThrough(gateway, present, ["versions", ...types]);

  return mapLimited([...nodes.entries()], CALLS_AT_ONCE, async ([index, { client }]): Promise<NodeAnswer> => {
    if (client.route.skipped) return { state: "skipped", reason: "it has skip: true, so it was not asked" };
    if (presences[index]!.state !== "ours") return absent(presences[index]!);
    const known = (type: string) => forwarded.get(`${type} ${client.route.address}`);
    try {
      // Older nodes have no such resource.
      const listed = (known("versions")?.[0]?.spec as { version?: string } | undefined)?.version;
      const [version, lists] = await Promise.all([
        listed ?? client.version(),
        Promise.all(types.map(async (type) => [type, known(type) ?? (await client.get(type))] as const)),
      ]);
      return { state: "up", version, resources: Object.fromEntries(lists), certificateExpiry: expiries.get(client) };
    } catch (error) {
      const presence = await client.presence();
      if (presence.state === "maintenance" || presence.state === "foreign") return absent(presence);
      return { state: "unreachable", reason: error instanceof TalosctlError ? error.detail : messageOf(error) };
    }
  });
}

function absent(presence: Presence): NodeAnswer {
  const { state } = presence;
  return {
    state: state === "maintenance" || state === "foreign" ? state : "unreachable",
    reason: describePresence(presence),
  };
}

async function askThrough(gateway: NodeClient | undefined, nodes: readonly Surveyed[], types: readonly string[]) {
  const answers = new Map<string, TalosResource<unknown>[]>();
  // The control plane may resolve a name differently, or not at all.
  const addresses = nodes.map(({ client }) => client.route.address).filter((address) => isIP(address));
  if (!gateway) return answers;
  const calls = inBatches(addresses, NODES_PER_CALL).flatMap((batch) => types.map((type) => ({ batch, type })));
  await mapLimited(calls, CALLS_AT_ONCE, async ({ batch, type }) => {
    const { complete, resources } = await gateway.getForwarded(type, batch);
    for (const address of batch) {
      const own = resources.filter(({ node }) => node === address);
      if (complete || own.length > 0) answers.set(`${type} ${address}`, own);
    }
  });
  return answers;
}
