// The patches that an operator has from another tool, in terms that no longer depend on that tool.
import { posix, relative } from "node:path";
import type { Role } from "../../runtime/talos/node";
import type { ConfigPath } from "../../runtime/talos/setting-places";

export interface OwnPatch {
  /** What its owner calls it: a path, or a place in the tool's config. */
  readonly label: string;
  /** Where it goes in the project. */
  readonly path: string;
  /** Decrypted, and in our syntax. */
  readonly text: string;
  readonly isTemplate?: boolean;
  /** What SOPS had made of it. */
  readonly wasEncrypted?: { readonly text: string; readonly isCurrent: boolean };
  /** What its owner wrote beside its entry in a list, without the # of each line. */
  readonly comment?: string;
  /** It lies at `path` already. */
  readonly isInPlace?: boolean;
  /** Completes "cannot be kept, because". */
  readonly obstacle?: string;
}

/** Whom its owner meant a patch for. With `unknown`, it is for the nodes that are seen to have it. */
export type Scope = "all" | "role" | "node" | "unknown";

export interface Listed {
  readonly patch: OwnPatch;
  readonly scope: Scope;
}

export interface KnownNode {
  readonly name: string;
  readonly role: Role;
  readonly address: string;
}

export type VariableValue = string | null | VariableValue[] | { [name: string]: VariableValue };

export interface Variable {
  readonly name: string;
  readonly value: VariableValue;
  readonly isSecret: boolean;
}

export interface OwnPatches {
  readonly all: readonly OwnPatch[];
  /** In the order in which that tool applied them. */
  listFor(node: KnownNode): readonly Listed[];
  /** Without a node, those of the whole cluster. */
  variablesOf(node?: KnownNode): readonly Variable[];
  /** The values of encrypted files that are no patches. */
  readonly secrets?: readonly string[];
  /** Where that tool filled in values that cannot be read here, and so may be secret. */
  readonly secretPlaces?: readonly ConfigPath[];
  readonly notes?: readonly string[];
  /** The files are only guessed to be patches, so one that no node has is not worth a word. */
  readonly areGuessed?: boolean;
}

/** Files there apply by themselves, in the order of their names. */
export const APPLIES_BY_ITSELF = /^patches\/(all|controlplane|worker|pool|node)\//;

/** A file keeps its path below patches/, unless that would make it apply out of its order. */
export function destinationOf(folder: string, file: string): string {
  const below = relative(folder, file).replace(/^(\.\.\/)+/, "");
  const path = posix.join("patches", below.replace(/^patches\//, ""));
  return APPLIES_BY_ITSELF.test(path) ? path.replace("patches/", "patches/kept/") : path;
}
