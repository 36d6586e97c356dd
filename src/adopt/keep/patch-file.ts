import { relative } from "node:path";
import { readTextFile } from "../../runtime/support/files";
import { decryptSops, isSopsText } from "../../runtime/tools/sops";
import { destinationOf, type OwnPatch } from "./own-patches";

export type Translation = Pick<OwnPatch, "text" | "isTemplate" | "obstacle">;

export interface Decrypted {
  readonly text: string;
  /** The file as it is, if SOPS encrypted it. */
  readonly encrypted?: string;
}

export async function readDecrypted(file: string, label = file): Promise<Decrypted> {
  const text = readTextFile(file, { label });
  return isSopsText(text) ? { text: await decryptSops(text, label), encrypted: text } : { text };
}

/** Our loader goes by a file's ending. */
export function withEnding(path: string, isTemplate = false): string {
  const plain = path.replace(/\.tpl$/i, "");
  if (/\.ya?ml$/i.test(plain)) return isTemplate ? `${plain}.tpl` : plain;
  return isTemplate ? `${plain}.yaml.tpl` : /\.json$/i.test(plain) ? plain : `${plain}.yaml`;
}

/** Turns the other tool's syntax into ours. */
type Translate = (text: string, file: string) => Translation;

/** A file that cannot be read stops the adoption, since its secrets would not be recognised in the nodes' configs. */
export async function readPatchFile(folder: string, file: string, translate: Translate): Promise<OwnPatch> {
  const [label, path] = [relative(folder, file), destinationOf(folder, file)];
  const read = await readDecrypted(file, label);
  const translated = translate(read.text, file);
  const wasEncrypted = read.encrypted ? { text: read.encrypted, isCurrent: translated.text === read.text } : undefined;
  return { label, path: withEnding(path, translated.isTemplate), ...translated, wasEncrypted };
}

export async function readPatchFiles(folder: string, files: readonly string[], translate: Translate) {
  const patches: OwnPatch[] = [];
  // One by one, since sops may ask for a key.
  for (const file of files) patches.push(await readPatchFile(folder, file, translate));
  return patches;
}
