import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { codeOf, explainFullDisk, InputError, messageOf } from "../../support/errors";
import { MIB, readTextFile } from "../../support/files";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";

const MAGIC = "age-encryption.org/v1\n";

/** age skips header lines of a type that it does not know, and authenticates them with the rest. */
const LABEL_TYPE = "talos-stack";

/** None of the identities is among the file's recipients. */
export class NoIdentityError extends InputError {}

export function isAgeFile(path: string): boolean {
  if (!fs.statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  const start = Buffer.alloc(MAGIC.length);
  const descriptor = fs.openSync(path, "r");
  try {
    fs.readSync(descriptor, start);
  } finally {
    fs.closeSync(descriptor);
  }
  return start.toString() === MAGIC;
}

async function encrypterFor(recipients: readonly string[]) {
  const encrypter = new (await import("age-encryption")).Encrypter();
  for (const [index, recipient] of recipients.entries()) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      const kind = /^(ssh-|ecdsa-|sk-)/.test(recipient)
        ? "an SSH key, which backups cannot be encrypted to. Make a key with age-keygen -o key.txt, and use"
        : "not an age recipient that works without a plugin. Use";
      // Not quoted, since a common mistake is to paste the secret half.
      throw new InputError(
        `backup.recipients[${index}] in ${SETTINGS_FILE} is ${kind} the public key that age-keygen prints, which starts with age1.`,
      );
    }
  }
  return encrypter;
}

export async function checkRecipients(recipients: readonly string[]): Promise<void> {
  await encrypterFor(recipients);
}

/** Writes for the owner alone. After a crash the path holds nothing or all of it. `label` stays readable. */
export async function writeAgeFile(
  path: string,
  content: Readable,
  recipients: readonly string[],
  label: readonly string[] = [],
): Promise<void> {
  const { Stanza } = await import("age-encryption");
  const encrypter = await encrypterFor(recipients);
  if (label.length > 0) {
    encrypter.addRecipient({ wrapFileKey: () => [new Stanza([LABEL_TYPE, ...label], new Uint8Array())] });
  }
  const draft = join(dirname(path), `.${basename(path)}.${randomBytes(4).toString("hex")}.tmp`);
  try {
    const encrypted = await encrypter.encrypt(Readable.toWeb(content) as ReadableStream<Uint8Array>);
    // Opened here, or a content that fails at once would have the draft appear after its removal.
    const fd = fs.openSync(draft, "wx", 0o600);
    await pipeline(encrypted, fs.createWriteStream(draft, { fd, flush: true }));
    fs.renameSync(draft, path);
  } catch (error) {
    throw explainFullDisk(error, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/** Yields the content as it is decrypted; only a loop that ends has seen an intact file. */
export async function* readAgeFile(
  path: string,
  identities: readonly string[],
  onLabel?: (label: readonly string[]) => void,
): AsyncIterable<Uint8Array> {
  const decrypter = new (await import("age-encryption")).Decrypter();
  decrypter.addIdentity({
    unwrapFileKey(stanzas: readonly { args: readonly string[] }[]) {
      onLabel?.(stanzas.find(({ args }) => args[0] === LABEL_TYPE)?.args.slice(1) ?? []);
      return null;
    },
  });
  identities.forEach((identity) => decrypter.addIdentity(identity));
  const file = fs.createReadStream(path, { highWaterMark: MIB });
  try {
    yield* await decrypter.decrypt(Readable.toWeb(file) as ReadableStream<Uint8Array>);
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (codeOf(error)) throw new InputError(`${path} cannot be read: ${messageOf(error)}`, { cause: error });
    if (!/no identity matched/.test(messageOf(error))) {
      throw new InputError(`${path} is damaged or cut short: it does not decrypt. Use another copy or backup.`, {
        cause: error,
      });
    }
    throw new NoIdentityError(
      `${path} is encrypted to a key that was not given. Nothing was changed. ` +
        "Pass --identity FILE with the secret key of one of the backup's recipients.",
      { cause: error },
    );
  } finally {
    file.destroy();
  }
}

/** The secret keys in files that age-keygen wrote. */
export async function readIdentities(paths: readonly string[]): Promise<string[]> {
  const { identityToRecipient } = await import("age-encryption");
  const identities: string[] = [];
  for (const path of paths) {
    const text = readTextFile(path);
    const keys = text.match(/AGE-SECRET-KEY-[A-Z0-9-]+/g) ?? [];
    const checks = await Promise.allSettled(keys.map((key) => identityToRecipient(key)));
    if (keys.length === 0 || checks.some(({ status }) => status === "rejected")) {
      const advice = /AGE-PLUGIN-|age-encryption\.org|BEGIN AGE ENCRYPTED/.test(text)
        ? "For a plugin's key, or one with a passphrase, let age decrypt: age -d -i KEY FILE | talos-stack restore - --yes"
        : /PRIVATE KEY-----|^ssh-/m.test(text)
          ? "No backup is encrypted to an SSH key."
          : "";
      throw new InputError(
        `${path} holds no valid age identity. Give the file that age-keygen wrote, with its AGE-SECRET-KEY- line. ${advice}`.trim(),
      );
    }
    identities.push(...keys);
  }
  return identities;
}
