import { mapLimited } from "../support/concurrency";
import { ProblemsError } from "../support/errors";
import { decodeText } from "../support/files";
import { isRecord } from "../support/json";
import { AGE_FILE } from "../tools/age/armor";
import { decryptSops } from "../tools/sops";
import { isPatch, syntaxProblems } from "./patches";
import type { Patch } from "./patches";

/** Each derivation holds 128 MiB. */
const AT_ONCE = 2;
/** By key and ciphertext, so that a process decrypts each file once. */
const texts = new Map<string, Promise<string>>();

export const isSopsFile = ({ encrypted, source }: Patch): boolean => encrypted === true && !AGE_FILE.test(source);

/** Decrypts those that are encrypted, each file once, and checks that they hold YAML. */
export async function unlockAll(patches: readonly Patch[]): Promise<Patch[]> {
  const sealed = [...new Map(patches.filter(({ encrypted }) => encrypted).map((one) => [one.text, one])).values()];
  if (sealed.length === 0) return [...patches];
  const purpose = sealed.find((patch) => !isSopsFile(patch))?.source;
  const passphrase = purpose && (await (await import("../tools/age/passphrase.js")).askPassphrase({ purpose }));
  const plain = new Map(
    await mapLimited(sealed, AT_ONCE, async (patch) => [patch.text, await decrypt(patch, passphrase ?? "")] as const),
  );
  const open = ({ source, text, template }: Patch): Patch => {
    return { source, text: plain.get(text)!, secret: true, ...(template && { template }) };
  };
  const problems = sealed.map(open).flatMap(syntaxProblems);
  if (problems.length > 0) throw new ProblemsError(problems);
  return patches.map((patch) => (patch.encrypted ? open(patch) : patch));
}

function decrypt(patch: Patch, passphrase: string): Promise<string> {
  const { text, source } = patch;
  const key = isSopsFile(patch) ? text : `${passphrase}\n${text}`;
  const run = async () => {
    if (isSopsFile(patch)) return decodeText(Buffer.from(await decryptSops(text, source)), source);
    const { decryptBytes } = await import("../tools/age/passphrase-cipher.js");
    return decodeText(await decryptBytes(text, passphrase, source), source);
  };
  // A failure is not kept: `enroll` runs for long, and a key service may be away for a moment.
  const forget = (error: unknown) => {
    texts.delete(key);
    throw error;
  };
  if (!texts.has(key)) texts.set(key, run().catch(forget));
  return texts.get(key)!;
}

/** A spec's encrypted Talos patches and variables. */
export function sealedPatchesOf(spec: unknown): Patch[] {
  const sealed: Patch[] = [];
  mapPatches(spec, (patch) => sealed.push(patch));
  return sealed;
}

/**
 * A spec, checked or not, with its Talos patches and variables decrypted. Helm values stay encrypted until helm needs them.
 * The loader leaves both sealed, so that a command that renders no config asks for no passphrase.
 */
export async function unlockPatches<T>(spec: T): Promise<T> {
  const sealed = sealedPatchesOf(spec);
  if (sealed.length === 0) return spec;
  const opened = await unlockAll(sealed);
  return mapPatches(spec, () => opened.shift());
}

export function mapPatches<T>(spec: T, replace: (sealed: Patch) => unknown): T {
  const walk = (value: unknown): unknown => {
    if (isPatch(value)) return value.encrypted ? replace(value) : value;
    if (Array.isArray(value)) return value.map(walk);
    return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, walk(item)])) : value;
  };
  if (!isRecord(spec)) return spec;
  const keys = ["patches", "vars", "pools", "nodes"].filter((key) => key in spec);
  return { ...spec, ...Object.fromEntries(keys.map((key) => [key, walk(spec[key])])) };
}
