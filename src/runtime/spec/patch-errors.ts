// Has talosctl render and validate one config, and blames each error on the patch that brings it in.
import type { Problem } from "../support/errors";
import { MachineConfig } from "../talos/machine-config";
import type { Role } from "../talos/node";
import { patchConfig } from "../tools/talosctl/configs";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { foreignFileIn } from "./foreign-files";
import type { NodePlan } from "./node-plan";
import { adviceFor, controlPlaneDeleteIn, lineOfError } from "./patch-advice";
import { pastedIn, problemIn, syntaxProblems } from "./patches";
import type { Patch } from "./patches";
import { overrides } from "./rendered/losses";

export interface PatchError extends Problem {
  /** None if the config is invalid before any patch. */
  readonly patch?: Patch;
}

export interface PatchAttempt {
  readonly unpatched: MachineConfig;
  /** If all patches apply, valid or not. */
  readonly config?: MachineConfig;
  readonly errors: readonly PatchError[];
  /** talosctl's own. */
  readonly warnings: readonly string[];
}

export async function tryRendering(
  talosctl: Talosctl,
  contract: string,
  node: NodePlan,
  bases: Record<Role, string>,
): Promise<PatchAttempt> {
  const errors: PatchError[] = node.patches.flatMap(syntaxProblems);
  const patches = node.patches.filter((patch) => syntaxProblems(patch).length === 0);
  node.patches.forEach(({ text, secret }) => talosctl.masker.addYaml(text, secret));
  const unpatched = new MachineConfig(await patchConfig(talosctl, bases[node.role], node.generated));
  const judge = async (text: string) => {
    const config = text === unpatched.text ? unpatched : new MachineConfig(text);
    const verdict = await validate(talosctl, text);
    const errors = [...verdict.errors, ...overrides(unpatched, config, patches)];
    return { config, warnings: verdict.warnings, errors };
  };
  const texts = patches.map(({ text }) => text);
  const whole = await patchConfig(talosctl, unpatched.text, texts).then(judge, () => undefined);
  if (whole?.errors.length === 0) return { ...whole, unpatched, errors };

  const blame = (patch: Patch, error: string) => ({
    ...problemIn(patch, lineOfError(patch.text, error), error, adviceFor(error, contract, node.role, patch.text)),
    patch,
  });
  // A later patch may mend what an earlier one breaks, so only the errors that last count.
  const origins = new Map<string, Patch | undefined>(
    (await judge(unpatched.text)).errors.map((error) => [error, undefined]),
  );
  let { text } = unpatched;
  for (const patch of patches) {
    try {
      text = await patchConfig(talosctl, text, [patch.text]);
    } catch (error) {
      if (!(error instanceof TalosctlError)) throw error;
      const pasted = pastedIn(patch.text);
      if (pasted) errors.push({ ...problemIn(patch, pasted.line, pasted.message, pasted.fix), patch });
      const known =
        foreignFileIn(patch.text) ??
        (node.role === "worker" && error.detail.includes("lookup failed")
          ? controlPlaneDeleteIn(patch.text, new MachineConfig(text), new MachineConfig(bases.controlplane))
          : undefined);
      errors.push(
        known
          ? { ...problemIn(patch, known.line, known.message, known.fix), patch }
          : blame(patch, error.detail.replace(/\ngoroutine [\s\S]*/, "")),
      );
      continue;
    }
    const current = (await judge(text)).errors;
    for (const error of [...origins.keys()].filter((earlier) => !current.includes(earlier))) origins.delete(error);
    for (const error of current.filter((added) => !origins.has(added))) origins.set(error, patch);
  }
  for (const [error, patch] of origins) {
    const message = `The config of a ${node.role} node is not valid: ${error}`;
    errors.push(patch ? blame(patch, error) : { message, fix: "Correct that setting in the spec." });
  }
  return { unpatched, config: whole?.config, errors, warnings: [] };
}

/** Not `--strict`, which also refuses what is merely deprecated. */
async function validate(talosctl: Talosctl, content: string): Promise<{ errors: string[]; warnings: string[] }> {
  const { code, stderr } = await talosctl.call(["validate", "--config", { content }, "--mode", "metal"]);
  const warnings = [...stderr.matchAll(/^WARNING: (.*)/gm)].map(([, line]) => line!);
  if (code === 0) return { errors: [], warnings };
  const detail = stderr.replace(/^WARNING: .*\n?/gm, "").trim() || `talosctl validate ended with ${code ?? "a signal"}`;
  const listed = [...detail.matchAll(/^\s*\* (.*)/gm)]
    .map(([, line]) => line!)
    .filter((line) => !/errors? occurred:$/.test(line));
  return { errors: listed.length > 0 ? listed : [detail], warnings };
}
