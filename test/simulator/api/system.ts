import { gzipSync } from "node:zlib";
import { DISK_SIZE } from "../disks";
import { tarOfOneFile } from "./credentials";
import { ApiError, inChunks, type Methods } from "./protocol";

const missing = (call: string, path: string) => new ApiError("UNKNOWN", `${call} ${path}: no such file or directory`);

export const systemMethods: Methods = {
  Version: {
    role: "os:reader",
    inMaintenance: true,
    handle(node) {
      if (!node.config && node.minor < 13) {
        throw new ApiError("UNIMPLEMENTED", "API is not implemented in maintenance mode");
      }
      const version = { tag: node.version, os: "linux", arch: "amd64" };
      return {
        version,
        platform: { name: node.platform, mode: node.platform === "metal" ? "metal" : "cloud" },
        features: { rbac: true },
      };
    },
  },
  Disks: {
    role: "os:reader",
    inMaintenance: true,
    handle: (node) => ({
      disks: node.disks.map((disk) => ({ deviceName: disk.path, size: disk.size ?? DISK_SIZE, model: disk.model })),
    }),
  },
  List: {
    role: "os:reader",
    handle(node, { path }) {
      const root = path.replace(/\/+$/, "");
      if (root !== "/var/lib/etcd" || !node.isControlPlane) throw missing("lstat", path);
      const entries = node.etcd.mounted && node.etcd.cluster ? [".", "member"] : ["."];
      return entries.map((name) => ({
        name: name === "." ? root : `${root}/${name}`,
        relativeName: name,
        isDir: true,
      }));
    },
  },
  Read: {
    handle(node, { path }) {
      const files = {
        "/proc/sys/kernel/random/boot_id": node.bootId,
        "/proc/cmdline": node.cmdline,
        "/system/state/config.yaml": node.minor < 10 ? node.persistentConfig?.text : undefined,
      };
      const container = /^\/var\/log\/containers\/.*_kube-system_(.*)-0\.log$/.exec(path)?.[1];
      const text = container ? node.components.exitOf(container) : files[path as string];
      if (text === undefined) throw new ApiError("NOT_FOUND", `stat ${path}: no such file or directory`);
      return [{ bytes: Buffer.from(`${text}\n`) }];
    },
  },
  Copy: {
    async handle({ etcd }, { path }) {
      if (path !== "/var/lib/etcd/member/snap/db" || !etcd.mounted || !etcd.cluster) throw missing("lstat", path);
      // The database itself, without the hash that a snapshot ends in.
      return inChunks(gzipSync(tarOfOneFile("db", (await etcd.cluster.kubernetes.snapshot()).subarray(0, -32))));
    },
  },
  Events: { role: "os:reader", handle: (node, { tail }, { signal }) => node.events.follow(tail, signal) },
};
