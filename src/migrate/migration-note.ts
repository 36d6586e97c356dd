import { join, relative } from "node:path";
import { commandsOf } from "../project/package-managers";
import type { PackageManager } from "../project/package-managers";
import type { Change } from "../project/plan";
import { render } from "../project/templates";
import type { ProviderDefaults } from "../runtime/formats/compat/provider-defaults";
import { OLDEST_PULUMI, OLDEST_TALOSCTL, SUPPORT_MATRIX, TALOSCTL_PLATFORMS } from "../runtime/talos/support-matrix";
import { FileDrafts } from "./draft";

const MARKER = "<!-- Written by create-talos-stack migrate.";
const ROW = /^\| `(.+?)` \| (.+?) \| (.+?) \| (.+?) \| `(.+?)` \|\r?$/gm;

export interface NoteValues {
  readonly directory: string;
  readonly manager: PackageManager;
  readonly journal: string;
  readonly stacks: readonly { stack: string; defaults: ProviderDefaults; backup: string }[];
}

/** A MIGRATION.md of the project's own is left alone. */
export function notePath(directory: string): string {
  const path = join(directory, "MIGRATION.md");
  return (new FileDrafts().read(path)?.includes(MARKER) ?? true) ? path : join(directory, "MIGRATION.talos-stack.md");
}

/** The note is the one list of migrated stacks that git holds, so stacks from other checkouts stay in it. */
export function stacksInNote(directory: string) {
  const rows = [...(new FileDrafts().read(notePath(directory)) ?? "").matchAll(ROW)];
  return rows.map(([, stack, provider, contract, kubernetes, backup]) => ({
    stack: stack!,
    provider,
    contract,
    kubernetes,
    backup,
  }));
}

export function planNote({ directory, manager, journal, stacks }: NoteValues): Change[] {
  const rows = [
    ...stacksInNote(directory).filter((row) => !stacks.some(({ stack }) => stack === row.stack)),
    ...stacks.map(({ stack, defaults: { provider, contract, kubernetesVersion }, backup }) => ({
      stack,
      provider,
      contract,
      kubernetes: kubernetesVersion,
      backup: relative(directory, backup),
    })),
  ];
  const draft = new FileDrafts();
  const values = {
    stacks: rows,
    exec: commandsOf(manager).exec,
    journal: relative(directory, journal),
    oldestPulumi: OLDEST_PULUMI,
    platforms: TALOSCTL_PLATFORMS.join(", "),
    talosctls: SUPPORT_MATRIX.map(({ talos }) => talos).filter((minor) => minor >= OLDEST_TALOSCTL),
  };
  draft.write(notePath(directory), render("migration/MIGRATION.md", values));
  return draft.changes(directory);
}
