// What can be told from the project's files alone, with throwaway secrets.
import { checkPatches } from "../spec/check-patches";
import type { PartialSpec } from "../spec/checks";
import { STAND_IN_ENDPOINT, standInHost } from "../spec/from-code";
import { loadSpec, locateInSpec, readSpec } from "../spec/load";
import type { SpecLocation } from "../spec/load";
import { configSettingsOf, patchTextsOf, planNodes } from "../spec/node-plan";
import { probeFindings } from "../spec/probe-checks";
import { checkValues } from "../spec/releases/sealed-values";
import { nodeSchema, specSchema } from "../spec/schema";
import type { Spec } from "../spec/schema";
import { unlockPatches } from "../spec/unlock";
import { requireTemplates } from "../spec/user-patches";
import { InputError, ProblemsError } from "../support/errors";
import type { Problem } from "../support/errors";
import { likelyWord } from "../support/suggest";
import { minorOf } from "../support/versions";
import { NEWEST_CONTRACT, NEWEST_TALOS, OLDEST_CONTRACT, releaseOf } from "../talos/support-matrix";
import { requireContract } from "../tools/talosctl/binary";
import { generateConfig, throwawaySecrets, patchConfig } from "../tools/talosctl/configs";
import { Talosctl } from "../tools/talosctl/talosctl";

export interface Validation {
  readonly file: string;
  readonly nodes: string[];
  readonly problems: Problem[];
  readonly warnings: string[];
}

/** `unlock` is for a caller that has no keys. */
export async function validateSpec(
  location: SpecLocation,
  unlock: (spec: Spec) => Spec | Promise<Spec> = unlockPatches,
): Promise<Validation> {
  const { file, valid, problems } = readSpec(location);
  const result: Validation = { file, nodes: Object.keys(valid.nodes), problems, warnings: [] };
  const spec = completed(valid);
  if (!spec) return result;
  if (!releaseOf(spec.talosVersion))
    result.warnings.push(
      `Talos ${spec.talosVersion} is outside the support matrix, so its Kubernetes range is not checked.`,
    );
  const known = new Set(problems.map((problem) => JSON.stringify(problem)));
  const add = (found: readonly Problem[]) => problems.push(...found.filter((one) => !known.has(JSON.stringify(one))));
  try {
    const talosctl = await Talosctl.open(location.directory);
    requireContract(talosctl.binary, spec.contract);
    result.warnings.push(...talosctl.binary.warnings);
    const unlocked = requireTemplates(await unlock(spec), result.warnings);
    const found = await checkPatches(talosctl, unlocked, planNodes(unlocked));
    result.warnings.push(...found.warnings);
    add(found.problems);
    add((await probeFindings(spec)).map((finding) => locateInSpec(file, finding)));
    if (unlock === unlockPatches) result.warnings.push(...(await checkValues(spec)));
  } catch (error) {
    if (error instanceof ProblemsError) add(error.problems);
    else if (problems.length === 0 || !(error instanceof InputError)) throw error;
    else result.warnings.push(`The patches were not checked: ${error.message}`);
  }
  return result;
}

/** Fills in the invalid parts of a faulty spec, so that its patches can be checked in the same run. */
function completed({ nodes, ...valid }: PartialSpec): Spec | undefined {
  if (!valid.contract || minorOf(valid.contract) < OLDEST_CONTRACT || minorOf(valid.contract) > NEWEST_CONTRACT)
    return undefined;
  const defined = (object: object) =>
    Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
  const kubernetesVersion = (releaseOf(valid.contract) ?? releaseOf(NEWEST_TALOS)!).defaultKubernetes;
  const defaults = {
    version: 1,
    name: "cluster",
    endpoint: STAND_IN_ENDPOINT,
    talosVersion: `${valid.contract}.0`,
    kubernetesVersion,
  };
  const usable = Object.entries(nodes).filter(
    ([name, { role }]) => role && specSchema.shape.nodes.keyType.safeParse(name).success,
  );
  const filled = usable.map(
    ([name, node]) => [name, nodeSchema.parse({ address: standInHost("node"), ...defined(node) })] as const,
  );
  return specSchema.safeParse({ ...defaults, ...defined(valid), nodes: Object.fromEntries(filled) }).data;
}

export async function renderMasked(
  location: SpecLocation,
  name: string,
): Promise<{ config: string; warnings: string[] }> {
  const left: string[] = [];
  const spec = requireTemplates(await unlockPatches(loadSpec(location)), left);
  const node = planNodes(spec).find((candidate) => candidate.name === name);
  if (!node) {
    const likely = likelyWord(name, Object.keys(spec.nodes));
    throw new InputError(
      `The spec has no node ${name}. ${likely ? `Did you mean ${likely}?` : `It has: ${Object.keys(spec.nodes).slice(0, 20).join(", ")}.`}`,
    );
  }
  const talosctl = await Talosctl.open(location.directory);
  const bundle = await throwawaySecrets(talosctl, spec.contract);
  const { problems, warnings } = await checkPatches(talosctl, spec, [node], bundle);
  if (problems.length > 0) throw new ProblemsError(problems);
  const base = await generateConfig(talosctl, bundle, node.role, configSettingsOf(spec));
  const config = talosctl.masker.maskConfig(await patchConfig(talosctl, base, patchTextsOf(node)));
  return { config, warnings: [...left, ...warnings] };
}
