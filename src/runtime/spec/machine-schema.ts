// The settings of machines that the program creates. The cluster, a pool and a node may each have any of them.
import * as z from "zod";
import * as field from "./fields";

export const PROXMOX_DEFAULTS = {
  prefixLength: 24,
  bridge: "vmbr0",
  datastore: "local-lvm",
  cores: 2,
  memoryMb: 4096,
  diskGb: 40,
};
export const HCLOUD_DEFAULTS = { serverType: "cpx22", location: "fsn1" };
export const NO_PLACEMENT_GROUP = "none";

const word = field.matching(
  /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/,
  "Use letters, digits, dots, hyphens and underscores.",
);
const lowerWord = field.matching(/^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/, "Use lower-case letters, digits and hyphens.");
const gigabytes = field.whole(1, 1_000_000);

/** The default is only shown. Filled in, it would override the cluster's value on every pool and node. */
const setting = <T extends z.ZodType>(schema: T, description: string, shown?: unknown) =>
  schema.optional().meta({ description, ...(shown !== undefined && { default: shown }) });

export const proxmoxSchema = z.strictObject({
  hosts: setting(z.array(word).min(1).max(1000), "The Proxmox nodes that new VMs are spread over."),
  gateway: setting(field.ip, "The router of the nodes' subnet."),
  prefixLength: setting(field.whole(1, 32), "Of that subnet.", PROXMOX_DEFAULTS.prefixLength),
  bridge: setting(word, "The host's network bridge.", PROXMOX_DEFAULTS.bridge),
  vlan: setting(field.whole(1, 4094), "The VLAN tag. Without it, traffic is untagged."),
  datastore: setting(word, "Holds the VM's disks.", PROXMOX_DEFAULTS.datastore),
  cores: setting(field.whole(1, 8192), "Processor cores.", PROXMOX_DEFAULTS.cores),
  memoryMb: setting(field.whole(512, 100_000_000), "Memory in MiB.", PROXMOX_DEFAULTS.memoryMb),
  diskGb: setting(gigabytes, "The system disk's size in GiB.", PROXMOX_DEFAULTS.diskGb),
  dataDisks: setting(
    z
      .array(
        z.strictObject({
          sizeGb: gigabytes.describe("Its size in GiB."),
          datastore: setting(word, "By default, the system disk's."),
        }),
      )
      .max(16),
    "More disks, with the serials data-0, data-1 and so on.",
  ),
});

export const hcloudSchema = z.strictObject({
  snapshot: setting(field.matching(/^\d+$/, "Use the snapshot's id."), "The id of the snapshot that new servers boot."),
  serverType: setting(lowerWord, "The server's size.", HCLOUD_DEFAULTS.serverType),
  location: setting(lowerWord, "Where it runs.", HCLOUD_DEFAULTS.location),
  placementGroup: setting(
    lowerWord,
    `Servers of a group get different hosts. Control planes have one by default, unless it is ${NO_PLACEMENT_GROUP}.`,
  ),
});
