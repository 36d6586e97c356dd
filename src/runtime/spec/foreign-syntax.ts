// What other tools put into patches, and Talos would take as it stands.
import { isRecord } from "../support/json";
import { isCredentialPath } from "../talos/credential-places";
import type { MachineConfig } from "../talos/machine-config";
import type { RefusableAct } from "./confirm";
import { ownerAdviceFor } from "./patch-advice";
import { valuesOfPatch } from "./patch-values";
import type { PatchValue } from "./patch-values";
import type { Patch } from "./patches";
import { OWN_TEMPLATE, withoutVariables } from "./template-text";

const VARIABLE = String.raw`\$\{[A-Za-z_][\w.]*(?::?[-=?][^}]*)?\}|\{\{-? *[.$A-Za-z_][^{}]*\}\}`;
/** As a whole value, or after `NAME=`, also the forms of envsubst, vals and 1Password. */
const ALONE = new RegExp(String.raw`^(?:\w+=)?(${VARIABLE}|\$[A-Z][A-Z\d]*_[A-Z\d_]+|(?:ref\+\w+|op)://\S+)$`);
export const PLACEHOLDER = new RegExp(VARIABLE);

/** By its name, a file for another tool to fill in. */
export const isForeignTemplate = (file: string): boolean =>
  /\.(tpl|tmpl|gotmpl|j2|jinja2?)(\.age)?$/i.test(file) && !OWN_TEMPLATE.test(file);

/** Manifests, pods, programs and files have variables of their own. */
const TEXT = /^(contents?|manifest|pods|pod|udev|UdevRulesConfig|entrypoint|args)$/;
/** A placeholder here is carried along and breaks nothing, and may be meant for whatever reads it. */
const HARMLESS = /^(nodeAnnotations|annotations|extraArgs|extraConfig|config|configuration|sysctls|sysfs)$/;
const NAMES_A_HOST = /host|address|url|server|node-ip/i;

export const NO_TEMPLATES =
  "Only a patch named NAME.yaml.tpl has variables. Write each as ${NAME}, with its value in the spec's vars. " +
  "There are no loops or conditions: give a pool or a node its own patch.";

const NO_REFERENCES =
  "Nothing here runs op inject or vals. Write the value itself, and encrypt the patch with talos-stack values encrypt or SOPS.";

export const NO_VARIABLES =
  "Nothing fills in variables in the spec. Write the value itself, or set it in index.ts: " +
  "an address or the endpoint is then from-code here.";

export interface ForeignValue {
  readonly patch: Patch;
  readonly path: readonly string[];
  readonly act: RefusableAct;
  /** Its text, if it is one. */
  readonly placeholder?: string;
  readonly isHarmless: boolean;
  /** The spec or the secrets decide this setting, so it has no place in a patch, literal or not. */
  readonly isOwned: boolean;
}

export function foreignValuesIn(patch: Patch): ForeignValue[] {
  // Whatever a variable holds, and what the template escapes, is meant as it stands.
  return valuesOfPatch(patch.filled ? withoutVariables(patch.filled.template) : patch.text).flatMap((value) => {
    const found = foreignIn(value, patch.secret ?? false);
    if (!found) return [];
    const { path, line } = value;
    const { message, placeholder } = found;
    const owner = placeholder === undefined ? undefined : ownerAdviceFor(path);
    const fix = owner ?? found.fix;
    const key = path.at(-1) ?? "";
    const isFreeText = path.some((name) => HARMLESS.test(name)) && !path.includes("registries");
    const isHarmless =
      key === "$patch" || (isFreeText && key !== "$$patch" && !isCredentialPath(path) && !NAMES_A_HOST.test(key));
    const place = { file: patch.source, line: (patch.line ?? 1) + line - 1 };
    return [
      {
        act: { ...place, message, fix, phrase: `literal ${path.join(".")}` },
        patch,
        path,
        placeholder,
        isHarmless,
        isOwned: owner !== undefined,
      },
    ];
  });
}

