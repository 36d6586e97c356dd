// The operator's patches for a node, with its variables filled in.
import { ProblemsError } from "../support/errors";
import type { Problem } from "../support/errors";
import { distinct, isEmptyPatch, listNames, problemIn, syntaxProblems, toPatch } from "./patches";
import type { Patch } from "./patches";
import { poolOf } from "./pools";
import type { Spec } from "./schema";
import { fillTemplate, levelsOf } from "./templates";
import type { Gap } from "./templates";

export function writtenPatchesOf(spec: Spec, name: string): Patch[] {
  const { role, pool, patches } = spec.nodes[name]!;
  const lists = {
    "patches.all": spec.patches.all,
    [`patches.${role}`]: spec.patches[role],
    [`pools.${pool}.patches`]: poolOf(spec.pools, pool)?.patches,
    [`nodes.${name}.patches`]: patches,
  };
  return Object.entries(lists)
    .flatMap(([path, list]) => (list ?? []).map((value, index) => toPatch(value, `${path}[${index}]`)))
    .filter(({ text }) => !isEmptyPatch(text));
}

/** One that is not YAML stays as it is, for the checks that every patch gets. */
const canBeFilled = (patch: Patch) => patch.template && !patch.encrypted && syntaxProblems(patch).length === 0;

/**
 * In the order in which they apply. A template is left out while it lacks a value that only the program has, like a
 * patch from code. One that needs encrypted variables gives their ciphertext, like an encrypted patch.
 */
export function userPatchesOf(spec: Spec, name: string): Patch[] {
  return writtenPatchesOf(spec, name).flatMap((written) => {
    if (!canBeFilled(written)) return written;
    const { patch, problems, sealed } = fillTemplate(written, spec, name);
    if (problems.length > 0 || levelsOf(spec, name).some((level) => level.problems.length > 0))
      throw new ProblemsError(inspectTemplates(spec).problems);
    return patch ?? sealed ?? [];
  });
}

export interface TemplateInspection {
  readonly problems: Problem[];
  /** The first place in each template, for each cause, where a value is missing. */
  readonly gaps: { readonly template: Patch; readonly gap: Gap }[];
}

/** Each problem once, with the nodes that meet it. */
export function inspectTemplates(spec: Spec): TemplateInspection {
  const inVariables = new Set<Problem>();
  const found = new Map<string, { problem: Problem; names: Set<string> }>();
  const gaps = new Map<string, TemplateInspection["gaps"][number]>();
  for (const name of Object.keys(spec.nodes)) {
    levelsOf(spec, name).forEach(({ problems }) => problems.forEach((problem) => inVariables.add(problem)));
    for (const template of writtenPatchesOf(spec, name).filter(canBeFilled)) {
      const filling = fillTemplate(template, spec, name);
      for (const problem of filling.problems) {
        const key = JSON.stringify(problem);
        if (!found.get(key)?.names.add(name)) found.set(key, { problem, names: new Set([name]) });
      }
      for (const gap of filling.gaps.toReversed()) gaps.set(`${gap.cause} ${template.source}`, { template, gap });
    }
  }
  const named = [...found.values()].map(({ problem, names }) => ({
    ...problem,
    message: `${listNames([...names])}: ${problem.message}`,
  }));
  return { problems: distinct([...inVariables, ...named]), gaps: [...gaps.values()] };
}

/** For a command that has only the files. It adds a warning for each template that they cannot fill. */
export function requireTemplates(spec: Spec, warnings: string[]): Spec {
  const { problems, gaps } = inspectTemplates(spec);
  if (problems.length > 0) throw new ProblemsError(problems);
  const lines = gaps.map(({ template, gap }) => {
    const reason = gap.name === "stack" ? "it needs --stack" : "it needs a value from the program";
    return `${template.source} was left out, since ${reason}. pulumi preview checks it.`;
  });
  warnings.push(...new Set(lines));
  return spec;
}

/** For the program, after which nothing fills in a value. The spec must be unlocked. */
export function requireVariables(spec: Spec): Spec {
  const { problems, gaps } = inspectTemplates(spec);
  for (const { template, gap } of gaps.filter((found) => found.gap.cause === "from-code")) {
    const message = `The variable ${gap.name} is from-code, and the program does not set it.`;
    problems.push(problemIn(template, gap.line, message, "Add it to the same vars in index.ts."));
  }
  if (problems.length > 0) throw new ProblemsError(problems);
  return spec;
}
