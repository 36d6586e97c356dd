// Why a stored delete is running. In each function the first rule that fits applies; docs/architecture.md lists them.
import { clusterKey, isRecordOf, isReservation } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import { entryName } from "../../formats/compat/entries";
import { recordedRoute } from "../../formats/compat/records";
import { hashOfCa, machineKey } from "../../formats/compat/requests";
import type { MachineRequest } from "../../formats/compat/requests";
import type { DeclaredCluster, RosterNode, Roster, StateFacts } from "../../formats/roster";
import { splitHostPort } from "../../support/hosts";
import type { NodeRoute, Role } from "../../talos/node";
import { nameOfUrn } from "../../tools/pulumi/state";

const ALLOW_RESET = "TALOS_STACK_ALLOW_RESET";

type DeleteRefusal = { readonly action: "refuse"; readonly reason: string };
/** `surprising` is set where the operator probably expected the node to be removed. */
type Leave = { readonly action: "leave"; readonly reason: string; readonly surprising?: boolean };

export type DeleteDecision =
  | DeleteRefusal
  | Leave
  | { readonly action: "destroy" }
  | {
      readonly action: "remove";
      /** The entry has a successor, so its machine is never reset. */
      readonly replaced: boolean;
      readonly remaining: readonly NodeRecord[];
      /** The cluster's other nodes that this update removes. */
      readonly departing: readonly NodeRecord[];
    };

export type ResetDecision =
  | DeleteRefusal
  | Leave
  | {
      readonly action: "destroy" | "remove";
      readonly urn: string;
      readonly remaining: readonly (NodeRoute & { readonly role: Role })[];
    };

const refuse = (reason: string): DeleteRefusal => ({ action: "refuse", reason });
const leave = (reason: string, surprising?: boolean): Leave => ({ action: "leave", reason, surprising });
const NOT_STORED = refuse("its entry is not in the stack's state");
const unfinished = (what: string) =>
  refuse(`${what} failed or was left out of this update. Mend that, and run pulumi up without --target`);

/** `facts` are the roster's where there is one. */
export function decideNodeDelete(record: NodeRecord, facts: StateFacts, roster: Roster | undefined): DeleteDecision {
  const stored = facts.clusters.find(({ key }) => key === record.cluster);
  const own = stored?.nodes.find((node) => node.record.nonce === record.nonce);
  if (!stored || !own) return NOT_STORED;
  const cluster = roster?.clusters.find(({ key }) => key === record.cluster);
  // If the running program resolved a node to this very entry, then the delete can only be part of a destroy.
  const isKept = cluster?.nodes.some((node) => node.record?.nonce === record.nonce);

  if (roster && !isKept) {
    const movedTo = ({ nonce }: NodeRecord) => cluster?.nodes.find((node) => node.record?.movedFrom === nonce);
    if (movedTo(record)) return leave(`its machine has moved to ${movedTo(record)!.address}`);
    const owner = cluster && ownerAmong(cluster.nodes, record);
    if (owner) return leave(`its machine or address now belongs to ${owner.name}`);
    const stranger = ownerAnywhere(roster, record.address);
    if (stranger) return leave(`${stranger.name}, of another cluster, has its address`, true);
    const doubt = unresolvedIn(roster, cluster);
    if (doubt) return unfinished(doubt);
    if (cluster) {
      const remaining = cluster.nodes.map((node) => node.record!).filter((other) => !isReservation(other));
      const machines = remaining.flatMap(({ machine }) => machine ?? []);
      if (new Set(machines).size < machines.length) return refuse("two nodes name the same machine. Correct the spec");
      const departing = stored.nodes
        .map((node) => node.record)
        .filter((other) => other.nonce !== record.nonce && !ownerAmong(cluster.nodes, other) && !movedTo(other));
      const replaced = own.replaced || remaining.some(({ name }) => name === record.name);
      return { action: "remove", replaced, remaining, departing };
    }
  }

  if (stored.isProtected) return refuse("the cluster is protected. Set protect: false and run pulumi up first");
  if (!stored.bootstrapped) return leave("the cluster's first up never finished");
  return own.replaced ? leave("its entry was replaced") : { action: "destroy" };
}

type Hardware = { readonly address?: string; readonly machine?: string };

/**
 * The declared node that has this address or machine. Its record counts too, because `--target` may have left it as it
 * was.
 */
function ownerAmong(nodes: readonly RosterNode[], { address, machine }: Hardware): RosterNode | undefined {
  const isSame = (other: Hardware | undefined) =>
    (address !== undefined && other?.address === address) || (machine !== undefined && other?.machine === machine);
  return nodes.find((node) => isSame(node) || isSame(node.record));
}

