import { installEntry } from "../boot-entry";
import { upgradeProblem } from "../config-checks";
import type { SimulatedNode } from "../node";
import { localEtcd } from "./etcd";
import { ApiError, type Message, type Methods } from "./protocol";

const POWERCYCLE = 1;

function pull(node: SimulatedNode, image: string): void {
  const { pullFails } = node.faults;
  if (image.endsWith(":missing") || (typeof pullFails === "function" ? pullFails(node.config!) : pullFails))
    throw new ApiError("NOT_FOUND", `failed to pull image "${image}": not found`);
  node.journal.record("pull", { image });
}

function refuseIfBusy(node: SimulatedNode): void {
  if (node.events.sequenceRunning) throw new ApiError("FAILED_PRECONDITION", "another sequence is already running");
}

/** Only the older upgrade call has this check. */
function checkEtcdForUpgrade(node: SimulatedNode): void {
  const refuse = (why: string) => new ApiError("UNKNOWN", `error validating etcd for upgrade: ${why}`);
  const { members, membersDown } = localEtcd(node);
  if (members.length === 2)
    throw refuse("etcd member count(2) is insufficient to maintain quorum if upgrade commences");
  if (membersDown > 0) throw refuse("etcd member is not healthy; all members must be healthy to perform an upgrade");
}

function install(node: SimulatedNode, image: string, api: "legacy" | "lifecycle"): void {
  if (!node.faults.keepsOldVersion) node.nextEntry = installEntry(node, image, api === "legacy");
}

const restart = (node: SimulatedNode, cause: string) => () => node.goDown(cause, node.simulator.timings.boot);

export const lifecycleMethods: Methods = {
  Reboot: {
    role: "os:operator",
    handle(node, { mode }) {
      node.journal.record("reboot", mode === POWERCYCLE ? { powercycle: true } : {});
      return { actorId: node.events.runSequence("reboot", restart(node, "reboot")) };
    },
  },
  Rollback: {
    handle(node) {
      if (!node.formerEntry) throw new ApiError("UNKNOWN", "cannot rollback to an empty fallback");
      node.journal.record("rollback");
      node.nextEntry = node.formerEntry;
      node.events.runSequence("reboot", restart(node, "rollback"));
    },
  },
  Shutdown: {
    role: "os:operator",
    handle(node, { force }) {
      node.journal.record("shutdown", { force });
      return { actorId: node.events.runSequence("shutdown", () => node.goDown("shutdown")) };
    },
  },
  Upgrade: {
    handle(node, { image, stage, force, rebootMode }) {
      refuseIfBusy(node);
      pull(node, image);
      if (node.isControlPlane && !force) checkEtcdForUpgrade(node);
      node.journal.record("upgrade", {
        image,
        api: "legacy",
        stage,
        force,
        ...(rebootMode === POWERCYCLE && { powercycle: true }),
      });
      const runInstaller = () => {
        const problem = upgradeProblem(node.version, image);
        if (problem) throw new Error(problem);
        install(node, image, "legacy");
      };
      const actorId = node.events.runSequence("upgrade", restart(node, "upgrade"), runInstaller);
      return { ack: "Upgrade request received", actorId };
    },
  },
  ImagePull: { role: "os:operator", handle: (node, { image }) => pull(node, image) },
  InstallerPull: {
    since: 13,
    role: "os:operator",
    handle(node, { image }) {
      pull(node, image);
      return [{ name: image }];
    },
  },
  LifecycleUpgrade: {
    since: 13,
    handle(node, { source: { image } }) {
      const problem = upgradeProblem(node.version, image);
      if (!problem) {
        node.journal.record("upgrade", { image, api: "lifecycle" });
        node.machinedLog.push(
          `\x1b[34mINFO\x1b[0m starting upgrade {"component": "machined", "installer_image": "${image}", "disk": "/dev/sda"}`,
          `\x1b[34mINFO\x1b[0m upgrade completed {"component": "machined", "exit_code": 0}`,
        );
        install(node, image, "lifecycle");
      }
      return [{ progress: { message: problem ?? `installed ${image}` } }, { progress: { exitCode: problem ? 1 : 0 } }];
    },
  },
  Reset: {
    handle(node, { graceful, reboot, partitions }) {
      const labels: string[] = partitions.map((partition: Message) => partition.label);
      if (node.hung && labels[0]) {
        const missing = `resource VolumeStatuses.block.talos.dev(runtime/${labels[0]}@undefined) doesn't exist`;
        throw new ApiError("UNKNOWN", `failed to get volume status with label "${labels[0]}": ${missing}`);
      }
      // Talos answers before it finds that another sequence holds the lock.
      if (node.events.sequenceRunning) return {};
      node.journal.record("reset", { graceful, reboot, labels });
      const leaveEtcd = () => {
        if (!graceful || !node.isControlPlane) return;
        localEtcd(node);
        node.etcd.leave();
      };
      const wipe = () => {
        // With its whole disk wiped, a machine has nothing to boot from.
        node.goDown("reset", reboot && labels.length > 0 ? node.simulator.timings.boot : Infinity);
        node.wipe(labels.length > 0 ? labels : ["STATE", "EPHEMERAL", "BOOT"]);
      };
      return { actorId: node.events.runSequence("reset", wipe, leaveEtcd) };
    },
  },
};
