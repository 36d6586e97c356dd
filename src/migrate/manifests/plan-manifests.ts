import { basename, join } from "node:path";
import { removeJson, setJson } from "../../project/json-edit";
import { detectPackageManager } from "../../project/package-managers";
import { pulumiRange } from "../../project/starter-files";
import { isWithin } from "../../runtime/features/remnants/code-scope";
import type { CodeScope } from "../../runtime/features/remnants/code-scope";
import { providerEntries } from "../../runtime/features/remnants/file-remnants";
import { declaresTalos, isOldProvider, tryPackageManifest } from "../../runtime/features/remnants/package-manifest";
import type { PackageManifest } from "../../runtime/features/remnants/package-manifest";
import type { Problem } from "../../runtime/support/errors";
import { tryParseJson } from "../../runtime/support/json";
import type { FileDrafts } from "../draft";
import { editPackageJson, planDependencies, planScripts, policyEntries } from "./package-json";
import type { ManifestPlan } from "./package-json";
import { editPnpmWorkspace } from "./pnpm-workspace";
import { editProjenDeps, editProjenRc, findProjenRc, isProjenManaged, manualProjenSteps } from "./projen-rc";
import { removeYaml } from "./yaml-edits";

/** Swaps the dependency in every file that declares it. `converted` are the scripts that now need the runtime. */
export async function planManifests(
  draft: FileDrafts,
  scope: CodeScope,
  runtimeFolder: string,
  converted: string[],
): Promise<Problem[]> {
  const manager = await detectPackageManager(scope.root);
  const sdkRange = manager !== "npm" && pulumiRange().startsWith("~") ? pulumiRange() : undefined;
  const deepestFirst = scope.packages.toSorted((a, b) => b.directory.length - a.directory.length);
  const owners = converted.map((path) => {
    const around = deepestFirst.filter(({ directory }) => isWithin(directory, path));
    return around.find(declaresTalos) ?? around[0];
  });
  const users = scope.packages.filter((m) => m === scope.main || declaresTalos(m) || owners.includes(m));
  const problems = users.flatMap((manifest) => {
    const scripts = manifest === scope.main ? planScripts(manifest, scope.directory) : {};
    const plan = { ...planDependencies(manifest, runtimeFolder, sdkRange), scripts };
    const isChanged = plan.remove.length + plan.set.length + Object.keys(scripts).length > 0;
    draft.edit(manifest.path, (text) => editPackageJson(text, plan));
    return isChanged && isProjenManaged(manifest) ? planProjen(draft, scope, manifest, plan) : [];
  });

  const isStillUsed = scope.neighbours.some(({ dependencies }) => dependencies.some(isOldProvider));
  const gone = isStillUsed ? [] : scope.providerNames;
  for (const manifest of [tryPackageManifest(join(scope.root, "package.json")), ...users]) {
    if (!manifest) continue;
    draft.edit(manifest.path, (text) => policyEntries(tryParseJson(text.trim()), gone).reduce(removeJson, text));
  }
  if (sdkRange && manager.startsWith("yarn"))
    draft.edit(join(scope.root, "package.json"), (text) => resolveSdk(text, sdkRange));
  draft.edit(join(scope.root, "pnpm-workspace.yaml"), (text) => editPnpmWorkspace(text, users, gone, sdkRange));
  for (const path of scope.files.filter((file) => /^Pulumi(\..+)?\.ya?ml$/.test(basename(file)))) {
    draft.edit(path, (text) =>
      providerEntries(text)
        .map((entry) => entry.path)
        .reduceRight(removeYaml, text),
    );
  }
  return problems;
}

/** Yarn would give `@pulumi/command` an SDK of its own: the newest, even where Node cannot run it. */
function resolveSdk(text: string, sdkRange: string): string {
  const { resolutions } = tryParseJson(text.trim()) as { resolutions?: Record<string, string> };
  return resolutions?.["@pulumi/pulumi"] ? text : setJson(text, ["resolutions", "@pulumi/pulumi"], sdkRange);
}

function planProjen(draft: FileDrafts, scope: CodeScope, manifest: PackageManifest, plan: ManifestPlan): Problem[] {
  const rc = findProjenRc([manifest.directory, scope.root]);
  const edited = rc && editProjenRc(rc, draft.read(rc)!, plan);
  if (!rc || edited === undefined) {
    const message = "projen writes package.json, and no sure place for the new dependencies was found in its rc file.";
    return [{ file: rc ?? manifest.path, line: 1, message, fix: manualProjenSteps(plan) }];
  }
  draft.write(rc, edited);
  draft.edit(join(manifest.directory, ".projen/deps.json"), (text) => editProjenDeps(text, plan));
  return [];
}
