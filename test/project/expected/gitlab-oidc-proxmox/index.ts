import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { diskImageOf, loadClusterSpec, proxmoxMachines, TalosCluster } from "talos-stack";

const spec = loadClusterSpec();
// From the proxmox keys of cluster.yaml. It refuses an edit that would cut off or delete a running VM.
const { machines, hosts } = proxmoxMachines(spec);

// With the Talos version and the `image` of cluster.yaml. Each host has its own copy, also on shared storage.
const { schematic, url } = diskImageOf(spec, { format: "qcow2" });
const imageOn = (host: string) =>
  new proxmox.download.File(`talos-${host}`, {
    nodeName: host,
    datastoreId: new pulumi.Config().get("imageDatastore") ?? "local",
    contentType: "import",
    fileName: `${spec.name}-${host}-talos-${spec.talosVersion}-${schematic.slice(0, 8)}.qcow2`,
    url,
  });
const images = new Map(hosts.map((host) => [host, imageOn(host)]));

const nodes = machines.map(({ name, node, id, settings, options }) => {
  const vm = new proxmox.VmLegacy(
    id,
    {
      nodeName: settings.host,
      name: `${spec.name}-${id}`,
      cpu: { type: "x86-64-v2-AES", cores: settings.cores },
      memory: { dedicated: settings.memoryMb },
      disks: settings.apply(({ host, datastore, diskGb, dataDisks }) => [
        { interface: "scsi0", datastoreId: datastore, importFrom: images.get(host)!.id, size: diskGb },
        // On another bus, so that the system disk is always /dev/sda.
        ...dataDisks.map((disk, index) => ({
          interface: `virtio${index}`,
          serial: `data-${index}`,
          datastoreId: disk.datastore,
          size: disk.sizeGb,
        })),
      ]),
      networkDevices: [{ bridge: settings.bridge, vlanId: settings.vlan }],
      initialization: settings.apply(({ datastore, address, prefixLength, gateway }) => ({
        datastoreId: datastore,
        ipConfigs: [{ ipv4: { address: `${address}/${prefixLength}`, gateway } }],
      })),
      operatingSystem: { type: "l26" },
      // Otherwise one edit of the size would reboot every control plane at once.
      rebootAfterUpdate: false,
    },
    // Talos upgrades itself in place, where a new image would replace every disk.
    { ...options, ignoreChanges: ["disks[0].importFrom"], deleteBeforeReplace: true },
  );
  // Proxmox gives a new VM the id of a deleted one, but never its MAC address.
  const machine = vm.networkDevices.apply((devices) => devices![0].macAddress);
  return [name, { ...node, machine }] as const;
});

// Keep the name "cluster": the stack holds the cluster's secrets under it.
const cluster = new TalosCluster("cluster", { ...spec, nodes: Object.fromEntries(nodes) });

export const kubeconfig = cluster.kubeconfig;
export const talosconfig = cluster.talosconfig;
