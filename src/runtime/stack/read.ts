// The nodes of a stack, on either API, as their records and requests have them.
import { versionsOf } from "../formats/cluster/records";
import type { ReleaseRecord, ReleaseRequest } from "../formats/cluster/releases";
import type { ClusterRequest, NodeRequest, PoolGates, UpgradeRequest } from "../formats/cluster/request-types";
import { liveEntries } from "../formats/compat/entries";
import { parseMachineRecord, recordedRoute } from "../formats/compat/records";
import type { ApplyRequest, TalosUpgradeRequest } from "../formats/compat/requests";
import { decodeRequest } from "../formats/packed-request";
import { withPatchTexts } from "../formats/shared-patch";
import { patchedConfig, renderNodeConfig } from "../spec/node-config";
import { TalosStackError } from "../support/errors";
import { tryParseJson } from "../support/json";
import type { DiskTraits } from "../talos/disks";
import { MachineConfig } from "../talos/machine-config";
import { configDigestOf } from "../talos/machine-identity";
import type { MachineIdentity, RecordedMachine } from "../talos/machine-identity";
import { routeOnly } from "../talos/node";
import type { NodeRoute, Role } from "../talos/node";
import { COMMAND_TYPE, nameOfUrn, unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import type { Talosctl } from "../tools/talosctl/talosctl";
import type { ClusterEntries } from "./cluster-entries";

/** The outputs of a stack's entries by URN, as the engine decrypts them for a program. */
export type OpenState = ReadonlyMap<string, Readonly<Record<string, unknown>>>;

/** A node as the stack has it, or as the spec wants it. */
export interface StoredNode {
  readonly role: Role;
  readonly route: NodeRoute;
  readonly hostname?: string;
  readonly identity?: MachineIdentity;
  /** Of the Command that applies its config. Absent for a node that no update has got through. */
  readonly urn?: string;
  /** Absent for a node of a migrated program that got its config as user data. */
  readonly render?: (talosctl: Talosctl) => Promise<string>;
  /** Unknown in a migrated program that leaves upgrades to the operator. The config may know the image. */
  readonly talos?: { readonly version: string; readonly image?: string };
  /** Its record says that the config was only staged. It may have rebooted since. */
  readonly wasStaged?: boolean;
  readonly refusesReboots?: boolean;
  readonly pool?: string;
  readonly poolGates?: PoolGates;
  readonly fingerprint?: string;
  readonly maintenanceAddress?: string;
  readonly diskTraits?: DiskTraits;
  /** The project has changed for this node since the last update that got through it. */
  readonly pending?: boolean;
}

export type ConfiguredNode = StoredNode & Required<Pick<StoredNode, "render">>;

export const hasConfig = (node: StoredNode): node is ConfiguredNode => node.render !== undefined;

/** A Helm release as the last update left it. */
export interface AppliedRelease {
  readonly request: ReleaseRequest;
  readonly record: ReleaseRecord;
}

type EntryInputs = Pick<StateResource, "urn" | "inputs"> & Pick<ClusterEntries, "sharedPatches">;

/** Without `state`, the entry has to come from a decrypted export. */
export function storedRequest<R>({ urn, inputs, sharedPatches }: EntryInputs, state?: OpenState): R | undefined {
  const request = decodeRequest<R>(state ? state.get(urn)?.stdin : unwrapSecrets(inputs?.stdin));
  return withPatchTexts(request, (id) => sharedPatches?.find((patch) => patch.id === id));
}

/** A Command's stored request. One that does not open must not pass for "no change". */
export function requestOf<R>(entry: EntryInputs, state?: OpenState): R {
  const request = storedRequest<R>(entry, state);
  if (request) return request;
  throw new TalosStackError(
    `What ${nameOfUrn(entry.urn)} was last sent cannot be read from the stack's state, so there is no telling what would ` +
      "change, and nothing was done. Check the stack's passphrase or key, or restore a backup of the state.",
  );
}

/** The requests of a migrated program's entries of one kind, as far as they open. */
export function requestsOfKind<R>(
  resources: readonly StateResource[],
  kind: Parameters<typeof liveEntries>[1],
  state?: OpenState,
): { entry: StateResource; request: R }[] {
  return liveEntries(resources, kind).flatMap((entry) => {
    const request = storedRequest<R>(entry, state);
    return request ? [{ entry, request }] : [];
  });
}

export function readClusterNodes({ nodes, upgrade }: ClusterEntries, state?: OpenState): StoredNode[] {
  const upgraded = upgrade && storedRequest<UpgradeRequest>(upgrade.resource, state);
  return nodes
    .filter(({ resource }) => !resource.delete)
    .map(({ resource, record }) => {
      const request = storedRequest<NodeRequest>(resource, state);
      const version = (upgrade ? versionsOf(upgrade.record, record.name) : request)?.talosVersion;
      // After an update that stopped between the upgrade and this node's apply, its config names the old image.
      const image = (version === request?.talosVersion ? undefined : upgraded)?.nodes.find(
        ({ route, talosVersion = upgraded?.talosVersion }) =>
          route.address === record.address && talosVersion === version,
      )?.image;
      return {
        role: record.role,
        route: routeOnly(record),
        hostname: record.hostname,
        identity: record.identity,
        urn: resource.urn,
        render: (talosctl) => renderNodeConfig(talosctl, request ?? requestOf<NodeRequest>(resource, state)),
        talos: version === undefined ? undefined : { version, image },
        wasStaged: record.staged,
        refusesReboots: request?.reboot === "refuse",
        pool: request?.pool,
        poolGates: request?.poolGates,
        fingerprint: request?.fingerprint,
        maintenanceAddress: record.maintenanceAddress,
        diskTraits: request?.diskTraits,
      };
    });
}

/** Those with a ConfigurationApply. A program that hands configs over as user data names a node only in its Bootstrap. */
export function readMigratedNodes(resources: readonly StateResource[], ca: string, state?: OpenState): StoredNode[] {
  const recorded = (kind: "apply" | "bootstrap") =>
    liveEntries(resources, kind).flatMap((entry) => {
      const record = parseMachineRecord(unwrapSecrets(entry.outputs?.stdout));
      const route = recordedRoute(record, ca);
      return record && route ? { entry, record, route } : [];
    });
  const upgrades = requestsOfKind<TalosUpgradeRequest>(resources, "upgrade", state).map(({ request }) => request);
  const applied = recorded("apply").map(({ entry, record, route }): StoredNode => {
    const upgrade = upgrades.find(({ node, credentials }) => node === route.address && credentials.ca === ca);
    const request = storedRequest<ApplyRequest>(entry, state);
    return {
      role: record.role,
      route,
      identity: record.identity,
      urn: entry.urn,
      render: (talosctl) => patchedConfig(talosctl, request ?? requestOf<ApplyRequest>(entry, state)),
      talos: upgrade && { version: upgrade.release, image: upgrade.image },
      wasStaged: record.mode === "staged",
      refusesReboots: request?.mode === "no_reboot",
    };
  });
  const bootstrapped = applied.some(({ role }) => role === "controlplane")
    ? []
    : recorded("bootstrap").map(({ record, route }) => ({ role: record.role, route }));
  return [...new Map([...bootstrapped, ...applied].map((node) => [node.route.address, node])).values()];
}

/** `resources` are decrypted. */
export function readReleases(resources: readonly StateResource[], component: string): AppliedRelease[] {
  return resources
    .filter(({ type, parent, delete: leaving }) => type === COMMAND_TYPE && parent === component && !leaving)
    .flatMap((entry) => {
      const record = tryParseJson(String(unwrapSecrets(entry.outputs?.stdout))) as ReleaseRecord | undefined;
      return record?.kind === "release" ? [{ record, request: requestOf<ReleaseRequest>(entry) }] : [];
    });
}

/** The timeouts and gates of the last update, which every node's request holds. */
export function readGates({ nodes }: ClusterEntries): ClusterRequest | undefined {
  const entry = nodes.find(({ resource }) => !resource.delete);
  return entry && storedRequest<ClusterRequest>(entry.resource);
}

/** What a node's machine is known by. Its config stands in for an identity that the record lacks. */
export async function machineOf(talosctl: Talosctl, node: StoredNode): Promise<RecordedMachine> {
  const { role, route, hostname, identity, render } = node;
  const machine = { ...route, role, hostname, identity };
  if (identity?.id !== undefined || !render) return machine;
  const config = new MachineConfig(await render(talosctl));
  const named = config.textOf("hostname");
  return { ...machine, hostname: named ?? hostname, isNamedByTalos: !named, configDigest: configDigestOf(config) };
}
