// A backup with a snapshot of 1 GB, against talosctl etcd snapshot and gzip. The simulated node serves both.
import { createHash, randomBytes } from "node:crypto";
import { statSync, writeFileSync } from "node:fs";
import { MIB } from "../../src/runtime/support/files";
import { startSimulator } from "../simulator/simulator";
import { writeSnapshot } from "../simulator/etcd/snapshot-file";
import { addRecipient } from "../support/backups";
import { clusterProject } from "../support/cluster";
import { largeManifestPatch } from "../support/large-manifest";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { toolPath } from "../toolchain/tools";
import { peakMegabytes, row, secondsOf } from "./measure";

const SNAPSHOT_MIB = 1024;
const MEMORY_LIMIT_MB = 300;

/** A small database with pages after it. A tenth of them are random, as encrypted Secrets are, and the rest is text. */
function largeSnapshot(): Buffer {
  const pages = Buffer.concat([Buffer.from(largeManifestPatch(MIB)).subarray(0, 0.9 * MIB), randomBytes(MIB)], MIB);
  const snapshot = Buffer.alloc(SNAPSHOT_MIB * MIB + 32, pages);
  writeSnapshot({}).subarray(0, -32).copy(snapshot);
  createHash("sha256")
    .update(snapshot.subarray(0, -32))
    .digest()
    .copy(snapshot, SNAPSHOT_MIB * MIB);
  return snapshot;
}

export async function benchBackup() {
  const sim = await startSimulator({ controlPlanes: 1 });
  const workspace = new Workspace();
  try {
    const project = await clusterProject(workspace, sim);
    await project.up();
    await addRecipient(project);
    writeFileSync(workspace.path("talosconfig"), (await project.outputs()).talosconfig);
    const snapshot = largeSnapshot();
    sim.kubernetes!.snapshot = () => Promise.resolve(snapshot);

    const plain = workspace.path("etcd.snapshot");
    const target = ["--talosconfig", workspace.path("talosconfig"), "--nodes", sim.node("cp-1").address];
    const baseline = await secondsOf(async () => {
      await succeeds(workspace.run(toolPath("talosctl-newer"), ["etcd", "snapshot", plain, ...target]));
      await succeeds(workspace.run("gzip", [plain]));
    });
    const command = project.path("node_modules", ".bin", "talos-stack");
    const backup = workspace.start(command, ["backup", "--json"], { cwd: project.directory });
    const [seconds, megabytes] = await Promise.all([secondsOf(() => succeeds(backup.done)), peakMegabytes(backup)]);
    const sizes = [JSON.parse((await backup.done).stdout).snapshots[0], `${plain}.gz`].map(
      (path) => statSync(path).size / 1e6,
    );
    return [
      row("Backup with a 1 GB snapshot, against talosctl etcd snapshot and gzip", seconds, baseline, 1.5),
      row("Backup with a 1 GB snapshot: the largest process", megabytes, MEMORY_LIMIT_MB, 1, "MB"),
      row("Backup with a 1 GB snapshot: its size, against gzip's", sizes[0], sizes[1], 1.5, "MB"),
    ];
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}
