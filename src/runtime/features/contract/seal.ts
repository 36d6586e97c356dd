import { valuesOfPatch } from "../../spec/patch-values";
import type { Patch } from "../../spec/patches";
import { isSopsFile } from "../../spec/unlock";
import { InputError } from "../../support/errors";
import { memoryStorage } from "../../support/private-files";
import { askPassphrase } from "../../tools/age/passphrase";
import { replaceInSops } from "../../tools/sops";

/** What a conversion itself writes. */
const NO_SECRET = /^(v1alpha1|[A-Z]\w+Config|true|false|off|delete|default|EPHEMERAL|STATE)$/;

/** Encrypts a text for whoever can open this patch, which is still encrypted. */
export async function sealLike(sealed: Patch, text: string): Promise<string> {
  const { source } = sealed;
  if (!isSopsFile(sealed)) {
    const { encryptText } = await import("../../tools/age/passphrase-cipher.js");
    return encryptText(text, await askPassphrase({ purpose: source }));
  }
  const byHand = `Convert ${source} by hand, with sops edit.`;
  const storage = memoryStorage();
  if (!storage)
    throw new InputError(`sops edits only a file, and this system has no folder in memory for it. ${byHand}`);
  const result = await replaceInSops(sealed.text, source, text, storage);
  // With encrypted_regex and its like, a key's name decides what is encrypted, and a conversion renames keys.
  const wasHidden = ({ path, text: value }: ReturnType<typeof valuesOfPatch>[number]) =>
    !path.includes("sops") && !value.startsWith("ENC[") && !NO_SECRET.test(value) && !sealed.text.includes(value);
  if (!valuesOfPatch(result).some(wasHidden)) return result;
  throw new InputError(`The rules of ${source} would leave a value unencrypted under its new key. ${byHand}`);
}
