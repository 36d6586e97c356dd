// A generated spec in two parts: what each stack has of its own, and what all of them share.
import { isDeepStrictEqual } from "node:util";
import { parse } from "yaml";
import { SCHEMA_COMMENT } from "./new-spec";

export const BASE_FILE = "base.yaml";

/** The versions are among them, so that one stack can try an upgrade first. */
const OWN_KEYS = [
  ...["name", "endpoint", "vip", "talosVersion", "kubernetesVersion", "nodes"],
  ...["podSubnets", "serviceSubnets", "allowSchedulingOnControlPlanes", "proxmox"],
];

/** Each top-level key with the comments above it. A key that is commented out counts as that key. */
function sectionsOf(specText: string): { key: string; text: string }[] {
  const sections: { key: string; text: string }[] = [];
  let above = "";
  for (const line of specText.split(/(?<=\n)/).filter((text) => text.trim() !== SCHEMA_COMMENT)) {
    const key = /^(?:# )?([a-z]\w*):/.exec(line)?.[1];
    if (key !== undefined) sections.push({ key, text: above + line });
    else if (/^(#? {2}|[ -] ?\S)/.test(line) && sections.length > 0) sections.at(-1)!.text += above + line;
    else {
      above += line;
      continue;
    }
    above = "";
  }
  return above === "" ? sections : [...sections, { key: "", text: above }];
}

/** `version` carries the file's opening comments, which are about the stack. */
export function baseOf(specText: string): string {
  const shared = sectionsOf(specText).filter(({ key }) => key !== "version" && !OWN_KEYS.includes(key));
  return baseWith(shared);
}

function baseWith(shared: readonly { text: string }[]): string {
  const head = `${SCHEMA_COMMENT}\n# What all stacks share. A stack's own file wins: maps merge, lists replace, and null removes.\n`;
  return `${head}version: 1\n\n${shared
    .map(({ text }) => text)
    .join("")
    .replace(/^\n+/, "")}`;
}

/**
 * Of a spec that is in use, only these move. Others may name one cluster's addresses or allow a harm, and a release's
 * stored request names the file that holds its values.
 */
const MOVABLE_KEYS = ["contract", "cni", "installDisk", "installerImage", "image", "rollout", "timeouts", "pools"];

/** Splits a spec that its owner may have edited. Undefined unless the two parts say just what the whole does. */
export function factorOutBase(specText: string): { base: string; own: string } | undefined {
  const sections = sectionsOf(specText.replaceAll("\r\n", "\n").replace(/\n?$/, "\n"));
  const moved = sections.filter(({ key }) => MOVABLE_KEYS.includes(key));
  const kept = sections
    .filter((section) => !moved.includes(section))
    .map(({ text }) => text)
    .join("");
  const comment = specText.includes(SCHEMA_COMMENT) ? `${SCHEMA_COMMENT}\n` : "";
  const [base, own] = [baseWith(moved), comment + kept.replace(/^(?=version:)/m, `extends: ${BASE_FILE}\n`)];
  const dataOf = (text: string) => parse(text, { schema: "failsafe", merge: true, logLevel: "error" }) as object;
  try {
    const whole = dataOf(specText);
    const isSame = isDeepStrictEqual({ ...dataOf(base), ...dataOf(own) }, { ...whole, extends: BASE_FILE });
    return isSame && moved.length > 0 && !("extends" in whole) ? { base, own } : undefined;
  } catch {
    // An alias has lost its anchor.
    return undefined;
  }
}

/** The stack's own keys, and those others that `baseText` lacks. */
export function extendingBase(specText: string, baseText: string): string {
  const inBase = Object.keys(parse(baseText, { logLevel: "silent", merge: true }) as object);
  const texts = sectionsOf(specText).map(({ key, text }) => {
    if (key === "version") return text.replace(/^(?=version:)/m, `extends: ${BASE_FILE}\n`);
    return OWN_KEYS.includes(key) || !(inBase.includes(key) || /^(#.*\n|\n)*$/.test(text)) ? text : "";
  });
  return `${SCHEMA_COMMENT}\n${texts.join("")}`;
}
