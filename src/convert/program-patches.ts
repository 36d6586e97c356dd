// The files that a migrated program reads its patches from. The state holds their text at most, and not their names.
import { statSync } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { looksLikePatch } from "../adopt/keep/folders";
import {
  APPLIES_BY_ITSELF,
  destinationOf,
  type Listed,
  type OwnPatch,
  type OwnPatches,
} from "../adopt/keep/own-patches";
import { withEnding } from "../adopt/keep/patch-file";
import { readExactText } from "../runtime/features/remnants/project-tree";
import { MIB } from "../runtime/support/files";
import type { OldNode } from "./migrated-stack";

/** What `convert --prepare` has written for some stack. */
const DERIVED = /^patches\/(stacks|kept)\/|\/(10-removed|20-adopted|30-credentials|90-installer)\./;

const tidy = (text: string) => text.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");

/** `files` are all that the program can reach, and `code` is the text of its sources. */
export function programPatches(
  directory: string,
  files: readonly string[],
  code: string,
  nodes: readonly OldNode[],
): OwnPatches {
  const all = files
    .filter((file) => /\.(ya?ml|json)$/i.test(file) && !DERIVED.test(relative(directory, file)))
    .filter((file) => statSync(file).size <= 4 * MIB)
    .map((file) => ({ file, text: tidy(readExactText(file).text) }))
    .filter(({ text }) => /\b(machine|cluster|v1alpha1|op)\b/.test(text) && looksLikePatch(text))
    .map(({ file, text }): OwnPatch => {
      const label = relative(directory, file);
      const isInPlace = !label.startsWith("../") && !APPLIES_BY_ITSELF.test(label);
      return { label, text, isInPlace, path: isInPlace ? label : withEnding(destinationOf(directory, file)) };
    });
  const isSame = (patch: OwnPatch, sent: string) => patch.text.trim() === tidy(sent).trim();
  const placeInCode = ({ label }: OwnPatch) =>
    [basename(label), basename(dirname(label))]
      .map((name) => (name === "." ? -1 : code.indexOf(name)))
      .find((at) => at >= 0);
  // Those of getConfiguration, and those that the program parses first, left no text of their own in the state.
  const guessed = all
    .filter((patch) => !nodes.some(({ request }) => request.patches.some((sent) => isSame(patch, sent))))
    .filter((patch) => placeInCode(patch) !== undefined)
    .filter((patch, index, list) => list.findIndex((other) => isSame(other, patch.text)) === index)
    .sort((a, b) => placeInCode(a)! - placeInCode(b)!);
  const listFor: OwnPatches["listFor"] = ({ address }) => {
    const sent = nodes.findLast((node) => node.address === address)?.request.patches ?? [];
    const own = sent.flatMap((text) => all.find((patch) => isSame(patch, text)) ?? []);
    return [...new Set([...guessed, ...own])].map((patch): Listed => ({ patch, scope: "unknown" }));
  };
  return { all, listFor, variablesOf: () => [], areGuessed: true };
}