/** By address alone: a `machine` value, such as a serial number within one rack, means nothing to another cluster. */
function ownerAnywhere({ clusters, applies }: Roster, address: string): { readonly name: string } | undefined {
  const nodes = clusters.flatMap((cluster) => cluster.nodes);
  return ownerAmong(nodes, { address }) ?? applies.find((apply) => apply.address === address);
}

/** What the program declares that might yet turn out to be this node's machine, its successor or its cluster. */
function unresolvedIn({ clusters }: Roster, own: DeclaredCluster | undefined): string | undefined {
  if (clusters.some(({ key }) => key === undefined)) return "the creation of a cluster's secrets";
  const isBehind = (node: RosterNode) => !isRecordOf(node.record, node);
  const node =
    own?.nodes.find(isBehind) ?? clusters.flatMap(({ nodes }) => nodes).find(({ address }) => address === undefined);
  if (node) return `${node.name}, which may be its successor,`;
  return own && !own.bootstrapped ? "the cluster's bootstrap" : undefined;
}

/** The same rules for a `ConfigurationApply` with `onDestroy.reset`, whose entry has no record of its own. */
export function decideReset(request: MachineRequest, facts: StateFacts, roster: Roster | undefined): ResetDecision {
  const { ca } = request.credentials;
  const [machine, cluster] = [machineKey(ca, request.node), clusterKey(hashOfCa(ca))];
  // A delete is not told which entry it belongs to, so it could be any entry with this name and machine.
  const candidates = facts.resets.filter(
    (entry) => entry.machine === machine && nameOfUrn(entry.urn) === entryName(request.name, "reset"),
  );
  const urn = candidates[0]?.urn;
  if (urn === undefined) return NOT_STORED;
  // A migration gives all its resets the same id. So the name and the machine must match too, to show that the program
  // still declares this one.
  const namesakes = roster?.applies.filter((apply) => apply.name === request.name && apply.machine === machine);
  const isKept = candidates.every(({ id }) => id !== undefined && namesakes?.some(({ resetId }) => resetId === id));

  if (roster && !isKept) {
    const remaining = roster.applies.flatMap(({ record }) => {
      const route = recordedRoute(record, ca);
      return record && route ? { ...route, role: record.role } : [];
    });
    const owner =
      roster.applies.find((apply) => apply.machine === machine) ??
      remaining.find(({ address }) => machineKey(ca, address) === machine);
    if (owner) return leave(`it now belongs to ${owner.name}`);
    const stranger = ownerAnywhere(roster, splitHostPort(request.node).host);
    if (stranger) return leave(`${stranger.name}, of another cluster, has its address`, true);
    const unresolved = roster.applies.find(({ record }) => !record);
    const doubt = unresolved ? `${unresolved.name}, which may be its successor,` : unresolvedIn(roster, undefined);
    if (doubt ?? roster.hasFailures) return unfinished(doubt ?? "another resource");
    if (candidates.some(({ replaced }) => replaced)) return leave("its entry was replaced");
    if (remaining.length > 0) return { action: "remove", urn, remaining };
    // The program keeps its secrets and has dropped every node.
    if (roster.secrets.some((secrets) => secrets.cluster === cluster)) return { action: "destroy", urn, remaining };
  }

  const isOfOtherCluster = (secrets: string) =>
    roster?.secrets.some((declared) => declared.urn === secrets && (declared.cluster ?? cluster) !== cluster);
  const guard = facts.protectedSecrets.find((secrets) => !isOfOtherCluster(secrets));
  if (guard !== undefined && process.env[ALLOW_RESET] !== "1") {
    return refuse(
      `the cluster's secrets (${nameOfUrn(guard)}) are protected. ` +
        "To destroy the cluster, give machine.Secrets the option protect: false and run pulumi up first. " +
        `To reset nodes and keep the secrets, set ${ALLOW_RESET}=1`,
    );
  }
  return candidates.every(({ replaced }) => replaced)
    ? leave("its entry was replaced")
    : { action: "destroy", urn, remaining: [] };
}

/** A release goes only when its cluster stays and no longer has it. A destroy leaves it running. */
export function decideReleaseDelete(
  clusterId: string,
  id: string,
  roster: Roster | undefined,
): DeleteRefusal | Leave | { readonly action: "remove" } {
  if (!roster) return leave("its cluster is being destroyed");
  if (roster.clusters.some(({ key }) => key === undefined)) return unfinished("the creation of a cluster's secrets");
  const cluster = roster.clusters.find(({ key }) => key === clusterKey(clusterId));
  if (!cluster) return leave("its cluster is being destroyed");
  if (cluster.releases.some((release) => release.id === id)) return leave("the spec still has it");
  const unresolved = cluster.releases.find(({ resolved }) => !resolved);
  return unresolved ? unfinished(`${unresolved.id}, which may be its successor,`) : { action: "remove" };
}
