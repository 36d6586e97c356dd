// A large patch is stored once, and not twice for each node: Pulumi needs about forty times the state's size in memory.
// Its entry is no Pulumi secret, since those are encrypted anew at each step. Its key is in the nodes' requests, which are.
import { createCipheriv, createDecipheriv, createHmac } from "node:crypto";
import { join } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import { sha256, stableJson } from "../support/json";
import { workDirectory } from "../support/project";
import { COMMAND_TYPE, nameOfUrn } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import type { NodeRequest } from "./cluster/request-types";
import { compress } from "./packed-request";
import { FORMAT_VERSION, parseRecord } from "./version";

const SHORTEST_SHARED = 64 * 1024;
const CIPHER = "aes-256-gcm";
const NONCE_LENGTH = 12;
const TAG_LENGTH = 16;

export const isShareable = ({ text }: { readonly text: string }): boolean => text.length >= SHORTEST_SHARED;

/** The stdin of a Command that runs nothing. */
export interface SharedPatch {
  readonly version: number;
  readonly id: string;
  /** The nonce, the compressed text and the tag, in base64. */
  readonly sealed: string;
}

/** The same text always gives the same key, so it shows no diff. The cluster's id keeps anyone from testing a guess. */
export const patchKeyOf = (clusterId: string, text: string): string =>
  createHmac("sha256", clusterId).update(text).digest("hex");

export const patchIdOf = (key: string): string => sha256(key).slice(0, 32);

/** The nonce follows the bytes, so that a preview and its update store the same, and other bytes never share one. */
export function sealPatch(key: string, text: string): SharedPatch {
  const plain = compress(text);
  const nonce = createHmac("sha256", key).update(plain).digest().subarray(0, NONCE_LENGTH);
  const cipher = createCipheriv(CIPHER, Buffer.from(key, "hex"), nonce);
  const sealed = Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  return { version: FORMAT_VERSION, id: patchIdOf(key), sealed: sealed.toString("base64") };
}

function openPatch(key: string, { sealed }: SharedPatch): string {
  const bytes = Buffer.from(sealed, "base64");
  const cipher = createDecipheriv(CIPHER, Buffer.from(key, "hex"), bytes.subarray(0, NONCE_LENGTH));
  cipher.setAuthTag(bytes.subarray(-TAG_LENGTH));
  const plain = Buffer.concat([cipher.update(bytes.subarray(NONCE_LENGTH, -TAG_LENGTH)), cipher.final()]);
  return brotliDecompressSync(plain).toString();
}

/** With the name of its entry. */
export interface StoredPatch extends SharedPatch {
  readonly name: string;
}

export const encodePatch = ({ version, id, sealed }: SharedPatch): string => stableJson({ version, id, sealed });
export const decodePatch = (text: unknown) => parseRecord(text) as SharedPatch | undefined;

/** Where the program of an update leaves a copy for its steps, which export no state. */
export const patchFolder = (stack: string): string => join(workDirectory(stack), "patches");

/** Those of one cluster, or of all. The state need not be decrypted. */
export function sharedPatchesIn(resources: readonly StateResource[], component?: string): StoredPatch[] {
  return resources.flatMap(({ type, urn, parent, inputs }) => {
    const isOne = type === COMMAND_TYPE && /-patch-\d+$/.test(urn) && !inputs?.create;
    const patch = isOne && parent === (component ?? parent) ? decodePatch(inputs?.stdin) : undefined;
    return patch ? { ...patch, name: nameOfUrn(urn) } : [];
  });
}

/** A request as it is stored, with the key of each large patch in place of its text. */
export function withPatchKeys(request: NodeRequest): NodeRequest {
  const patches = request.patches.map(({ text, secret, code }) =>
    isShareable({ text }) ? { shared: patchKeyOf(request.clusterId, text), secret, code } : { text, secret, code },
  );
  return { ...request, patches: patches as NodeRequest["patches"] };
}

export const sharesPatches = (request: unknown): request is NodeRequest =>
  (request as Partial<NodeRequest> | undefined)?.patches?.some(({ shared }) => shared !== undefined) === true;

/** So that a hundred nodes hold one copy of the text. */
const opened = new WeakMap<SharedPatch, string>();

/** Undefined if one is missing or damaged. Any other request passes as it is. */
export function withPatchTexts<R>(request: R, find: (id: string) => SharedPatch | undefined): R | undefined {
  if (!sharesPatches(request)) return request;
  const textOf = (key: string) => {
    const patch = find(patchIdOf(key))!;
    return opened.get(patch) ?? opened.set(patch, openPatch(key, patch)).get(patch)!;
  };
  try {
    const patches = request.patches.map((patch) => (patch.shared ? { ...patch, text: textOf(patch.shared) } : patch));
    return { ...request, patches };
  } catch {
    return undefined;
  }
}
