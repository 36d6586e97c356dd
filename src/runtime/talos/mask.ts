import { parseAllDocuments } from "yaml";
import { isRecord } from "../support/json";
import {
  CREDENTIAL_NAME,
  holdsYaml,
  isCredentialPath,
  isInCredentialTree,
  isVariableOfAnyKind,
  valuesIn,
} from "./credential-places";
import type { PlacedValue } from "./credential-places";

export const MASK = "[secret]";

/** Shorter values would garble ordinary words, and be found by guessing anyway. */
const SHORTEST_SECRET = 4;
/** As a variable's value this is likely a setting, such as the log level `error`, and messages use the same words. */
const PLAIN_WORD = /^(?:[A-Za-z][a-z]{3,11}|[A-Z]{4,8})$/;
/** Not even a patch that is secret as a whole makes a secret of these. */
const LOG_LEVEL = /^(?:trace|debug|info|notice|warn|warning|error|fatal|none)$/i;
const AS_TYPED = { schema: "failsafe", logLevel: "silent", uniqueKeys: false, prettyErrors: false } as const;

/** A switch, a reference to a variable, or what is masked already. */
const NO_CREDENTIAL = String.raw`(?!(?:true|false)\b|\$\(|["']?\[secret\])`;
// Each pattern has two groups: what leads up to a credential, and the credential.
const IN_ANY_TEXT = [
  /(https?:\/\/)([^\s/:@"',]+)(?=(?::(?:x-oauth-basic)?)?@)/gi,
  /(:\/\/[^\s/:@]*:)([^\s/]+)(?=@)/g,
  /([?&][\w-]*(?:token|key|secret|password|sig|signature|credential|auth)=)(?!\[secret\])([^\s&"']+)/gi,
  new RegExp(String.raw`(${CREDENTIAL_NAME}=)${NO_CREDENTIAL}("[^"\n]+"|'[^'\n]+'|[^\s"']+)`, "gi"),
  /(authorization: *(?:bearer|basic|token) +)([^\s"']+)/gi,
];
/** In prose, such as an error, these would take ordinary words for credentials. */
const IN_A_VALUE = [
  new RegExp(String.raw`^([\w.=-]{0,200}${CREDENTIAL_NAME}=|talos\.environment=\w+=)${NO_CREDENTIAL}(.+)$`, "gi"),
  new RegExp(String.raw`(--[\w.-]{0,80}${CREDENTIAL_NAME} +)(?!-)${NO_CREDENTIAL}("[^"\n]+"|'[^'\n]+'|[^\s"']+)`, "gi"),
];

const AS_A_VALUE = /(?<==)[A-Za-z]+\b|(?<=["'`])[A-Za-z]+(?=["'`])|(?<=^[-+ ]*[\w.-]+: )[A-Za-z]+$/gm;

/** Learns a cluster's secrets, and removes them, and whatever else looks like a key, from text. */
export class Masker {
  private readonly secrets = new Set<string>();
  /** Hidden only where they stand as a value: after `=` or a key, or in quotes. */
  private readonly words = new Set<string>();
  private longestFirst: string[] = [];
  /** Every node's config repeats the same patches and manifests. */
  private readonly learnt = new Map<string, { allSecret: boolean }>();

  /** One secret, with each of its lines and of its decoded form: a diff can show part of a key. */
  add(secret: string): this {
    if (secret === "true" || secret === "false") return this;
    const decoded = /^[\w+/-]{8,}=*$/.test(secret) ? Buffer.from(secret, "base64").toString() : "";
    const readable = /^[\t\n\x20-\x7e]+$/.test(decoded) ? decoded : "";
    const lines = `${secret}\n${readable}`.split("\n").map((line) => line.trim());
    for (const form of [
      secret,
      Buffer.from(secret).toString("base64"),
      JSON.stringify(secret).slice(1, -1),
      ...lines,
    ]) {
      if (secret.length >= SHORTEST_SECRET && form.length >= SHORTEST_SECRET) this.secrets.add(form);
    }
    return this;
  }

  /** The credentials in parsed data, such as a secrets bundle or a request. */
  addData(value: unknown, path: readonly string[] = []): this {
    if (typeof value === "string" && isCredentialPath(path)) this.addAt(value, path, false);
    if (Array.isArray(value)) value.forEach((item) => this.addData(item, path));
    if (isRecord(value)) Object.entries(value).forEach(([key, item]) => this.addData(item, [...path, key]));
    return this;
  }

  /** The credentials in a config or a patch, or every value in it when all of it is secret. Broken YAML is fine. */
  addYaml(yaml: string, allSecret = false): this {
    const earlier = this.learnt.get(yaml);
    if (earlier && (earlier.allSecret || !allSecret)) return this;
    this.learnt.set(yaml, { allSecret });
    for (const { text, path, isCredential } of parseAllDocuments(yaml, AS_TYPED).flatMap(valuesIn)) {
      const key = path.at(-1);
      if (isCredential || (allSecret && key !== "apiVersion" && key !== "kind")) this.addAt(text, path, allSecret);
      // NAME=value, as in an extension service's environment.
      const [, name, value] = (isInCredentialTree(path) && /^(\w+)=(.*)/.exec(text)) || [];
      if (name) this.addAt(value!, [...path, name], allSecret);
      if (holdsYaml(path)) this.addYaml(text, allSecret);
      else if (!isCredential) credentialsWithin(text).forEach((credential) => this.add(credential));
    }
    return this;
  }

  private addAt(text: string, path: readonly string[], allSecret: boolean): void {
    const isWord = isVariableOfAnyKind(path) && (allSecret ? LOG_LEVEL : PLAIN_WORD).test(text);
    if (!isWord) this.add(text);
    else if (text !== "true" && text !== "false") this.words.add(text);
  }

  /** A config that is still YAML, and in which even the shortest credential is hidden. */
  maskConfig(yaml: string): string {
    const documents = parseAllDocuments(yaml, { logLevel: "silent" });
    for (const value of documents.flatMap(valuesIn).filter(({ node }) => node.value !== null)) {
      const masked = this.maskPlaced(value);
      if (masked !== value.text)
        Object.assign(value.node, { value: masked, type: masked.includes("\n") ? value.node.type : undefined });
    }
    return documents.map((document) => document.toString({ indent: 4, lineWidth: 0 })).join("");
  }

  /** One value of a config, at this path. */
  maskValue(text: string, path: readonly string[]): string {
    return this.maskPlaced({ text, path, isCredential: isCredentialPath(path) });
  }

  readonly mask = (text: string): string => {
    if (this.longestFirst.length !== this.secrets.size)
      this.longestFirst = [...this.secrets].sort((a, b) => b.length - a.length);
    const masked = this.longestFirst.reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
    return maskKeyShapes(
      this.words.size === 0 ? masked : masked.replace(AS_A_VALUE, (word) => (this.words.has(word) ? MASK : word)),
    );
  };

  private maskPlaced(value: Omit<PlacedValue, "node">): string {
    const hidden = hide(value);
    return hidden === MASK ? MASK : this.mask(hidden);
  }
}

/** By a value's place and form alone, so it holds for credentials that were never learnt. */
function hide({ text, path, isCredential }: Omit<PlacedValue, "node">): string {
  if (text === "") return text;
  if (isCredential) return MASK;
  return holdsYaml(path) ? hideInManifest(text) : replaceAll(text, [...IN_A_VALUE, ...IN_ANY_TEXT]);
}

/** Replaces just the text of each credential, however it is quoted or folded, so that the rest reads as it was written. */
function hideInManifest(manifest: string): string {
  const documents = parseAllDocuments(manifest, AS_TYPED);
  // Where the structure is in doubt, so is what lies under a Secret's data.
  if (documents.some(({ errors }) => errors.length > 0) && /Secret/.test(manifest)) return MASK;
  let [shown, position] = ["", 0];
  for (const value of documents.flatMap(valuesIn)) {
    const hidden = hide(value);
    if (hidden === value.text) continue;
    const [start, end] = value.node.range!;
    shown += manifest.slice(position, start) + JSON.stringify(hidden);
    position = start + manifest.slice(start, end).trimEnd().length;
  }
  return shown + manifest.slice(position);
}

/** Only those long enough to be told from words, such as the user name in a URL, when they stand alone. */
function credentialsWithin(text: string): string[] {
  if (!/[=@]|--|authorization/i.test(text)) return [];
  const found = [...IN_A_VALUE, ...IN_ANY_TEXT].flatMap((pattern) => [...text.matchAll(pattern)]);
  return found.map((match) => match[2]!.replace(/^["']|["']$/g, "")).filter(({ length }) => length >= 8);
}

function replaceAll(text: string, patterns: readonly RegExp[]): string {
  return patterns.reduce((masked, pattern) => masked.replace(pattern, `$1${MASK}`), text);
}

/** Catches keys that were never learnt, such as those in a node's own config. */
function maskKeyShapes(text: string): string {
  const withoutKeys = text
    .replace(/-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z0-9 ]*PRIVATE KEY-----|$)/g, MASK)
    .replace(/[A-Za-z0-9+/]{60,}={0,2}/g, (run) =>
      /[A-Z]/.test(run) && /[a-z]/.test(run) && !/^\/[a-z]+\//.test(run) ? MASK : run,
    );
  return replaceAll(withoutKeys, IN_ANY_TEXT);
}

/**
 * Drops what talosctl quotes from configs. A diff shows the node's old values, which no masker can know,
 * and a decoding error shows values under mistyped keys or cut short.
 */
export function withholdQuotedConfig(text: string): string {
  return text
    .replace(/(\bdiff:|^--- a\b|^@@ -\d)[\s\S]*/im, "[config diff withheld]")
    .replace(/(unmarshal|construct|decode) (!!\w+) `[^`]*`/g, "$1 $2")
    .replace(/(unknown keys found during decoding:)([\s\S]*)/, (_all, lead: string, quoted: string) => {
      return lead + (quoted.match(/\n *(?:- )?[\w$./-]+:(?=\s|$)/g) ?? []).join("");
    });
}
