import { existsSync, readFileSync, rmSync } from "node:fs";
import { mapLimited } from "../support/concurrency";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { sha256OfFile, writeFileAtomic } from "../support/files";
import { NotYet } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import type { MachineIdentity } from "../talos/machine-identity";
import { validateConfig } from "../tools/talosctl/configs";
import type { DiskTraits } from "../talos/disks";
import { MachineFacts } from "../tools/talosctl/machine-facts";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { bootstrapOnce, isBootstrapped } from "./bootstrap";
import type { Cluster } from "./cluster";
import { waitForEtcdMember } from "./etcd";
import { requireFingerprint, sendFirstConfig } from "./first-config";
import { isGone } from "./gates/liveness";
import { waitForKubernetes } from "./health";
import { planInstallation } from "./installation";
import { republishAuthorities } from "./published-authorities";
import { reachNode, waitForApi } from "./reach";
import { etcdVolumeOf } from "./reset";
import { TRANSFER_TIMEOUT_MS } from "./snapshots/download";

export interface Recovery {
  /** A verified snapshot, decrypted. */
  readonly snapshot: string;
  /** One for each of the cluster's control planes. */
  readonly targets: readonly RecoveryTarget[];
  /** Control planes that the stack knows at addresses that are no longer in use. */
  readonly former: readonly NodeClient[];
  /** A file that outlives a kill, and tells the data that this recovery restored from any other. */
  readonly marker: string;
  /** Hears which machine each target is, once all have their configs. */
  readonly record: (identities: readonly MachineIdentity[]) => Promise<void>;
  /** When every target has its config, and again when the Kubernetes API answers. Both run anew after a kill. */
  readonly beforeBootstrap?: () => Promise<void>;
  readonly afterwards?: () => Promise<void>;
  /** Hears what will be done, and returns if that is wanted. */
  readonly consent: (plan: readonly string[]) => Promise<void>;
}

export interface RecoveryTarget {
  readonly node: NodeClient;
  readonly render: (talosctl: Talosctl) => Promise<string>;
  readonly fingerprint?: string;
  readonly maintenanceAddress?: string;
  readonly diskTraits?: DiskTraits;
}

const AT_ONCE = 8;

/** Configures the control planes that need it, founds etcd from a snapshot, and waits for Kubernetes. */
export async function recoverCluster(cluster: Cluster, recovery: Recovery): Promise<void> {
  const { log } = cluster;
  const { snapshot, targets, marker } = recovery;
  const stamp = await sha256OfFile(snapshot);
  const resuming = existsSync(marker) && readFileSync(marker, "utf8") === stamp;
  const blank = await log.step("preflight", undefined, () => preflight(cluster, recovery, resuming));

  await mapLimited(blank, AT_ONCE, ({ node, ...first }) =>
    log.step("apply", node.route.name, () => sendFirstConfig(cluster, node, first)),
  );
  await mapLimited(targets, AT_ONCE, ({ node }) => waitForApi(cluster, node));
  await recovery.record(await mapLimited(targets, AT_ONCE, ({ node }) => waitForIdentity(cluster, node)));
  await recovery.beforeBootstrap?.();
  await log.step("recover", undefined, async () => {
    const beforeRequest = () => writeFileAtomic(marker, stamp);
    if (await bootstrapOnce(cluster, undefined, { snapshot, beforeRequest, timeoutMs: TRANSFER_TIMEOUT_MS })) return;
    // Without the marker, the data came with a machine's disk, and the snapshot was not used.
    if (!existsSync(marker) || readFileSync(marker, "utf8") !== stamp)
      throw await hasData(
        targets.map(({ node }) => node),
        "One of",
      );
  });
  await log.step("verify", undefined, async () => {
    await mapLimited(targets, AT_ONCE, ({ node }) => waitForEtcdMember(cluster, node));
    await waitForKubernetes(cluster);
  });
  // The snapshot may be from before a CA was rotated.
  await republishAuthorities(cluster);
  await recovery.afterwards?.();
  rmSync(marker, { force: true });
}

