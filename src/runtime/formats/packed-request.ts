// A node's request is stored twice, and Pulumi encrypts every secret of the state anew at each step, in a preview too.
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { isRecord, sha256, stableJson, tryParseJson } from "../support/json";
import { FORMAT_VERSION } from "./version";

/** Earlier releases packed only requests longer than this. */
const LARGE_LENGTH = 128 * 1024;
/** An earlier runtime refuses an operation that it does not know. */
const PACKED = "packed";
/** The default quality takes seconds for each megabyte. */
const OPTIONS = { params: { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_LGWIN]: 24 } };

export const isLargeRequest = (encoded: string): boolean => encoded.length > LARGE_LENGTH;

/** Another Node may compress the same text to other bytes. */
export const compress = (text: string): Buffer => brotliCompressSync(text, OPTIONS);

export function packRequest(encoded: string, stack: string): string {
  const brotli = compress(encoded).toString("base64");
  return stableJson({ version: FORMAT_VERSION, operation: PACKED, stack, brotli });
}

/** The text of the request in a Command's stdin, packed or not. */
export function unpackRequest(stdin: string): string {
  const brotli = brotliIn(stdin);
  return brotli === undefined ? stdin : brotliDecompressSync(Buffer.from(brotli, "base64")).toString();
}

/** Names the bytes of a packed request, and may be stored readable, since those bytes hold a key. */
export function packingOf(stdin: string): string | undefined {
  return brotliIn(stdin) === undefined ? undefined : sha256(stdin).slice(0, 16);
}

/** The request in a Command's stdin. Undefined when there is none. */
export function decodeRequest<R>(stdin: unknown): R | undefined {
  return typeof stdin === "string" ? (tryParseJson(unpackRequest(stdin)) as R | undefined) : undefined;
}

function brotliIn(stdin: string): string | undefined {
  const outer = tryParseJson(stdin);
  const isPacked = isRecord(outer) && outer.operation === PACKED && outer.version === FORMAT_VERSION;
  return isPacked ? String(outer.brotli) : undefined;
}
