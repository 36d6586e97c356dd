import { readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import {
  backupName,
  encodeBackup,
  isChosenReason,
  makeBackupDirectory,
  parseBackupName,
  STANDALONE_VERSION,
  writeBackup,
} from "../../formats/backup-file";
import type { BackupHeader, BackupSubject } from "../../formats/backup-file";
import { folderAt, sendTo } from "../../operations/snapshots/destination";
import { TRANSFER_TIMEOUT_MS } from "../../operations/snapshots/download";
import type { SnapshotOptions } from "../../operations/snapshots/etcd-snapshot";
import { pruneBackups } from "../../operations/snapshots/retention";
import { wasBootstrapped } from "../../stack/cluster-entries";
import { isOwnCommand } from "../../stack/renamed-state";
import { clustersIn } from "../../stack/stack-cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { hasCode, InputError, messageOf, TalosStackError } from "../../support/errors";
import { sha256OfFile } from "../../support/files";
import { loadSettings } from "../../talos/settings";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import { checkRecipients, writeAgeFile } from "../../tools/age/recipient-cipher";
import { exportStack } from "../../tools/pulumi/cli";
import { hasCiphertext } from "../../tools/pulumi/decrypt";
import { qualifiedName, requirePulumiProject } from "../../tools/pulumi/project";
import { readSecretConfig, stackConfigFile } from "../../tools/pulumi/stack-config";
import { resourcesOf } from "../../tools/pulumi/state";
import type { StackState } from "../../tools/pulumi/state";
import { Talosctl } from "../../tools/talosctl/talosctl";
import { connectTo } from "../open-cluster";
import { saveBestSnapshot } from "./best-snapshot";
import { keyOf } from "./backup-key";
import { exportPlaintext } from "./stack-backup";
import type { StackPlace } from "../../tools/pulumi/project";

export interface BackupOptions {
  /** Contacts no node. Without the stack's key it still saves the state, whose secrets then stay encrypted. */
  readonly stateOnly?: boolean;
  /** For a backup that will leave this machine. */
  readonly requireRecipients?: boolean;
  /** `backup.keep` backups of each reason are kept. */
  readonly reason?: string;
}

export interface BackupResult {
  readonly path: string;
  readonly header: BackupHeader;
  readonly snapshots: readonly string[];
  /** Why a cluster's snapshot is missing. The state is saved all the same. */
  readonly failures: readonly string[];
  readonly warnings: readonly string[];
  /** Its path at `backup.destination`. */
  readonly sent?: string;
  /** Why it is not there. It is saved on this machine all the same. */
  readonly unsent?: string;
}

type BackupNotes = Record<"snapshots" | "failures" | "warnings", string[]>;

const ADD_RECIPIENTS = `Make a key with age-keygen, and put its public half (age1...) in backup.recipients in ${SETTINGS_FILE}.`;
const STAND_ALONE = `With recipients, a backup needs only an age key. ${ADD_RECIPIENTS}`;

/** The key of a cluster's snapshot among a backup's parts. */
export const snapshotPart = (cluster: StackCluster): string => `etcd:${cluster.resourceName}`;

/** Saves the stack's state and a snapshot of each cluster's etcd, and drops the backups beyond `backup.keep`. */
export async function takeBackup(place: StackPlace, options: BackupOptions = {}): Promise<BackupResult> {
  const { directory } = place;
  const { recipients, keep, destination } = loadSettings(directory).backup;
  const reason = (options.reason ?? "manual").trim().toLowerCase();
  if (!isChosenReason(reason)) throw new InputError("--reason takes one word of up to 32 letters and digits.");
  if (options.requireRecipients && recipients.length === 0) {
    throw new InputError(`No backup was taken, since it would not be encrypted whole. ${ADD_RECIPIENTS}`);
  }
  await checkRecipients(recipients);
  const project = requirePulumiProject(directory).name;
  const [stored, stack] = await Promise.all([exportStack(place.stack, { cwd: directory }), qualifiedName(place)]);
  const subject = { directory, project, stack, reason, parts: {}, time: new Date() };
  const notes: BackupNotes = { snapshots: [], failures: [], warnings: [] };

  const takesSnapshots = !options.stateOnly && resourcesOf(stored).some(isOwnCommand);
  let plain: StackState | undefined;
  try {
    if (takesSnapshots || recipients.length > 0) plain = await exportPlaintext(place);
  } catch (error) {
    notes[takesSnapshots ? "failures" : "warnings"].push(messageOf(error));
  }
  const folder = makeBackupDirectory(directory, stack);
  let saved: Pick<BackupResult, "path" | "header">;
  try {
    if (plain && takesSnapshots) await takeSnapshots(clustersIn(resourcesOf(plain)), subject, notes);
    if (recipients.length === 0) {
      saved = writeBackup(stored, subject);
    } else {
      const { text, header } = encodeBackup(plain ?? stored, subject, plain && (await secretConfig(place, notes)));
      saved = { path: join(folder, `${backupName(subject.time, reason)}.age`), header };
      await writeAgeFile(saved.path, Readable.from([Buffer.from(text)]), recipients);
    }
  } catch (error) {
    notes.snapshots.forEach((path) => rmSync(path, { force: true }));
    throw new TalosStackError(`No backup was taken, and the earlier ones are kept. ${messageOf(error)}`, {
      cause: error,
    });
  }
  if (saved.header.version !== STANDALONE_VERSION && hasCiphertext(stored)) {
    const remedy =
      recipients.length > 0 ? "To make one that needs only an age key, take it with that at hand." : STAND_ALONE;
    notes.warnings.push(`This backup opens only with ${keyOf(stored)}. ${remedy}`);
  }
  const written = new Date(saved.header.createdAt);
  pruneBackups(folder, keep, written);
  const others = readdirSync(folder).flatMap((name) => parseBackupName(name) ?? []);
  const ahead = others.findLast(({ time }) => time > new Date());
  if (ahead) {
    notes.warnings.push(
      `${ahead.name} is named after the present time. Such files are kept and not counted. Check this machine's clock.`,
    );
  }
  const result = { path: saved.path, header: saved.header, ...notes };
  if (destination === undefined) return result;
  if (recipients.length === 0) return { ...result, unsent: `It is not encrypted whole. ${ADD_RECIPIENTS}` };

  const remote = folderAt(destination, { directory, stack });
  const paths = [...notes.snapshots, saved.path];
  const earlier = others
    .map(({ name }) => join(folder, name))
    .filter((path) => path.endsWith(".age") && !paths.includes(path));
  try {
    const warning = await sendTo(remote, { paths, earlier, keep, written, timeoutMs: TRANSFER_TIMEOUT_MS });
    if (warning) notes.warnings.push(warning);
    return { ...result, sent: `${remote}/${basename(saved.path)}` };
  } catch (error) {
    return { ...result, unsent: messageOf(error) };
  }
}

/** The state matters more than the config, which can be set again. */
function secretConfig(place: StackPlace, { warnings }: BackupNotes): Promise<Record<string, string>> {
  return readSecretConfig(place).catch((error: unknown) => {
    warnings.push(`The secrets in ${stackConfigFile(place)} are not in this backup: ${messageOf(error)}`);
    return {};
  });
}

/** Adds each to the subject's parts. A full disk ends the backup, and any other failure only costs the snapshot. */
async function takeSnapshots(clusters: readonly StackCluster[], subject: Required<BackupSubject>, notes: BackupNotes) {
  for (const cluster of clusters) {
    const absence = whyNoEtcd(cluster);
    if (absence) {
      notes.warnings.push(absence);
      continue;
    }
    const reason = clusters.length > 1 ? `${subject.reason}-${cluster.resourceName}` : subject.reason;
    try {
      const path = await snapshotOf(cluster, { ...subject, reason, isPart: true }, notes.warnings);
      notes.snapshots.push(path);
      subject.parts[snapshotPart(cluster)] = { file: basename(path), sha256: await sha256OfFile(path) };
    } catch (error) {
      if (hasCode(error, "disk-full")) throw error;
      notes.failures.push(`Cluster ${cluster.clusterName}: ${messageOf(error)}`);
    }
  }
}

/**
 * Why a cluster has no etcd to take a snapshot of. Such a backup still succeeds, since a pipeline would otherwise never
 * run the update that mends the cause.
 */
function whyNoEtcd({ entries, nodes, clusterName }: StackCluster): string | undefined {
  if (!entries) return undefined;
  if (entries.bootstrap) {
    // Between an adoption and its first up.
    if (nodes.length > 0) return undefined;
    return "The stack has recorded no node yet, so there is no etcd snapshot until after the next up.";
  }
  if (!wasBootstrapped(entries)) return `Cluster ${clusterName} is not bootstrapped yet, so there is no etcd snapshot.`;
  if (nodes.some(({ role }) => role === "controlplane")) return undefined;
  return `A destroy that stopped halfway has dropped the control planes of ${clusterName} from the stack, so there is no etcd snapshot.`;
}

async function snapshotOf(cluster: StackCluster, options: StackPlace & SnapshotOptions, warnings: string[]) {
  const routes = cluster.nodes.filter(({ role }) => role === "controlplane").map(({ route }) => route);
  const controlPlanes = connectTo(await Talosctl.open(options.directory), cluster, options).clients(routes);
  const { path, warning } = await saveBestSnapshot(controlPlanes, options);
  if (warning) warnings.push(warning);
  return path;
}