/** Talos makes the id once it has mounted STATE, which may be after its API has opened. */
function waitForIdentity(cluster: Cluster, node: NodeClient): Promise<MachineIdentity> {
  const attempt = async () => {
    const identity = await new MachineFacts(node, "ours").identity();
    if (identity.id === undefined) throw new NotYet("it has none yet");
    return identity;
  };
  return cluster.wait(`the identity of ${node.label}`, "node", attempt, node);
}

/** Changes nothing. Gives the machines that wait for a config. */
async function preflight(cluster: Cluster, { targets, former, consent }: Recovery, resuming: boolean) {
  const holdsData = (node: NodeClient) =>
    cluster.wait(`${node.label} to show whether it has etcd data`, "node", () => isBootstrapped([node]), node);
  // First those that answer, so that a cluster which still runs is refused without waiting for the others.
  const everyone = [...targets.map(({ node }) => node), ...former];
  const answers = async (node: NodeClient) =>
    former.includes(node) ? !(await isGone(cluster, node)) : (await node.presence()).state === "ours";
  const answering = await Promise.all(everyone.map(answers));
  const requireNoData = async (nodes: readonly NodeClient[]) => {
    const suspects = nodes.filter((node) => !resuming || former.includes(node));
    const data = await Promise.all(suspects.map(holdsData));
    if (data.includes(true)) throw await hasData(suspects.filter((_, index) => data[index]));
  };
  await requireNoData(everyone.filter((_, index) => answering[index]));

  const reached = await Promise.all(
    targets.map(({ node, maintenanceAddress }) =>
      reachNode(cluster, node, "node", maintenanceAddress).catch((error: unknown) => {
        throw new TalosStackError(
          `${messageOf(error)}\nNothing was changed. Every control plane must answer, since one that does not may hold ` +
            "etcd data. Boot it, correct its address, or take it out of the spec.",
          { cause: error, code: "nothing-changed" },
        );
      }),
    ),
  );
  await requireNoData(
    targets.filter((_, index) => reached[index]!.state === "ours" && !answering[index]).map(({ node }) => node),
  );

  const blank = [];
  for (const [index, { node: own, render, fingerprint: expectedFingerprint, diskTraits }] of targets.entries()) {
    const presence = reached[index]!;
    if (presence.state !== "maintenance") continue;
    const node = presence.blank ?? own;
    const first = { config: await render(node.talosctl), fingerprint: presence.fingerprint, expectedFingerprint };
    requireFingerprint(node, first);
    await validateConfig(node.talosctl, first.config);
    blank.push({ node, ...first, installation: await planInstallation(cluster, node, first.config, diskTraits) });
  }
  await consent([
    ...blank.map(
      ({ node, fingerprint, installation }) =>
        `${node.label} is in maintenance mode (fingerprint ${fingerprint}). It gets the cluster's keys, and ${installation.effect}. ` +
        `Its config names the installer ${new MachineConfig(installation.config).installerImage ?? "(none)"}.`,
    ),
    ...former
      .filter((node) => !answering[everyone.indexOf(node)])
      .map(
        ({ label }) => `${label} does not answer and is taken to be lost. It must never boot with its old disk again.`,
      ),
    resuming
      ? "An earlier recovery from this snapshot is continued."
      : "etcd starts from the snapshot. What was written after it is lost.",
  ]);
  return blank;
}

async function hasData(nodes: readonly NodeClient[], lead = ""): Promise<Error> {
  const wipes = await mapLimited(nodes, AT_ONCE, async (node) => {
    const flags = `--graceful=false --reboot --system-labels-to-wipe ${await etcdVolumeOf(node)}`;
    return `\n  talos-stack talosctl -- reset --nodes ${node.route.address} ${flags}`;
  });
  return new InputError(
    `${lead} ${nodes.map(({ label }) => label).join(", ")} still has etcd data, so the snapshot was not restored: that would found a second cluster. `.trimStart() +
      "If etcd has a quorum, replace the lost nodes with pulumi up instead. If it has none, take a last " +
      `talos-stack backup, then wipe the data on each control plane that has any:${wipes.join("")}`,
  );
}
