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
