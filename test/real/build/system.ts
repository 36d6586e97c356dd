// Lays out a Talos system from the built programs and Debian's files. Emulated machines copy and hash slowly, so every
// large file is on one uncompressed, read-only disk, and the initramfs, the installer and the images stay small.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { cachedFolder } from "../../toolchain/tools";
import { Debian } from "./debian";
import { controlPlaneComponents, kubernetesPrograms } from "./kubernetes";
import { containerdPrograms, etcdProgram, talosPrograms, type TalosVersion, talosVersions } from "./programs";
import { Tree } from "./tree";

export const GUEST_SCRIPTS = path.join(__dirname, "..", "guest");

// Talos demands pti=on and reads the first value, while the kernel reads the last. The kubelet demands oops=panic.
export const KERNEL_ARGUMENTS = [
  "talos.platform=metal console=ttyS0 slab_nomerge pti=on printk.devkmsg=on selinux=0 apparmor=0 net.ifnames=0",
  "talos.dashboard.disabled=1 talos.auditd.disabled=1 oops=panic",
  "nokaslr pti=off mitigations=off init_on_alloc=0 highres=off nohz=off cryptomgr.notests no_timer_check audit=0",
].join(" ");

const BUILT_IN_MODULES = [
  ...["virtio_blk", "loop", "squashfs", "overlay", "configfs", "xfs", "vfat", "nls_cp437", "nls_ascii", "nls_utf8"],
  ...["virtio_net", "virtio_scsi", "sd_mod", "virtio_rng", "nf_tables", "nf_conntrack", "br_netfilter", "veth"],
  ...["button", "evdev", "dm_crypt", "xts", "algif_skcipher"],
];

/** Talos asks for its modules by the name of its own kernel. */
const TALOS_KERNELS = { "v1.13.9": "6.18.44-talos", "v1.14.1": "6.18.51-talos" };

/** Talos 1.13 mounts what it writes for /etc over files that must be there. */
const MOUNT_POINTS = [
  ...["resolv.conf", "hosts", "machine-id", "ssl/certs/ca-certificates.crt", "iscsi/initiatorname.iscsi"],
  ...["nvme/hostid", "nvme/hostnqn", "selinux/targeted/contexts/files/file_contexts"],
  ...["cri.toml", "01-registries.part", "20-customization.part", "base-spec.json"].map((name) => `cri/conf.d/${name}`),
];

/** Talos 1.14 mounts an empty file system over /etc/cni. */
const CNI_CONFIGS = "usr/lib/bench/cni";

const output = (program: string, args: string[], options = {}) =>
  execFileSync(program, args, { maxBuffer: 2 ** 28, stdio: "pipe", ...options });

function addUserland(root: Tree, debian: Debian): void {
  for (const name of ["bin", "lib", "lib64", "share/xfsprogs", "share/grub"]) {
    root.merge(`usr/${name}`, debian.usr("guest", name));
  }
  root.merge("usr/bin", debian.usr("guest", "sbin"));
  root.remove("usr/bin", /^(systemd|python|dpkg)/);
  root.remove("usr/lib", /^python/);
  root.remove("usr/lib/udev/rules.d", /^(?!50-udev-default|60-persistent-storage\.|55-dm|95-dm-notify)/);
  root.remove("usr/lib/udev/hwdb.d", /./);
  root.add("usr/bin/busybox", debian.usr("host", "bin/busybox"));
  root.add("usr/lib/bench/runc", debian.usr("guest", "sbin/runc"));
  root.write("usr/bin/runc", readFileSync(path.join(GUEST_SCRIPTS, "runc.sh")));
  const links = { bin: "usr/bin", sbin: "usr/bin", lib: "usr/lib", lib64: "usr/lib64", "usr/sbin": "bin" };
  for (const [name, target] of Object.entries(links)) root.link(name, target);
  root.link("usr/bin/sh", "busybox");
  root.link("usr/bin/systemd-udevd", "udevadm");
  root.link("usr/share/xfsprogs/mkfs/lts_6.18.conf", "lts_6.12.conf");
  for (const name of ["iptables", "ip6tables"]) {
    for (const suffix of ["", "-save", "-restore"]) root.link(`usr/bin/${name}${suffix}`, "xtables-nft-multi");
  }
  // Talos starts /bin/installer in the installer's image, whose /bin is this one.
  root.write("usr/bin/installer", '#!/bin/sh\nexec "$INSTALLER" "$@"\n');
  // Talos asks for LVM volumes and RAID arrays without end. There are none.
  root.write("usr/bin/lvm", `#!/bin/sh\necho '{"report":[]}'\n`);
  root.write("usr/bin/mdadm", "#!/bin/sh\nexec busybox sleep inf\n");
}

