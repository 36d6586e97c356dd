import { brotliCompressSync } from "node:zlib";
import { beforeEach, describe, expect, it, vi } from "vitest";
import { decodeRequest, packingOf, packRequest } from "../../src/runtime/formats/packed-request";
import { encodeRequest } from "../../src/runtime/formats/request";
import { nodeStdin } from "../../src/runtime/program/cluster/node-stdin";
import { withEditedRequest } from "../../src/runtime/stack/edited-request";
import { unwrapSecrets, wrapSecret } from "../../src/runtime/tools/pulumi/state";

const openState = vi.hoisted(() => vi.fn());
vi.mock("../../src/runtime/program/open-state", () => ({ openState }));
vi.mock("../../src/runtime/program/program", () => ({ orStopProgram: (work) => work }));
vi.mock("../../src/runtime/program/sdk-internals", () => ({ isMocked: () => false }));

const stack = "organization/lab/dev";
const small = { operation: "node", stack, route: { name: "w-1" }, digest: "a", base: "key: value\n".repeat(300) };
const large = { ...small, base: small.base.repeat(50) };

const plain = encodeRequest;
const packed = (request) => packRequest(plain(request), stack);
const packedByAnotherNode = (request) =>
  JSON.stringify({ ...JSON.parse(packed(request)), brotli: brotliCompressSync(plain(request)).toString("base64") });

/** `packing` is what the record says of the stored stdin. */
function stdinOf(request, stored?: { stdin: string; packing?: string }) {
  openState.mockResolvedValue(new Map([["urn", stored]]));
  const entry = { resource: { urn: "urn" }, record: { digest: "a", packing: stored?.packing } };
  return nodeStdin({ live: new Map(stored ? [["w-1", entry as never]] : []) }, request);
}
const recorded = (stdin: string) => ({ stdin, packing: packingOf(stdin) });

beforeEach(() => void openState.mockReset());

describe("a node's stdin", () => {
  it("is packed for a new node, and for a new config whatever was stored", async () => {
    const edited = { ...small, digest: "b" };
    const stdin = await stdinOf(small);
    expect(decodeRequest(stdin)).toEqual({ ...small, version: 1 });
    expect(stdin.length).toBeLessThan(plain(small).length / 2);
    for (const stored of [plain(small), packed(small)])
      expect(await stdinOf(edited, recorded(stored))).toBe(packed(edited));
    expect(openState).not.toHaveBeenCalled();
  });

  it.each([
    ["plain", small, plain],
    ["packed", small, packed],
    ["large and packed", large, packed],
  ])("stays as it is stored when it is %s, and nothing is decrypted", async (_, request, store) => {
    expect(await stdinOf(request, recorded(store(request)))).toBe(store(request));
    expect(openState).not.toHaveBeenCalled();
  });

  it.each([
    ["another Node packed it", small, recorded(packedByAnotherNode(small))],
    ["an earlier release packed it", large, { stdin: packedByAnotherNode(large) }],
    ["an earlier release left it large and plain", large, { stdin: plain(large) }],
  ])("stays as it is stored when %s", async (_, request, stored) => {
    expect(stored.stdin).not.toBe(packed(request));
    expect(await stdinOf(request, stored)).toBe(stored.stdin);
  });

  it.each([plain, packed, packedByAnotherNode])("follows a setting that leaves the config alone", async (store) => {
    const stdin = await stdinOf({ ...small, onRemove: "keep" }, recorded(store({ ...small, onRemove: "reset" })));
    expect(decodeRequest(stdin)).toMatchObject({ onRemove: "keep" });
  });

  it("stays plain for a node that has always been skipped, whose record names no packing", async () => {
    const reserved = { ...small, reserved: true };
    expect(await stdinOf(reserved)).toBe(plain(reserved));
  });
});

it.each([plain, packed])("an edited entry holds what the program would send, and its record agrees", async (store) => {
  const values = { stdin: wrapSecret(store(small)) };
  const stdout = JSON.stringify({ packing: packingOf(store(small)) });
  const entry = { urn: "urn", type: "", inputs: values, outputs: { ...values, stdout } };
  const rotated = { ...small, base: small.base.replaceAll("value", "rotated") };

  const { inputs, outputs } = withEditedRequest(entry, (text) => text.replaceAll("value", "rotated"));

  expect([inputs.stdin, outputs.stdin]).toEqual(Array(2).fill(wrapSecret(store(rotated))));
  const stored = { stdin: unwrapSecrets(inputs.stdin), ...JSON.parse(outputs.stdout as string) };
  expect(await stdinOf(rotated, stored)).toBe(store(rotated));
  expect(openState).not.toHaveBeenCalled();
});
