import fc from "fast-check";
import { expect, it } from "vitest";
import type { Edit } from "../../src/adopt/config-edits";
import { patchFilesOf } from "../../src/adopt/patch-files";

function filesFor(path: string, value: unknown, secret = "nothing") {
  const edits: Edit[] = [{ path: path.split(" "), value, remove: false }];
  const nodes = [
    { name: "cp-1", role: "controlplane", address: "10.0.0.11", edits: [] },
    { name: "w-1", role: "worker", address: "10.0.0.21", edits },
  ] as const;
  return patchFilesOf(nodes, (given) => JSON.stringify(given).includes(secret));
}

it.each([
  ["machine install image", "a:v1", "node/w-1/90-installer.yaml"],
  ["UnattendedInstallConfig installer", { image: "a:v1" }, "node/w-1/90-installer.yaml"],
  ["machine network interfaces", [{ interface: "eth1", dhcp: true }], "node/w-1/20-adopted.yaml"],
  ["DHCPv4Config/eth1", { name: "eth1" }, "node/w-1/20-adopted.yaml"],
  ["machine sysctls a", "1", "worker/20-adopted.yaml"],
  ["SysctlConfig params a", "1", "worker/20-adopted.yaml"],
])("puts the only worker's %s where it goes in either layout", (path, value, file) => {
  expect(filesFor(path, value).map(({ folder, name }) => `${folder}/${name}`)).toEqual([file]);
});

it("takes a setting for secret if its key is, and does not name that key", () => {
  expect(filesFor("machine registries mirrors hub.hidden.example skipFallback", true, "hidden")).toMatchObject([
    { credentials: ["machine.registries.mirrors.*.skipFallback"], hasSecretKeys: true },
  ]);
});

function isEncrypted(path: string, value: unknown) {
  const files = filesFor(path, value);
  return files.length > 0 && files.every((file) => file.credentials.length > 0);
}

it.each([
  ["cluster inlineManifests", [{ name: "git", contents: "kind: Repository\nspec:\n  login: open sesame" }]],
  ["KubeInlineManifestConfig/git", { manifest: "kind: Repository\nspec:\n  login: open sesame" }],
  ["machine pods", [{ spec: { containers: [{ command: ["mysql", "-psesame"] }] } }]],
  ["KubeStaticPodConfig/db", { pod: { spec: { containers: [{ command: ["mysql", "-psesame"] }] } } }],
  ["machine kubelet credentialProviderConfig", { providers: [{ args: ["sesame"] }] }],
  ["ContainerConfig/tunnel", { args: ["connect", "sesame"] }],
])("encrypts %s whatever it holds, since a program can take a credential anywhere", (path, value) => {
  expect(isEncrypted(path, value)).toBe(true);
});

it.each<[string, (token: string) => unknown]>([
  ["machine nodeAnnotations example.com/licence", (token) => token],
  ["KubeNodeConfig annotations", (token) => ({ "example.com/licence": token })],
  ["machine install extraKernelArgs", (token) => ["console=ttyS0", `agent.enrol=${token}`]],
  ["machine kernel", (token) => ({ modules: [{ name: "vendor", parameters: [`unlock=${token}`] }] })],
  ["machine udev rules", (token) => [`RUN+="/bin/unlock ${token}"`]],
  ["machine kubelet extraConfig", (token) => ({ staticPodURLHeader: { "X-Who": [token] } })],
  ["machine logging destinations", (token) => [{ endpoint: "tcp://logs.example:514", extraTags: { tenant: token } }]],
  ["cluster extraManifests", (token) => [`https://git.example/raw/${token}/app.yaml`]],
  ["KubeExternalManifestConfig/app", (token) => ({ url: `https://git.example/raw/${token}/app.yaml` })],
  ["RegistryMirrorConfig/docker.io", (token) => ({ endpoints: [{ url: `https://${token}.mirror.example` }] })],
])("encrypts a random token in %s, whatever its key is called", (path, holding) => {
  const bytes = fc.noBias(fc.uint8Array({ minLength: 16, maxLength: 32 }));
  const encoded = fc
    .tuple(bytes, fc.constantFrom("hex" as const, "base64" as const, "base64url" as const))
    .map(([random, encoding]) => Buffer.from(random).toString(encoding));
  const tokens = fc.oneof(encoded, fc.noBias(fc.uuid()));

  fc.assert(
    fc.property(tokens, (token) => isEncrypted(path, holding(token))),
    { seed: 1, numRuns: 100 },
  );
});

it.each([
  ["machine nodeAnnotations", { "node.longhorn.io/default-disks-config": '[{"storageReserved":10737418240}]' }],
  ["machine install extraKernelArgs", ["console=ttyS0,115200n8", "vfio-pci.ids=10de:1b80", "mitigations=off"]],
  ["machine kernel modules", [{ name: "nvme_tcp" }, { name: "thunderbolt" }]],
  ["machine udev rules", ['SUBSYSTEM=="drm", KERNEL=="renderD*", GROUP="44", MODE="0660"']],
  ["machine kubelet extraConfig", { memorySwap: { swapBehavior: "LimitedSwap" }, shutdownGracePeriod: "90s" }],
  ["cluster extraManifests", ["https://raw.githubusercontent.com/acme/approver/v0.9.1/standalone-install.yaml"]],
  ["machine install diskSelector", { serial: "S4EWNX0R123456" }],
])("leaves an ordinary %s readable", (path, value) => {
  expect(filesFor(path, value).flatMap((file) => file.credentials)).toEqual([]);
});
