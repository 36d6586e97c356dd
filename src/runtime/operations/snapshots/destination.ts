// `backup.destination`: a second home for backups, which outlives the machine that took them.
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { messageOf, TalosStackError } from "../../support/errors";
import { organizationOf, shortStackName } from "../../support/project";
import { readPulumiProject } from "../../tools/pulumi/project";
import type { StackPlace } from "../../tools/pulumi/project";
import { below, copyFiles, deleteFiles, listFiles } from "../../tools/rclone";
import { staleAmong } from "./retention";

/** `PROJECT/STACK` or `PROJECT/STACK@ORGANIZATION`, so that stacks which share a bucket never prune each other. */
export function folderAt(destination: string, { directory, stack }: StackPlace): string {
  const project = stack.split("/").at(-3) ? stack.split("/").at(-2)! : readPulumiProject(directory)?.name;
  const organization = organizationOf(stack)?.toLowerCase();
  const own = shortStackName(stack) + (organization ? `@${organization}` : "");
  return below(destination, `${project ?? basename(directory)}/${own}`);
}

export interface Upload {
  /** In one folder, and encrypted whole. The last goes only once the others are there. */
  readonly paths: readonly string[];
  /** Files in that folder which an earlier upload may have missed. */
  readonly earlier?: readonly string[];
  readonly keep: number;
  readonly written: Date;
  readonly timeoutMs: number;
}

/** Sends files, and drops old ones only once the new ones are seen to be there. Gives a warning if that fails. */
export async function sendTo(folder: string, upload: Upload): Promise<string | undefined> {
  const { paths, earlier = [], keep, written, timeoutMs } = upload;
  // First, since it fails soonest when the remote is down.
  const before = await listFiles(folder);
  const stale = staleAmong(
    [...new Set([...before.keys(), ...[...paths, ...earlier].map((path) => basename(path))])],
    keep,
    written,
  );
  const isIn = (files: Map<string, number>) => (path: string) => files.get(basename(path)) === statSync(path).size;
  const missed = earlier.filter((path) => !stale.includes(basename(path)) && !isIn(before)(path));
  for (const batch of [paths.slice(0, -1), paths.slice(-1), missed]) {
    const names = batch.map((path) => basename(path));
    if (names.length > 0) await copyFiles(dirname(batch[0]!), folder, names, timeoutMs);
  }
  // rclone also succeeds when a variable such as RCLONE_DRY_RUN has it copy nothing.
  const after = await listFiles(folder);
  const absent = [...paths, ...missed].find((path) => !isIn(after)(path));
  if (absent) throw new TalosStackError(`rclone reported no failure, but ${basename(absent)} is not there whole.`);
  return deleteFiles(
    folder,
    stale.filter((name) => after.has(name)),
  ).then(
    () => undefined,
    (error: unknown) => `Old backups in ${folder} were not removed. ${messageOf(error)}`,
  );
}
