import { sourceText } from "../manual";
import { code, table } from "./markdown";

const MEANINGS: Record<string, string> = {
  TALOS_STACK_TALOSCTL: "The path of talosctl, instead of the first on PATH.",
  TALOS_STACK_HELM: "The same for helm.",
  TALOS_STACK_SOPS: "The same for sops.",
  TALOS_STACK_RCLONE: "The same for rclone.",
  TALOS_STACK_PASSPHRASE: "Opens [encrypted files](encrypted-values.md).",
  TALOS_STACK_BACKUP_PASSPHRASE: "The passphrase that the stack had when a [backup](backups.md) was taken.",
  TALOS_STACK_SCRATCH: "A folder for a [decrypted snapshot](disaster-recovery.md#snapshots), instead of `/dev/shm`.",
  TALOS_STACK_TOKEN: "The token for [`join`](enrolment.md).",
  TALOS_STACK_SAVE_PLAN: "A file to which a preview writes [its plan](changes.md#the-plan).",
  TALOS_STACK_PLAN: "Such a file. An update refuses every harm that it lacks.",
  TALOS_STACK_NODE: "Set for a [probe's command](workloads.md#probes): the node whose turn it is.",
  TALOS_STACK_FORCE: "`1` lets projen overwrite edited managed files.",
  TALOS_STACK_ALLOW_QUORUM_LOSS: "`1` is `rollout.allowQuorumLoss` for a migrated program.",
  TALOS_STACK_SKIP_DRAIN: "`1` keeps a migrated project from contacting Kubernetes. Drain and delete Nodes yourself.",
  TALOS_STACK_ALLOW_RESET: "`1` lets a migrated program's destroy reset nodes while its secrets are protected.",
  TALOS_STACK_HOLD_RENEWAL: "`1` postpones a migrated program's certificate renewals.",
};

/** The runtime sets these for its own Commands. */
const INTERNAL = ["TALOS_STACK_CONVERSION", "TALOS_STACK_MACHINE", "TALOS_STACK_NODE_CONTEXT"];

export const documentedVariables = () => [...Object.keys(MEANINGS), ...INTERNAL].sort();

export const variablesInSource = () => [...new Set(sourceText().match(/\bTALOS_STACK_[A-Z_]+/g))].sort();

export const environmentSection = () => [
  "## Environment variables",
  table(
    ["Variable", "Meaning"],
    Object.entries(MEANINGS).map(([name, meaning]) => [code(name), meaning]),
  ),
];