function addTalosLayout(root: Tree, version: TalosVersion): void {
  root.folders(
    ...["dev", "proc", "sys", "run", "tmp", "var", "root", "mnt", "system", ".extra", "boot/EFI"],
    ...["cri/conf.d/hosts", "kubernetes/manifests", "ssl/certs", "lvm", "selinux/targeted/contexts/files"].map(
      (name) => `etc/${name}`,
    ),
    ...["usr/etc", "usr/libexec/kubernetes", "usr/lib/firmware", "usr/local/share", "usr/share/zoneinfo/Etc"],
    ...["usr/local/lib/kubelet/credentialproviders", "usr/share/spdx", "opt/containerd/bin", "opt/containerd/lib"],
  );
  for (const name of ["poweroff", "shutdown", "reboot", "dashboard", "sandboxd"]) root.link(`usr/bin/${name}`, "init");
  for (const name of ["etc/extensions.yaml", "etc/nfsmount.conf", "usr/lib/udev/hwdb.bin"]) root.write(name, "");
  if (version === talosVersions.older) for (const name of MOUNT_POINTS) root.write(`etc/${name}`, "");
  root.write("etc/os-release", `NAME="Talos"\nID=talos\nVERSION_ID=${version}\nPRETTY_NAME="Talos (${version})"\n`);

  // One containerd runs Talos's services, and another runs pods. Talos adds its own parts to the second one's config.
  const forPods = ["grpc.v1.cri", "cri.v1.images", "cri.v1.runtime", "internal.v1.opt", "nri.v1.nri"];
  const disabled = JSON.stringify(forPods.map((name) => `io.containerd.${name}`));
  root.write("etc/containerd/config.toml", `version = 3\ndisabled_plugins = ${disabled}\n`);
  root.write("etc/cri/containerd.toml", 'version = 3\nimports = ["/etc/cri/conf.d/cri.toml"]\n');
  root.write(
    "etc/cri/conf.d/00-base.part",
    'version = 3\n[plugins."io.containerd.cri.v1.images"]\nuse_local_image_pull = true\n' +
      `[plugins."io.containerd.cri.v1.runtime".cni]\nconf_dir = "/${CNI_CONFIGS}"\n`,
  );
}

/** Enough for a Node to be Ready and a pod to start. Pods on different machines cannot reach each other. */
function addBridgeCni(root: Tree, debian: Debian): void {
  for (const name of ["bridge", "host-local", "loopback"]) {
    root.add(`opt/cni/bin/${name}`, debian.usr("guest", "lib/cni", name));
  }
  const plugins = [{ type: "bridge", bridge: "cni0", ipam: { type: "host-local", subnet: "10.244.0.0/24" } }];
  root.folders("etc/cni/net.d");
  root.write(`${CNI_CONFIGS}/10-bridge.conflist`, JSON.stringify({ cniVersion: "1.0.0", name: "bench", plugins }));
}

function addKernelModules(root: Tree, debian: Debian): void {
  root.merge(`usr/lib/modules/${debian.kernelRelease}`, path.dirname(debian.kernel));
  root.link("lib", "usr/lib");
  output(...debian.command("sbin/depmod", ["-b", root.root, debian.kernelRelease]));
}

function writeInitramfs(target: string, scratch: string, debian: Debian, version: TalosVersion): void {
  const [tree, modules] = [new Tree(path.join(scratch, "initramfs")), new Tree(path.join(scratch, "modules"))];
  addKernelModules(modules, debian);
  const query = ["-d", modules.root, "-S", debian.kernelRelease, "--all", "--show-depends", ...BUILT_IN_MODULES];
  const inOrder = new Set(String(output(...debian.command("sbin/modprobe", query))).match(/(?<=^insmod )\S+/gm));
  [...inOrder].forEach((file, index) => tree.write(`modules/${100 + index}.ko`, output("xz", ["-dc", file])));
  tree.folders("dev", "proc", "sys", "root", "run");
  tree.add("bin/busybox", debian.usr("host", "bin/busybox"));
  tree.write("init", readFileSync(path.join(GUEST_SCRIPTS, "init.sh")));
  tree.write("version", `${version}\n`);
  const input = readdirSync(tree.root, { recursive: true }).sort().join("\n");
  writeFileSync(target, output(debian.usr("host", "bin/busybox"), ["cpio", "-oH", "newc"], { cwd: tree.root, input }));
}

