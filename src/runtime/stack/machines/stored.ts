// Reads the providers' resources by the properties that the generated programs set, also those of earlier releases.
import { valueAt } from "../../spec/layers";
import { nameOfUrn, unwrapSecrets } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { clustersByKey, wasBootstrapped } from "../cluster-entries";
import type { HcloudSettings, MachinePlatform, ProxmoxSettings, SettingsOf, StoredMachine } from "./machine";

interface MachineReader<P extends MachinePlatform> {
  readonly type: string;
  readonly handleOf: (resource: StateResource) => unknown;
  readonly settingsOf: (resource: StateResource) => Partial<SettingsOf[P]>;
}

const at = <T>(data: unknown, ...path: PropertyKey[]) =>
  (valueAt(unwrapSecrets(data), path) ?? undefined) as T | undefined;

function proxmoxSettings({ inputs, outputs }: StateResource): Partial<ProxmoxSettings> {
  const ipv4 = at<{ address?: string; gateway?: string }>(inputs?.initialization, "ipConfigs", 0, "ipv4");
  const [address, prefixLength] = ipv4?.address?.split("/") ?? [];
  const [system, ...data] = at<{ size: number; datastoreId: string }[]>(inputs?.disks) ?? [];
  return {
    // A refresh follows a VM that was migrated in Proxmox.
    host: at(outputs?.nodeName ?? inputs?.nodeName),
    address,
    gateway: ipv4?.gateway,
    prefixLength: prefixLength === undefined ? undefined : Number(prefixLength),
    bridge: at(inputs?.networkDevices, 0, "bridge"),
    vlan: at<number>(inputs?.networkDevices, 0, "vlanId") || undefined,
    datastore: system?.datastoreId,
    cores: at(inputs?.cpu, "cores"),
    memoryMb: at(inputs?.memory, "dedicated"),
    diskGb: system?.size,
    dataDisks: data.map(({ size, datastoreId }) => ({ sizeGb: size, datastore: datastoreId })),
  };
}

function hcloudSettings({ inputs, outputs }: StateResource): Partial<HcloudSettings> {
  return {
    snapshot: at(inputs?.image),
    serverType: at(outputs?.serverType ?? inputs?.serverType),
    location: at(inputs?.location),
    // Its id does not say which of the spec's groups it is.
    placementGroup: at(inputs?.labels, "placement-group"),
  };
}

const READERS: { [P in MachinePlatform]: MachineReader<P> } = {
  proxmox: {
    type: "proxmoxve:index/vmLegacy:VmLegacy",
    handleOf: ({ outputs }) => at(outputs?.networkDevices, 0, "macAddress"),
    settingsOf: proxmoxSettings,
  },
  hcloud: { type: "hcloud:index/server:Server", handleOf: ({ id }) => id, settingsOf: hcloudSettings },
};

export function storedMachines<P extends MachinePlatform>(
  platform: P,
  resources: readonly StateResource[],
): StoredMachine<P>[] {
  const { type, handleOf, settingsOf } = READERS[platform] as MachineReader<P>;
  const running = [...clustersByKey(resources).values()].filter(wasBootstrapped).flatMap(({ nodes }) => nodes);
  const records = new Map(running.map(({ record }) => [record.machine, record]));
  return resources
    .filter((resource) => resource.type === type && !resource.delete)
    .map((resource) => {
      const handle = String(handleOf(resource));
      return { id: nameOfUrn(resource.urn), handle, settings: settingsOf(resource), node: records.get(handle) };
    });
}

/** Whether the stack has this node's machine as a resource that Pulumi deletes when the program drops it. */
export function ownsMachine(resources: readonly StateResource[], machine: string | undefined): boolean {
  const isIt = (resource: StateResource) =>
    Object.values(READERS).some(({ type, handleOf }) => resource.type === type && handleOf(resource) === machine);
  return machine !== undefined && resources.some((resource) => isIt(resource) && resource.retainOnDelete !== true);
}