/** A later patch may have put a value in a placeholder's place. */
export function isLeftIn({ tree, text }: MachineConfig, { path, placeholder }: ForeignValue): boolean {
  if (placeholder === undefined) return true;
  const rendered = path.reduce<unknown>((at, key) => (isRecord(at) ? at[key] : undefined), tree);
  return (typeof rendered === "string" ? [...path, rendered].join() : text).includes(placeholder);
}

function foreignIn(
  { path, text, tag }: PatchValue,
  isSecret: boolean,
): { message: string; fix: string; placeholder?: string } | undefined {
  const where = path.join(".");
  if (path.at(-1) === "$$patch") {
    const message = "$$patch is how talhelper and envsubst escape $patch, and nothing unescapes it here.";
    return { message, fix: "Write $patch, with one dollar sign." };
  }
  if (path.at(-1) === "$patch" && text !== "delete") {
    const message = "Talos knows only $patch: delete, and not the other directives of kustomize.";
    return { message, fix: "Remove it. To replace a value, delete it in one patch and set it in a later one." };
  }
  // A password that starts with an exclamation mark is a tag too, so the tag is not shown.
  if (tag?.startsWith("!") && tag !== "!") {
    const message = `${where} starts with a YAML tag, such as !include or !ENV, which Talos passes over.`;
    return { message, fix: "Write the value itself, in quotes if it starts with an exclamation mark." };
  }
  if (path.some((key) => TEXT.test(key))) return undefined;
  // Talos itself fills in ${uuid} and the like in this kernel argument.
  if (text.startsWith("talos.config=")) return undefined;
  // A generated password may hold any characters.
  const placeholder =
    ALONE.exec(text)?.[1] ?? PLACEHOLDER.exec([...path.slice(1), isSecret ? "" : text].join(" "))?.[0];
  if (placeholder === undefined) return undefined;
  const shown = isSecret ? "a placeholder" : `the placeholder ${placeholder.replace(/(?<=^\$\{[\w.]+):?[-=?].*/, "}")}`;
  const fix = placeholder.includes("://") ? NO_REFERENCES : NO_TEMPLATES;
  return { message: `${where} holds ${shown}, which Talos would take as it stands.`, fix, placeholder };
}

const LEFTOVERS: readonly [RegExp, string][] = [
  [/[._](BACKUP|BASE|LOCAL|REMOTE)[._]\d+(\.|$)|\.(orig|rej)(\.ya?ml|\.json)?$/, "a merge tool's backup"],
  [/conflicted copy|\.sync-conflict-/i, "a conflict copy from a file sync"],
  [/\.(backup|save|swp|tmp)$|\.(bak|old)(\.ya?ml|\.json)?$|^#.*#$/i, "a backup"],
  [/( copy( \d+)?| \((copy|\d+)\))\.\w+$/i, "a copy of another file"],
];

const isFile = ({ line, code, filled }: Patch) => line === undefined && (!code || filled !== undefined);

/** For a file that was read as a patch or as values, since its name ends like one. */
export function misplacedPatch(patch: Patch): RefusableAct | undefined {
  return isFile(patch) ? misplacedFile(patch.source) : undefined;
}

/** What a file is, going by its name, if that is no patch. */
export function misplacedFile(file: string): Omit<RefusableAct, "line"> | undefined {
  const name = file.slice(file.lastIndexOf("/") + 1);
  const phrase = `apply ${file}`;
  if (isForeignTemplate(name)) {
    const message = `${file} is a template, whose variables would not be filled in.`;
    return { file, message, fix: NO_TEMPLATES, phrase };
  }
  const kind = LEFTOVERS.find(([pattern]) => pattern.test(name))?.[1];
  return kind
    ? { file, message: `${file} is named like ${kind}.`, fix: "Delete it, or move it out of patches/.", phrase }
    : undefined;
}
