// Where backups are: in the project's folder, and at `backup.destination`.
import { existsSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { isChosenReason, parseBackupName } from "../../formats/backup-file";
import { TRANSFER_TIMEOUT_MS } from "../../operations/snapshots/download";
import { InputError, TalosStackError } from "../../support/errors";
import { withPrivateDirectory } from "../../support/private-files";
import { organizationOf, shortStackName } from "../../support/project";
import { loadSettings } from "../../talos/settings";
import { requirePulumiProject } from "../../tools/pulumi/project";
import { below, copyFiles, listFiles } from "../../tools/rclone";

export interface StoredBackup {
  /** What `--verify`, `restore` and `recover` take. */
  readonly path: string;
  /** The stack's folder, which is `STACK` or `STACK@ORGANIZATION`. */
  readonly folder: string;
  readonly time: Date;
  readonly reason: string;
  readonly isSnapshot: boolean;
  readonly isSent: boolean;
}

/** rclone's `remote:path`. */
const REMOTE = /^[^/:]+:|^:\w/;

/**
 * The project's backups, or a stack's, the oldest first. It needs no backend, which may be what was lost. With
 * `onFailure`, a destination that cannot be listed leaves those on this machine.
 */
export async function listBackups(
  directory: string,
  stack?: string,
  onFailure?: (error: unknown) => undefined,
): Promise<StoredBackup[]> {
  const { destination } = loadSettings(directory).backup;
  const local = join(directory, "backups");
  const homes = [
    {
      root: local,
      isSent: false,
      paths: existsSync(local) ? readdirSync(local, { recursive: true, encoding: "utf8" }) : [],
    },
  ];
  if (destination !== undefined) {
    const root = below(destination, requirePulumiProject(directory).name);
    const files = await listFiles(root, 2).catch(onFailure);
    homes.push({ root, isSent: true, paths: [...(files?.keys() ?? [])] });
  }
  const isWanted = (folder: string) => {
    const [name, organization] = folder.split("@");
    const wanted = stack && organizationOf(stack)?.toLowerCase();
    return !stack || (name === shortStackName(stack) && (!wanted || !organization || wanted === organization));
  };
  return homes
    .flatMap(({ root, isSent, paths }) =>
      paths.flatMap((path) => {
        const [folder, found] = [dirname(path), parseBackupName(basename(path))];
        if (!found || !isWanted(folder)) return [];
        const { time, reason, isSnapshot } = found;
        return { path: below(root, path), folder, time, reason, isSnapshot, isSent };
      }),
    )
    .sort((a, b) => +a.time - +b.time || a.path.localeCompare(b.path));
}

/** The newest backup that `talos-stack backup` took. With a destination, it is the newest one that arrived there. */
export async function newestBackup(directory: string, stack: string): Promise<string> {
  const { destination } = loadSettings(directory).backup;
  const states = (await listBackups(directory, stack)).filter(
    ({ reason, isSnapshot, isSent }) => isChosenReason(reason) && !isSnapshot && isSent === (destination !== undefined),
  );
  if (states.length > 0) return states.at(-1)!.path;
  throw new InputError(
    `Stack ${stack} has no backup in ${destination ?? join(directory, "backups")}. Take one with talos-stack backup.`,
  );
}

export interface Fetched {
  /** On this machine. */
  readonly path: string;
  /** Puts the files' own places back into a text that names their copies. */
  readonly shown: (text: string) => string;
}

/**
 * Gives `work` a backup on this machine. `given` is a file, rclone's `remote:path`, or the bare name of one of the
 * project's backups. A copy stays encrypted, and is removed afterwards.
 */
export async function withBackup<T>(
  given: string,
  { directory, withSnapshots }: { directory: string; withSnapshots: boolean },
  work: (backup: Fetched) => Promise<T>,
): Promise<T> {
  const place = await locate(given, directory);
  if (existsSync(place) || !REMOTE.test(place)) return work({ path: place, shown: (text) => text });
  const name = /[^/:]*$/.exec(place)![0];
  const folder = place.slice(0, place.length - name.length);
  const names = [...(await listFiles(folder)).keys()];
  if (!names.includes(name)) {
    throw new InputError(`${place} is not a file there. talos-stack backup --list shows the backups that exist.`);
  }
  const own = parseBackupName(name);
  const parts = names.filter((other) => {
    const part = parseBackupName(other);
    return withSnapshots && own?.isSnapshot === false && part?.isSnapshot && +part.time === +own.time;
  });
  return withPrivateDirectory(async (copies) => {
    const shown = (text: string) => text.replaceAll(`${copies}/`, () => folder);
    await copyFiles(folder, copies, [name, ...parts], TRANSFER_TIMEOUT_MS);
    return work({ path: join(copies, name), shown }).catch((error: unknown) => {
      if (error instanceof TalosStackError) error.message = shown(error.message);
      throw error;
    });
  }, tmpdir());
}

async function locate(given: string, directory: string): Promise<string> {
  if (existsSync(given) || !parseBackupName(given)) return given;
  const local = join(directory, "backups");
  const folders = existsSync(local) ? readdirSync(local) : [];
  // Before the destination is asked, which may be down.
  const here = folders.map((folder) => join(local, folder, given)).find(existsSync);
  return here ?? (await listBackups(directory)).find(({ path }) => basename(path) === given)?.path ?? given;
}
