// How the files that may hold credentials are encrypted: with the operator's own SOPS rules, or else a passphrase.
import { basename, dirname, join } from "node:path";
import { isSeq } from "yaml";
import { parsePatch } from "../runtime/spec/patch-values";
import { OWN_TEMPLATE } from "../runtime/spec/template-text";
import { InputError } from "../runtime/support/errors";
import { askPassphrase, canAskPassphrase } from "../runtime/tools/age/passphrase";
import { encryptText } from "../runtime/tools/age/passphrase-cipher";
import { encryptSops } from "../runtime/tools/sops";

export interface SealingOptions {
  readonly plainCredentials?: boolean;
  readonly dryRun?: boolean;
  /** A .sops.yaml, and the folder of the files that its rules were written for. */
  readonly sops?: { readonly config: string; readonly folder: string };
}

export interface Secretive {
  readonly path: string;
  readonly text: string;
  /** What in it may be a credential. */
  readonly credentials: readonly string[];
  readonly hasSecretKeys?: boolean;
}

/**
 * sops leaves the keys of YAML readable, and takes no list of JSON 6902 operations. It encrypts a file whole if it does
 * not know its ending, and of those a patch may have that of a template.
 */
const needsWholeFile = ({ path, text, hasSecretKeys = false }: Secretive) =>
  hasSecretKeys || OWN_TEMPLATE.test(path) || parsePatch(text).documents.some(({ contents }) => isSeq(contents));

export class Sealing {
  private passphrase?: Promise<string>;

  constructor(private readonly options: SealingOptions) {}

  pathOf(file: Secretive): string {
    const { path, credentials } = file;
    if (credentials.length === 0 || this.options.plainCredentials) return path;
    if (!this.options.sops) return `${path}.age`;
    return path.replace(/(\.sops)?\.(ya?ml|json)(\.tpl)?$/i, needsWholeFile(file) ? ".sops.yaml.tpl" : ".sops.yaml");
  }

  /** Call it with all files before any `contentOf`, so that a refusal names everything. */
  announce(files: readonly Secretive[]): void {
    const paths = [...new Set(files.flatMap(({ credentials }) => credentials))].join(", ");
    const { plainCredentials, dryRun, sops } = this.options;
    if (paths === "" || plainCredentials || dryRun) return;
    if (!sops && !canAskPassphrase()) {
      throw new InputError(
        `The nodes' configs may hold credentials, in ${paths}. Nothing was written. Set TALOS_STACK_PASSPHRASE to keep ` +
          "them in encrypted patches, or pass --plain-credentials if they may be readable in git.",
      );
    }
    process.stderr.write(`Encrypting what may be credentials: ${paths}\n`);
  }

  async contentOf(file: Secretive): Promise<string> {
    const { dryRun, sops } = this.options;
    const path = this.pathOf(file);
    if (file.credentials.length === 0 || this.options.plainCredentials) return file.text;
    if (dryRun) return "";
    if (!sops) return encryptText(file.text, await (this.passphrase ??= askPassphrase({ isNew: true })));
    // Rules go by path, so the file passes for one beside the operator's own, and then for talhelper's secrets.
    const names = [path, basename(path), "talsecret.sops.yaml", "secrets.yaml"].map((name) =>
      name.replace(/\.tpl$/, ""),
    );
    const aliases = names.map((name) => join(sops.folder, name));
    const isWhole = needsWholeFile(file);
    const text = isWhole && !OWN_TEMPLATE.test(file.path) ? file.text.replaceAll("${", () => "$${") : file.text;
    return encryptSops(text, { config: sops.config, cwd: dirname(sops.config), aliases, isWhole });
  }

  noteOn(file: Secretive): string {
    const [path, credentials] = [this.pathOf(file), file.credentials.join(", ")];
    if (this.options.plainCredentials) return `${path} is NOT encrypted, and may hold credentials: ${credentials}.`;
    const key = this.options.sops ? "sops and its key" : "TALOS_STACK_PASSPHRASE";
    return `${path} holds ${credentials}. Pulumi and talos-stack need ${key} for it.`;
  }
}
