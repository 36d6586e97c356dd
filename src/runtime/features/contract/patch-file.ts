// Converts one patch to the layout of a newer contract, and saves it.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isSeq } from "yaml";
import { convertPatch } from "../../spec/new-layout/convert-patch";
import type { ConvertedPatch, ConversionOptions } from "../../spec/new-layout/convert-patch";
import { parsePatch } from "../../spec/patch-values";
import { pastedIn, syntaxProblems } from "../../spec/patches";
import type { Patch } from "../../spec/patches";
import { OWN_TEMPLATE, withoutVariables, withVariablesOf } from "../../spec/template-text";
import { unlockAll } from "../../spec/unlock";
import { InputError, ProblemsError } from "../../support/errors";
import { readTextFile, writeFileAtomic } from "../../support/files";
import { minorOf } from "../../support/versions";
import { NEWEST_CONTRACT } from "../../talos/support-matrix";
import { AGE_FILE, readAgeFile } from "../../tools/age/armor";
import { isSopsText } from "../../tools/sops";
import { sealLike } from "./seal";

export const NEW_CONTRACT = `v1.${NEWEST_CONTRACT}`;

export function requireNewContract(contract: string): void {
  if (minorOf(contract) !== NEWEST_CONTRACT)
    throw new InputError(`Patches can be converted only to contract ${NEW_CONTRACT}, not to ${contract}.`);
}

export const JSON_FILE = /\.json(\.age)?$/i;

/** Does something with a patch's text while a template's variables are set aside. `restore` brings them back. */
export function asPlainYaml<T>(
  { text, template }: Pick<Patch, "text" | "template">,
  work: (plain: string, restore: (part: string) => string) => T,
): T {
  return template ? work(withoutVariables(text), (part) => withVariablesOf(text, part)) : work(text, (part) => part);
}

/** The patch must be decrypted, and valid YAML. */
export function convertText(
  patch: Pick<Patch, "source" | "text" | "template">,
  options?: ConversionOptions,
): ConvertedPatch {
  return asPlainYaml(patch, (plain, restore) => {
    if (parsePatch(plain).documents.some(({ contents }) => isSeq(contents))) {
      throw new InputError(
        `${patch.source} is a JSON 6902 patch, which no contract after v1.11 takes. Write it as a strategic merge patch first.`,
      );
    }
    const conversion = convertPatch(plain, options);
    return {
      ...conversion,
      text: restore(conversion.text),
      moved: conversion.moved.map((one) => ({ ...one, field: restore(one.field) })),
      kept: conversion.kept.map((one) => ({ ...one, field: restore(one.field) })),
    };
  });
}

export interface FileConversion extends ConvertedPatch {
  readonly isSecret: boolean;
  /** What the file is to hold, encrypted as it was. Undefined when it stays as it is. */
  readonly content: () => Promise<string | undefined>;
}

export async function convertPatchFile(contract: string, file: string): Promise<FileConversion> {
  requireNewContract(contract);
  if (JSON_FILE.test(file))
    throw new InputError(`${file} would become several YAML documents. Rename it to .yaml first.`);
  const stored = AGE_FILE.test(file) ? readAgeFile(file) : readTextFile(file);
  const isSecret = AGE_FILE.test(file) || isSopsText(stored);
  const written: Patch = {
    source: file,
    text: stored,
    encrypted: isSecret,
    template: OWN_TEMPLATE.test(file) ? {} : undefined,
  };
  const [patch] = (await unlockAll([written])) as [Patch];
  const problems = syntaxProblems(patch);
  if (problems.length > 0) throw new ProblemsError(problems);
  const pasted = pastedIn(patch.text);
  if (pasted) throw new ProblemsError([{ file, ...pasted }]);
  const conversion = convertText(patch);
  const content = async () =>
    conversion.text === patch.text ? undefined : isSecret ? sealLike(written, conversion.text) : conversion.text;
  return { ...conversion, isSecret, content };
}

/** Keeps the mode and line ends of the file that it is `like`, and a link that leads to it. */
export function saveText(file: string, text: string, like = file): void {
  if (!existsSync(like)) return writeFileAtomic(file, text);
  const hasCrlf = readFileSync(like).includes("\r\n");
  const path = existsSync(file) ? realpathSync(file) : file;
  writeFileAtomic(path, hasCrlf ? text.replace(/\r?\n/g, "\r\n") : text, statSync(like).mode & 0o777);
}

/** Below its first three keys a field of an encrypted patch may be a secret, such as a registry's host. */
export const shownField = (field: string, isSecret?: boolean): string =>
  isSecret ? field.split(".").slice(0, 3).join(".") : field;
