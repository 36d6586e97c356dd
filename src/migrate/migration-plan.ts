import { join, relative } from "node:path";
import { createTwoFilesPatch } from "diff";
import { parseDocument } from "yaml";
import { detectPackageManager } from "../project/package-managers";
import type { PackageManager } from "../project/package-managers";
import { describePlan, readIfPresent } from "../project/plan";
import type { Change } from "../project/plan";
import { RUNTIME_DIRECTORY } from "../project/runtime-package";
import type { CodeScope } from "../runtime/features/remnants/code-scope";
import { isNewerThanKnown, OTHER_STACKS } from "../runtime/formats/compat/provider-defaults";
import { InputError } from "../runtime/support/errors";
import { readTextFile } from "../runtime/support/files";
import { shortStackName } from "../runtime/support/project";
import { loadSettings } from "../runtime/talos/settings";
import { readPulumiProject } from "../runtime/tools/pulumi/project";
import { findTalosctl, requireContract } from "../runtime/tools/talosctl/binary";
import { planCode } from "./code-plan";
import { notePath } from "./migration-note";
import { nextPins, planPins } from "./pins";
import { selectStacks } from "./stack-preflight";
import type { StackToMigrate } from "./stack-preflight";
import { rewriteState } from "./state";
import { installedVersion } from "./undo/installed-packages";

export interface MigrationPlan {
  readonly scope: CodeScope;
  readonly manager: PackageManager;
  /** Whether the old program is still there to be previewed. */
  readonly isOld: boolean;
  /** All but MIGRATION.md, which names the backups and so follows them. */
  readonly changes: readonly Change[];
  readonly stacks: readonly (StackToMigrate & { readonly resourcePlan: readonly string[] })[];
  readonly otherStacks: readonly string[];
  readonly warnings: readonly string[];
}

/** Reads and checks everything, and writes nothing. Undefined when nothing is left to migrate. */
export async function planMigration(scope: CodeScope, codeOnly: boolean, named: readonly string[]) {
  const { directory } = scope;
  const code = await planCode(scope);
  if (!codeOnly && !readPulumiProject(directory)) {
    throw new InputError(
      `There is no Pulumi.yaml in ${directory}, so no stack can be migrated. ` +
        "Give the Pulumi project's folder, or pass --code-only for a library.",
    );
  }
  const settings = loadSettings(directory);
  const known = code.defaults ?? settings.migrated?.[OTHER_STACKS] ?? undefined;
  const { stacks, others } = codeOnly ? { stacks: [], others: [] } : await selectStacks(directory, named, known);
  if (!code.isOld && stacks.length === 0) return undefined;
  if (!code.isOld && !code.hasRuntime) {
    throw new InputError(
      `Stack ${stacks[0]!.stack} holds resources of the old Talos provider, but no code in ${directory} uses it. ` +
        "Check out the program that made them, or take the cluster over with create-talos-stack adopt.",
    );
  }

  const inStates = Object.fromEntries(stacks.map(({ stack, defaults }) => [shortStackName(stack), defaults]));
  const pins = nextPins(directory, code.defaults, inStates);
  const warnings = [...code.warnings];
  if (stacks.length > 0) {
    const talosctl = await findTalosctl(settings.talosctl);
    for (const name of Object.keys(inStates)) requireContract(talosctl, pins[name]!.contract);
    warnings.push(...talosctl.warnings);
  }
  for (const [name, { provider }] of Object.entries(inStates).filter(([, pin]) => isNewerThanKnown(pin.provider))) {
    const { contract, kubernetesVersion, installerImage } = pins[name]!;
    warnings.push(
      `Provider ${provider} is newer than this release knows. Stack ${name} gets the defaults ${contract}, Kubernetes ` +
        `${kubernetesVersion} and ${installerImage}. If the proof fails on them, give the right ones under "migrated" in talos-stack.json.`,
    );
  }
  if (pins[OTHER_STACKS] === null) {
    warnings.push(
      "No lock file gives a version of the provider whose defaults are known. No config renders until migrate reads it from a stack.",
    );
  }
  return {
    scope,
    manager: await detectPackageManager(scope.root),
    isOld: code.isOld,
    changes: [...code.changes, ...planPins(directory, pins)],
    stacks: stacks.map((stack) => ({ ...stack, resourcePlan: rewriteStack(stack).plan })),
    otherStacks: others,
    warnings,
  } satisfies MigrationPlan;
}

/** Done again after the install, because the state names the version of the command provider. */
export function rewriteStack({ plaintext, organization, directory }: StackToMigrate) {
  const main: unknown = parseDocument(readTextFile(readPulumiProject(directory)!.file)).get("main");
  const programDirectory = join(directory, typeof main === "string" ? main.replace(/[^/]*\.[cm]?[jt]s$/, "") : "");
  const commandVersion = installedVersion("@pulumi/command", directory);
  return rewriteState(plaintext, { organization, commandVersion, programDirectory });
}

/** With `withDiff`, the edits to the project's own files are shown in full. */
export function describeMigration(
  { scope: { directory }, changes, stacks }: MigrationPlan,
  withDiff: boolean,
): string[] {
  const isSdkRemoval = ({ action }: Change) => action === "remove";
  const removed = changes.filter(isSdkRemoval);
  const folder = removed[0]?.path.replace(/(sdks\/talos\/).*/, "$1");
  const note = notePath(directory);
  const files = [
    ...describePlan(changes.filter((change) => !isSdkRemoval(change))),
    ...(folder ? [`remove  ${folder} (${removed.length} files)`] : []),
    `${readIfPresent(note) ? "update" : "create"}  ${relative(directory, note)}`,
  ];
  const diffs = changes.flatMap((change) => {
    if (!withDiff || change.action === "remove" || change.path.includes(RUNTIME_DIRECTORY)) return [];
    const [before, after] = [readIfPresent(join(directory, change.path)) ?? "", Buffer.from(change.content)];
    const patch = createTwoFilesPatch(
      `a/${change.path}`,
      `b/${change.path}`,
      String(before),
      String(after),
      undefined,
      undefined,
      { context: 2 },
    );
    return [patch.slice(patch.indexOf("--- "))];
  });
  return [
    ...diffs,
    "Files:",
    ...files.map((line) => `  ${line}`),
    ...stacks.flatMap(({ stack, defaults, resourcePlan }) => [
      `Stack ${stack}, with the defaults of provider ${defaults.provider}:`,
      ...resourcePlan.map((line) => `  ${line}`),
    ]),
  ];
}
