import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { brotliDecompressSync, constants, gunzipSync } from "node:zlib";
import YAML from "yaml";

/** Where to search: text or bytes, by a name that a finding can report. */
export type Haystacks = Record<string, string | Buffer>;

const SECRET_FIELD = /(key|token|secret)(-data)?$/i;
const LOOKS_RANDOM = /^([\w+/=-]{24,}|[a-z0-9]{6}\.[a-z0-9]{16})$|PRIVATE KEY/;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b, 0x08]);

/** The keys and tokens in machine configs, secrets bundles, talosconfigs and kubeconfigs. */
export function secretsIn(...texts: string[]): string[] {
  const collect = (value: unknown, field = ""): string[] => {
    if (typeof value === "string") return SECRET_FIELD.test(field) && LOOKS_RANDOM.test(value) ? [value] : [];
    return typeof value === "object" && value ? Object.entries(value).flatMap(([key, item]) => collect(item, key)) : [];
  };
  return [
    ...new Set(texts.flatMap((text) => YAML.parseAllDocuments(text).flatMap((document) => collect(document.toJS())))),
  ];
}

function privateLines(pem: string): string[] {
  const lines = pem.split("\n").filter((line) => line.length >= 16 && !line.startsWith("-"));
  // An EC key ends with its public half, which its certificate also holds.
  return pem.includes("EC PRIVATE KEY") ? lines.slice(0, -1) : lines;
}

/** What `data` looks like inside longer base64, at each of the three alignments. */
function base64Forms(data: Buffer): Buffer[] {
  return [0, 1, 2].map((skip) => {
    const rest = data.subarray(skip);
    return Buffer.from(rest.subarray(0, rest.length - (rest.length % 3)).toString("base64"));
  });
}

function formsOf(secret: string): Buffer[] {
  const decoded = Buffer.from(/^[\w+/=-]{24,}$/.test(secret) ? secret : "", "base64");
  const pem = [secret, decoded.toString()].find((text) => text.includes("PRIVATE KEY"));
  const parts = pem ? privateLines(pem) : [secret];
  const raw = pem ? parts.map((line) => Buffer.from(line, "base64")) : decoded.length > 0 ? [decoded] : [];
  // Twice, since a config that holds a key in base64 may itself be encoded.
  const once = parts.flatMap((part) => base64Forms(Buffer.from(part)));
  const encoded = [...once, ...once.flatMap(base64Forms)].filter((form) => form.length >= 12);
  const escaped = parts.flatMap((part) => [part, JSON.stringify(part).slice(1, -1), encodeURIComponent(part)]);
  const texts = new Set([...escaped, ...raw.map((bytes) => bytes.toString("hex"))]);
  return [...[...texts].map((text) => Buffer.from(text)), ...raw, ...encoded];
}

/** The data, and whatever is gzipped inside it, as bytes or as base64, or is a packed request. */
function unpacked(data: Buffer): Buffer[] {
  const streams = [...data.toString("latin1").matchAll(/H4sI[A-Za-z0-9+/]+/g)].map(([text]) =>
    Buffer.from(text, "base64"),
  );
  for (let at = data.indexOf(GZIP_MAGIC); at >= 0; at = data.indexOf(GZIP_MAGIC, at + 1))
    streams.push(data.subarray(at));
  const inflate = (stream: Buffer) => {
    try {
      return unpacked(gunzipSync(stream, { finishFlush: constants.Z_SYNC_FLUSH }));
    } catch {
      return [];
    }
  };
  const requests = [...data.toString("latin1").matchAll(/brotli\\*"\s*:\s*\\*"([A-Za-z0-9+/]+)/g)].map(([, text]) =>
    brotliDecompressSync(Buffer.from(text, "base64"), { finishFlush: constants.BROTLI_OPERATION_FLUSH }),
  );
  return [data, ...streams.flatMap(inflate), ...requests];
}

/** The names of the haystacks that hold any form of any secret, or one line of a PEM key. */
export function findLeaks(secrets: string[], haystacks: Haystacks): string[] {
  if (secrets.length === 0) throw new Error("A search for no secrets would prove nothing.");
  const needles = [...new Set(secrets)].flatMap(formsOf);
  // One pass over the data: needles are looked up by their first four bytes.
  const byPrefix = new Map<number, Buffer[]>();
  for (const needle of needles)
    byPrefix.set(needle.readInt32LE(), [...(byPrefix.get(needle.readInt32LE()) ?? []), needle]);
  const holdsOne = (data: Buffer) => {
    for (let at = 0; at + 4 <= data.length; at++) {
      const candidates = byPrefix.get(data.readInt32LE(at));
      if (candidates?.some((needle) => needle.equals(data.subarray(at, at + needle.length)))) return true;
    }
    return false;
  };
  return Object.keys(haystacks).filter((name) => unpacked(Buffer.from(haystacks[name]!)).some(holdsOne));
}

/** Every regular file below a folder, apart from installed packages. */
export function filesBelow(directory: string): Haystacks {
  const found: Haystacks = {};
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    const file = path.join(directory, entry.name);
    if (entry.isFile()) found[file] = readFileSync(file);
    else if (entry.isDirectory() && entry.name !== "node_modules") Object.assign(found, filesBelow(file));
  }
  return found;
}
