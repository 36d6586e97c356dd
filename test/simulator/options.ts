import type { MachineConfig } from "./machine-config";

export interface Disk {
  path: string;
  size?: number;
  model?: string;
  serial?: string;
  wwid?: string;
  transport?: string;
  rotational?: boolean;
  readonly?: boolean;
  cdrom?: boolean;
  symlinks?: string[];
}

export interface Link {
  name: string;
  altNames?: string[];
}

/** What the Image Factory would build into an image. */
export interface Schematic {
  extensions?: string[];
  kernelArgs?: string[];
}

export const defaultDisks: Disk[] = [
  { path: "/dev/sda", transport: "sata", symlinks: ["/dev/disk/by-id/ata-SIMULATED_1"] },
  { path: "/dev/vda", transport: "virtio", symlinks: ["/dev/disk/by-id/virtio-SIMULATED_2"] },
  { path: "/dev/nvme0n1", transport: "nvme", symlinks: ["/dev/disk/by-id/nvme-SIMULATED_3"] },
];

export interface NodeOptions {
  /** What the machine boots before it is installed. */
  talosVersion?: string;
  /** `localhost` is 127.0.0.1 and ::1. Test processes take turns for these. The default is a free 127.0.0.x. */
  address?: "::1" | "localhost";
  /** The node listens on `publicAddress` only, which its certificate does not name by itself. */
  behindNat?: boolean;
  /**
   * The node leaves its first address, as from DHCP, for the static one in its config. That must come from
   * `simulator.claim()`: with any other the node is cut off.
   */
  followsNetwork?: boolean;
  /** Booted from a disk image: the first apply installs nothing, so the version stays. */
  installed?: boolean;
  disks?: Disk[];
  /** The default is one `eth0`, as in a cloud. A metal image has names such as `enp0s3`. */
  links?: Link[];
  /** The default is `metal`. A machine of any other is unreachable when it boots another platform's image. */
  platform?: string;
  /** The firmware then boots only a `-secureboot` installer's image. */
  secureBoot?: boolean;
  /** The default is GRUB, as on BIOS, unless `secureBoot` is set. */
  bootLoader?: "grub" | "systemd-boot";
  /** The id of the schematic that it first boots. */
  schematic?: string;
  /**
   * The mainboard's UUID, by default a random one. Cheap boards share theirs. An empty one is left out of the system
   * information, and with null, as on a board without SMBIOS, there is no such resource.
   */
  uuid?: string | null;
  /** The id that its first install ends up with. Give two machines the same, as if one's disk were the other's clone. */
  nodeId?: string;
}

/** Set and clear these at any time. */
export interface NodeFaults {
  /** Accepts a first config and stays in maintenance mode. */
  staysInMaintenance?: boolean;
  /** Handshakes end in an alert: always, or for this many milliseconds each time the configured API opens. */
  tlsFails?: boolean | number;
  /** Accepts connections and never answers. */
  silent?: boolean;
  /** Refuses an apply with a diff that holds keys in base64, and some of their PEM lines. */
  leakyApply?: boolean;
  /** Stays down after an install or a reboot, until this is cleared. */
  neverComesBack?: boolean;
  /** Comes back from an upgrade on the old version. */
  keepsOldVersion?: boolean;
  /** Always, or under the configs that this is true of. */
  pullFails?: boolean | ((config: MachineConfig) => boolean);
  /** The first install ends in this error. */
  installFails?: string;
  /** These services crash and restart for ever. The value is the last line of each one's log. */
  failingServices?: Record<string, string>;
  /** These services run, and fail their health checks, as on a busy machine. */
  unhealthyServices?: string[];
  /** Stops its services for a reboot, an upgrade or a reset, and gets no further. Its API still answers. */
  hangsInShutdown?: boolean;
  etcdUnhealthy?: boolean;
  etcdJoinFails?: boolean;
  timeNotInSync?: boolean;
  /** The Kubernetes Node is not Ready. */
  notReady?: boolean;
  /** Evicting its workload answers 429 (`blocked`, which clients retry) or 500 (`error`). */
  drain?: "blocked" | "error";
}

/** In milliseconds. Each is short, yet long enough to catch a caller that does not wait. */
export const defaultTimings = {
  /** From accepting a reboot to the API closing. */
  shutdown: 100,
  boot: 200,
  /** Added to the first boot. */
  install: 100,
  /** From the API opening to /var/lib/etcd being mounted. Until then it looks empty. */
  mount: 100,
  /** From a bootstrap succeeding to etcd's data appearing. */
  etcdStart: 150,
  etcdJoin: 150,
  /** From etcd's first start to the Kubernetes API answering. */
  apiServer: 100,
  /** From a new config to the restart of the kubelet or a static pod. Until then the old one runs, and looks well. */
  restart: 300,
};

export interface SimulatorOptions {
  /** Machines named cp-1, cp-2... The role is only a name: a machine becomes what its config says. Default 1. */
  controlPlanes?: number;
  /** Machines named w-1, w-2... Default 0. */
  workers?: number;
  /** The default is the version of `anyTalosctl()`. */
  talosVersion?: string;
  /** `real` needs etcd, etcdctl and kube-apiserver. The default, `light`, runs in this process. */
  kubernetes?: "light" | "real";
  /** Workers open their API only after bootstrap, as when they find trustd through a VIP. */
  workersNeedBootstrap?: boolean;
  timings?: Partial<typeof defaultTimings>;
  /** Options for single machines, by name. */
  nodes?: Record<string, NodeOptions>;
}
