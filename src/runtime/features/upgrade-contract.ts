// Converts one patch file to the layout of a newer contract.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { isSeq } from "yaml";
import { convertPatch } from "../spec/new-layout/convert-patch";
import type { Conversion } from "../spec/new-layout/convert-patch";
import { parsePatch } from "../spec/patch-values";
import { pastedIn, syntaxProblems } from "../spec/patches";
import { OWN_TEMPLATE, withoutVariables, withVariablesOf } from "../spec/template-text";
import { InputError, ProblemsError } from "../support/errors";
import { readTextFile, writeFileAtomic } from "../support/files";
import { minorOf } from "../support/versions";
import { NEWEST_CONTRACT } from "../talos/support-matrix";
import { AGE_FILE } from "../tools/age/armor";
import { isSopsText } from "../tools/sops";

export function convertPatchFile(contract: string, file: string): Conversion {
  if (minorOf(contract) !== NEWEST_CONTRACT)
    throw new InputError(`Patches can be converted only to contract v1.${NEWEST_CONTRACT}, not to ${contract}.`);
  const text = AGE_FILE.test(file) ? "" : readTextFile(file);
  if (AGE_FILE.test(file) || isSopsText(text)) {
    throw new InputError(
      `${file} is encrypted. Decrypt it to a file outside the project, convert that, and encrypt the result again.`,
    );
  }
  if (/\.json$/i.test(file))
    throw new InputError(`${file} would become several YAML documents. Rename it to .yaml first.`);
  const template = OWN_TEMPLATE.test(file) ? {} : undefined;
  const problems = syntaxProblems({ source: file, text, template });
  if (problems.length > 0) throw new ProblemsError(problems);
  const pasted = pastedIn(text);
  if (pasted) throw new ProblemsError([{ file, ...pasted }]);
  const plain = template ? withoutVariables(text) : text;
  if (parsePatch(plain).documents.some(({ contents }) => isSeq(contents))) {
    throw new InputError(
      `${file} is a JSON 6902 patch, which no contract after v1.11 takes. Write it as a strategic merge patch first.`,
    );
  }
  const conversion = convertPatch(plain);
  const filled = (part: string) => (template ? withVariablesOf(text, part) : part);
  return {
    ...conversion,
    text: filled(conversion.text),
    moved: conversion.moved.map((one) => ({ ...one, field: filled(one.field) })),
    kept: conversion.kept.map((one) => ({ ...one, field: filled(one.field) })),
  };
}

/** Keeps the file's mode and line ends, and a link that leads to it. Gives whether anything changed. */
export function saveConversion(file: string, { text }: Conversion): boolean {
  if (text === readTextFile(file)) return false;
  const path = realpathSync(file);
  const hasCrlf = readFileSync(path).includes("\r\n");
  writeFileAtomic(path, hasCrlf ? text.replace(/\r?\n/g, "\r\n") : text, statSync(path).mode & 0o777);
  return true;
}
