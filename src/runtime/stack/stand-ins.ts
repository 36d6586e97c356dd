// A migration contacts no machine, and earlier releases recorded no identities. A machine that has no recorded identity
// is recognised by its stored config instead.
import type { NodeRecord } from "../formats/cluster/records";
import type { NodeRequest } from "../formats/cluster/request-types";
import type { ApplyArguments } from "../formats/compat/arguments";
import { roleOf, withoutComments } from "../formats/compat/config-text";
import { liveEntries } from "../formats/compat/entries";
import { siblingUrn } from "../formats/compat/old-urns";
import { parseMachineRecord } from "../formats/compat/records";
import { applyRequest, machineKey, routeOfMachine } from "../formats/compat/requests";
import type { ApplyRequest } from "../formats/compat/requests";
import type { StandIn } from "../formats/update-log";
import { patchedConfig, renderNodeConfig } from "../spec/node-config";
import { mapLimited } from "../support/concurrency";
import { unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { machineOf, requestOf } from "./read";
import type { OpenState, StoredNode } from "./read";

/** The applies whose records have no id, and the arguments of those that Pulumi has deleted ahead of their resets. */
export function entriesWithoutIdentity(resources: readonly StateResource[]): StateResource[] {
  const applies = liveEntries(resources, "apply");
  const applied = new Set(applies.map(({ urn }) => urn));
  return [
    ...applies.filter(({ outputs }) => !parseMachineRecord(outputs?.stdout)?.identity?.id),
    ...liveEntries(resources, "arguments").filter(({ urn }) => !applied.has(siblingUrn(urn, "apply"))),
  ];
}

/** Without `state`, the entries have to come from a decrypted export. */
export function readStandIns(talosctl: Talosctl, entries: readonly StateResource[], state?: OpenState) {
  return mapLimited(entries, 4, async (entry): Promise<StandIn> => {
    const given = (state ? state.get(entry.urn)?.input : unwrapSecrets(entry.inputs?.input)) as
      ApplyArguments | undefined;
    const owner = { stack: "", name: "", hidden: ["configPatches"] };
    const request = given ? applyRequest(owner, given) : requestOf<ApplyRequest>(entry, state);
    const config = await patchedConfig(talosctl, request);
    const node = {
      role: roleOf(withoutComments(config)),
      route: routeOfMachine(request),
      render: () => Promise.resolve(config),
    };
    return standInOf(talosctl, machineKey(request.credentials.ca, request.node), node);
  });
}

/**
 * Reads the hostname from the node's config. The record cannot be used for that, since it has the node's name even when
 * Talos or a patch chose another hostname.
 */
export function readClusterStandIn(talosctl: Talosctl, record: NodeRecord, request: NodeRequest): Promise<StandIn> {
  const node = { ...record, route: record, render: () => renderNodeConfig(talosctl, request) };
  return standInOf(talosctl, record.nonce, node);
}

async function standInOf(talosctl: Talosctl, key: string, node: StoredNode): Promise<StandIn> {
  const { role, hostname, isNamedByTalos, configDigest } = await machineOf(talosctl, node);
  return { key, role, hostname, isNamedByTalos, configDigest };
}
