import { expect, it } from "vitest";
import { patchKeyOf, sealPatch, withPatchKeys, withPatchTexts } from "../../src/runtime/formats/shared-patch";

const large = `machine: { env: { A: ${"ü".repeat(70_000)} } }`;
const requestIn = (clusterId: string) =>
  withPatchKeys({ clusterId, patches: [{ text: "debug: true" }, { text: large, secret: true }] } as never);
const sealedFor = (clusterId: string) => sealPatch(patchKeyOf(clusterId, large), large);

it("takes only a large patch out of a request, and puts it back in its place", () => {
  const patch = sealedFor("ours");
  expect(JSON.stringify(requestIn("ours")).length).toBeLessThan(200);
  expect(withPatchTexts(requestIn("ours"), (id) => (id === patch.id ? patch : undefined))!.patches).toMatchObject([
    { text: "debug: true" },
    { text: large, secret: true },
  ]);
});

it("stores the same for the same cluster, and nothing alike for another", () => {
  expect(sealedFor("ours")).toEqual(sealedFor("ours"));
  expect(sealedFor("theirs").id).not.toBe(sealedFor("ours").id);
});

it("gives no request whose patch is missing, damaged or another cluster's", () => {
  const patch = sealedFor("ours");
  const bytes = Buffer.from(patch.sealed, "base64");
  bytes[20] ^= 1;
  for (const found of [undefined, { ...patch, sealed: bytes.toString("base64") }, sealedFor("theirs")])
    expect(withPatchTexts(requestIn("ours"), () => found)).toBeUndefined();
});

it("derives its key as it always has", () => {
  expect(patchKeyOf("ours", "a")).toBe("99fb80145e07d7a04943787c19676d47684a7c483e065e0c63f6e4e774cafbda");
});
