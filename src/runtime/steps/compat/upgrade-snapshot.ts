// Each node's upgrade is a Command of its own. They share one snapshot, or the later ones would prune the first.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { hashOfCa } from "../../formats/compat/requests";
import type { MachineRequest } from "../../formats/compat/requests";
import type { Cluster } from "../../operations/cluster";
import { snapshotBeforeUpgrade } from "../../operations/upgrade-cluster";
import { writeFileAtomic } from "../../support/files";
import { sha256, tryParseJson } from "../../support/json";
import { workDirectory } from "../../support/project";

/** Steps towards one version belong to one upgrade while no longer pause lies between them. */
const LONGEST_PAUSE_MS = 30 * 60_000;

interface UpgradeNote {
  readonly version: 1;
  readonly target: string;
  readonly snapshot: string;
  readonly lastStep: number;
}

export async function withUpgradeSnapshot(
  cluster: Cluster,
  { stack, credentials }: MachineRequest,
  target: string,
  upgrade: () => Promise<void>,
): Promise<void> {
  const file = join(workDirectory(stack), `upgrade-${sha256(hashOfCa(credentials.ca)).slice(0, 16)}.json`);
  const note = existsSync(file) ? (tryParseJson(readFileSync(file, "utf8")) as UpgradeNote | undefined) : undefined;
  const goesOn =
    note?.version === 1 &&
    note.target === target &&
    Date.now() - note.lastStep < LONGEST_PAUSE_MS &&
    existsSync(note.snapshot);
  const snapshot = goesOn
    ? note.snapshot
    : await cluster.log.step("snapshot", undefined, () => snapshotBeforeUpgrade(cluster, target));
  const noteStep = () =>
    writeFileAtomic(file, JSON.stringify({ version: 1, target, snapshot, lastStep: Date.now() } satisfies UpgradeNote));
  noteStep();
  await upgrade().finally(noteStep);
}
