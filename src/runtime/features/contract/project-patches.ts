// Every patch of every stack of a project, each once, with the nodes that it reaches.
import { basename, dirname, resolve } from "node:path";
import { SpecLayers } from "../../spec/layers";
import { loadSpec, specFilesIn } from "../../spec/load";
import { toPatch } from "../../spec/patches";
import type { Patch } from "../../spec/patches";
import type { Spec } from "../../spec/schema";
import { mapPatches, sealedPatchesOf, unlockAll } from "../../spec/unlock";
import { InputError, ProblemsError } from "../../support/errors";
import { readTextFile, realPathOf } from "../../support/files";
import type { Role } from "../../talos/node";

export interface ProjectPatch {
  /** Decrypted, unless there was no key. */
  readonly patch: Patch;
  /** As it is stored, if that is encrypted. */
  readonly sealed?: Patch;
  readonly roles: Set<Role>;
  /** The spec files that have it in `patches.all`. */
  readonly inAllOf: Set<string>;
}

export interface Project {
  readonly directory: string;
  /** By file, with what could be decrypted. */
  readonly specs: ReadonlyMap<string, Spec>;
  /** The files of the specs, and those that they extend. */
  readonly specFiles: readonly string[];
  readonly patches: ReadonlyMap<string, ProjectPatch>;
  /** By file, why it could not be decrypted. */
  readonly locked: ReadonlyMap<string, string>;
}

export const isInline = ({ line }: Patch): boolean => line !== undefined;

export const inlineKey = (directory: string, file: string, text: string): string =>
  `${realPathOf(resolve(directory, file))}\n${text}`;

/** The same for one patch, by whichever path or link the specs name it. */
export function keyOfPatch(directory: string, patch: Patch): string {
  return inlineKey(directory, patch.source, isInline(patch) ? patch.text : "");
}

/**
 * `file` names a spec that is not called cluster.yaml. The other specs in its folder are read too, since they share its
 * patches/ and must be converted with it.
 */
export async function readProject(start: string, file?: string): Promise<Project> {
  const directory = file ? dirname(resolve(start, file)) : start;
  const files = [...new Set([...(file ? [basename(file)] : []), ...specFilesIn(directory).map((one) => one.file)])];
  if (files.length === 0)
    throw new InputError(
      `There is no cluster.yaml in ${directory}. Name the spec with --spec, or name one patch file.`,
    );
  const written = files.map((name) => loadSpec({ directory, file: name }));

  const [opened, locked] = [new Map<string, Patch>(), new Map<string, string>()];
  const sealed = new Map(written.flatMap(sealedPatchesOf).map((patch) => [patch.source, patch]));
  for (const [source, patch] of sealed) {
    try {
      opened.set(source, (await unlockAll([patch]))[0]!);
    } catch (error) {
      if (!(error instanceof InputError) || error instanceof ProblemsError) throw error;
      locked.set(source, error.message.split("\n")[0]!);
    }
  }
  const open = (patch: Patch) =>
    opened.has(patch.source) ? { ...opened.get(patch.source)!, template: patch.template } : patch;
  const specs = new Map(files.map((name, index) => [name, mapPatches(written[index]!, open)]));

  const patches = new Map<string, ProjectPatch>();
  for (const [name, spec] of specs) {
    for (const [list, roles] of listsOf(spec)) {
      for (const patch of list.map((entry) => toPatch(entry, name))) {
        const key = keyOfPatch(directory, patch);
        if (!patches.has(key))
          patches.set(key, { patch, sealed: sealed.get(patch.source), roles: new Set(), inAllOf: new Set() });
        roles.forEach((role) => patches.get(key)!.roles.add(role));
        if (list === spec.patches.all) patches.get(key)!.inAllOf.add(name);
      }
    }
  }
  const layersOf = (name: string) => new SpecLayers(readTextFile(resolve(directory, name)), name, directory).layers;
  const specFiles = [...new Set(files.flatMap(layersOf).map(({ path }) => path))];
  return { directory, specs, specFiles, patches, locked };
}

const BOTH: readonly Role[] = ["controlplane", "worker"];

function listsOf({ patches, pools, nodes }: Spec): (readonly [readonly unknown[], readonly Role[]])[] {
  const rolesOf = (name: string, role?: Role) => {
    const roles = [
      ...Object.values(nodes).flatMap((node) => (node.pool === name ? node.role : [])),
      ...(role ? [role] : []),
    ];
    return roles.length > 0 ? roles : BOTH;
  };
  return [
    [patches.all, BOTH],
    ...BOTH.map((role) => [patches[role], [role]] as const),
    ...Object.entries(pools).map(([name, pool]) => [pool.patches, rolesOf(name, pool.role)] as const),
    ...Object.values(nodes).map((node) => [node.patches, [node.role]] as const),
  ];
}