/** The installer takes the kernel, its arguments and the initramfs from the sections of one PE file. */
function writeKernelImage(target: string, scratch: string, debian: Debian, initramfs: string): void {
  const stub = debian.usr("kernel", "lib/systemd/boot/efi/linuxx64.efi.stub");
  const base = BigInt(`0x${/^ImageBase\s+(\w+)/m.exec(String(output("objdump", ["-p", stub])))![1]}`);
  const cmdline = path.join(scratch, "cmdline");
  writeFileSync(cmdline, KERNEL_ARGUMENTS);
  const sections = [
    [".cmdline", cmdline, 1n],
    [".linux", debian.kernel, 2n],
    [".initrd", initramfs, 48n],
  ] as const;
  const args = sections.flatMap(([name, file, megabyte]) => [
    `--add-section=${name}=${file}`,
    `--change-section-vma=${name}=${base + (megabyte << 20n)}`,
  ]);
  output("objcopy", [...args, stub, target]);
}

/** Changes with this file and the scripts, so that an edit assembles anew and compiles nothing. */
function recipe(debian: Debian): string {
  const hash = createHash("sha256").update(readFileSync(__filename)).update(debian.kernelRelease);
  for (const name of ["init.sh", "runc.sh"]) hash.update(readFileSync(path.join(GUEST_SCRIPTS, name)));
  return hash.digest("hex").slice(0, 8);
}

export interface System {
  version: TalosVersion;
  initramfs: string;
  /** The read-only disk. */
  root: string;
}

/** Its root disk holds the installer of each of `installable`, which must include its own version. */
export async function talosSystem(version: TalosVersion, installable: TalosVersion[] = [version]): Promise<System> {
  const debian = await Debian.unpacked();
  const kubernetes = await kubernetesPrograms();
  const [talos, containerd, etcd] = [await talosPrograms(version), await containerdPrograms(), await etcdProgram()];
  const programs = new Map<TalosVersion, string>();
  for (const one of installable.toSorted()) programs.set(one, await talosPrograms(one));

  async function install(target: string, scratch: string) {
    mkdirSync(target, { recursive: true });
    for (const [one, folder] of programs) {
      const [installer, parts] = [new Tree(path.join(scratch, "installers", one)), new Tree(path.join(scratch, one))];
      const initramfs = path.join(one === version ? target : parts.root, "initramfs.cpio");
      installer.add("installer", path.join(folder, "bin/installer"));
      writeInitramfs(initramfs, parts.root, debian, one);
      writeKernelImage(path.join(installer.root, "vmlinuz.efi"), parts.root, debian, initramfs);
    }

    const root = new Tree(path.join(scratch, "root"));
    addUserland(root, debian);
    addTalosLayout(root, version);
    addBridgeCni(root, debian);
    addKernelModules(root, debian);
    root.link(`usr/lib/modules/${TALOS_KERNELS[version]}`, debian.kernelRelease);
    root.merge("usr/bin", path.join(containerd, "bin"));
    root.add("usr/bin/init", path.join(talos, "bin/machined"));
    root.add("usr/lib/bench/init", path.join(talos, "bin/init"));
    root.add("usr/lib/bench/etcd", path.join(etcd, "bin/etcd"));
    root.merge("usr/lib/bench", path.join(scratch, "installers"));
    for (const [release, folder] of Object.entries(kubernetes)) {
      for (const name of ["kubelet", ...controlPlaneComponents]) {
        root.add(`usr/lib/bench/${release}/${name}`, path.join(folder, name));
      }
    }
    const uncompressed = ["-no-compression", "-no-duplicates", "-no-xattrs", "-all-root", "-quiet", "-no-progress"];
    output(...debian.command("bin/mksquashfs", [root.root, path.join(target, "root.sqsh"), ...uncompressed]));
  }

  const name = `real-system-${version}-installs-${[...programs.keys()].join("-")}-${recipe(debian)}`;
  const folder = await cachedFolder(name, { source: "its parts", install });
  return { version, initramfs: path.join(folder, "initramfs.cpio"), root: path.join(folder, "root.sqsh") };
}
