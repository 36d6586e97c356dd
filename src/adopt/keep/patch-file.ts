import { relative } from "node:path";
import { InputError, messageOf } from "../../runtime/support/errors";
import { readTextFile } from "../../runtime/support/files";
import { decryptSops, isSopsText } from "../../runtime/tools/sops";
import { destinationOf, type OwnPatch } from "./own-patches";

export type Translation = Pick<OwnPatch, "text" | "isTemplate" | "obstacle">;

export async function readDecrypted(file: string, label = file): Promise<{ text: string; encrypted?: string }> {
  const text = readTextFile(file, { label });
  return isSopsText(text) ? { text: await decryptSops(text, label), encrypted: text } : { text };
}

/** Our loader goes by a file's ending. */
export function withEnding(path: string, isTemplate = false): string {
  const plain = path.replace(/\.tpl$/i, "");
  if (/\.ya?ml$/i.test(plain)) return isTemplate ? `${plain}.tpl` : plain;
  return isTemplate ? `${plain}.yaml.tpl` : /\.json$/i.test(plain) ? plain : `${plain}.yaml`;
}

/** `translate` turns the other tool's syntax into ours. A file that cannot be read is no reason to stop. */
export async function readPatchFile(
  folder: string,
  file: string,
  translate: (text: string) => Translation = (text) => ({ text }),
): Promise<OwnPatch> {
  const [label, path] = [relative(folder, file), destinationOf(folder, file)];
  let read: Awaited<ReturnType<typeof readDecrypted>>;
  try {
    read = await readDecrypted(file, label);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { label, path, text: "", obstacle: `it cannot be read: ${messageOf(error).split("\n")[0]}` };
  }
  const translated = translate(read.text);
  const wasEncrypted = read.encrypted ? { text: read.encrypted, isCurrent: translated.text === read.text } : undefined;
  return { label, path: withEnding(path, translated.isTemplate), ...translated, wasEncrypted };
}
