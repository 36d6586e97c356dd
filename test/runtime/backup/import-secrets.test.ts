import { writeFileSync } from "node:fs";
import path from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import YAML from "yaml";
import { checkNewSecrets } from "../../../src/runtime/features/backup/import-secrets";
import { issueCertificate } from "../../../src/runtime/talos/pki/certificate";
import { talosconfigText } from "../../../src/runtime/talos/pki/credentials";
import { readClusterKeys } from "../../../src/runtime/tools/talosctl/secrets-file";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { editConfig, sharedSecrets, talosctlOn } from "../../simulator";
import { findLeaks, secretsIn } from "../../support";
import { specFor } from "../../support/cluster";
import { run, succeeds } from "../../support/run";
import { describeEachTalosctl, hasTools, toolPath, useTalosctl } from "../../toolchain";
import { runningCluster, scratchFolder } from "../running-cluster";

function saved(content: string | Buffer): string {
  const file = path.join(scratchFolder(), "given");
  writeFileSync(file, content);
  return file;
}

describeEachTalosctl("a file of secrets", (tool) => {
  it("may be a secrets.yaml as any editor saves it, or a control plane's config as talosctl prints it", async () => {
    const { sim, talosctl, bundle } = await runningCluster({ talosVersion: tool.version }, { talosctl: tool });
    const printed = await talosctlOn(sim.node("cp-1"), ["get", "machineconfig", "-o", "yaml"], { talosctl: tool });
    const windows = `\ufeff${YAML.stringify(bundle).replaceAll("\n", "\r\n")}`;
    for (const content of [windows, printed.stdout]) {
      expect((await readClusterKeys(talosctl, saved(content))).bundle).toEqual(bundle);
    }
  });
});

describe("importing secrets", () => {
  useTalosctl();

  it("names what is wrong with a file, and quotes none of it", async () => {
    const { talosctl, bundle, configs, cluster } = await runningCluster({ workers: 1 });
    const client = (organization, days) =>
      talosconfigText("lab", {
        ca: bundle.certs.os.crt,
        ...issueCertificate(bundle.certs.os, {
          organization,
          notBefore: new Date(0),
          notAfter: new Date(Date.now() + days * 864e5),
        }),
      });
    const mistakes = [
      [configs["w-1"], /worker's config/],
      [cluster.kubeconfig, /is not a secrets.yaml/],
      ["", /is not a secrets.yaml/],
      [`${YAML.stringify(bundle)}\t: [`, /not valid YAML/],
      [YAML.stringify({ ...bundle, trustdinfo: undefined }), /lacks trustdinfo/],
      [YAML.stringify({ ...bundle, sops: {} }), /sops section that is not whole/],
      [
        YAML.stringify({
          ...bundle,
          certs: { ...bundle.certs, os: { ...bundle.certs.os, key: bundle.certs.k8s.key } },
        }),
        /certs.os/,
      ],
      [client("os:admin", -1), /expired on/],
      [client("os:reader", 1), /lacks the role os:admin/],
    ] as const;
    for (const [content, words] of mistakes) {
      const error = await readClusterKeys(talosctl, saved(content!)).catch((failure) => failure);
      expect(error).toMatchObject({ exitCode: 2, message: expect.stringMatching(words) });
      expect(findLeaks(secretsIn(YAML.stringify(bundle)), { message: error.message })).toEqual([]);
    }
  });

  it.runIf(hasTools("sops"))("reads a file that SOPS encrypted, or says that it has no key", async () => {
    const [talosctl, secrets, identity] = await Promise.all([Talosctl.open(), sharedSecrets(), generateIdentity()]);
    const args = ["--encrypt", "--input-type=yaml", "--output-type=yaml", "--age", await identityToRecipient(identity)];
    const file = saved((await succeeds(run(toolPath("sops"), [...args, saved(secrets)]))).stdout);
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("TALOS_STACK_SOPS", toolPath("sops"));
    await expect(readClusterKeys(talosctl, file)).rejects.toThrow(/sops could not decrypt/);
    vi.stubEnv("SOPS_AGE_KEY_FILE", saved(identity));
    expect((await readClusterKeys(talosctl, file)).bundle).toEqual(YAML.parse(secrets));
  });

  it("asks the node that is named, where a new stack's addresses are from-code", async () => {
    const { sim, talosctl, bundle, cluster } = await runningCluster();
    const directory = scratchFolder();
    const nodes = { "cp-1": { role: "controlplane", address: "from-code" } };
    writeFileSync(path.join(directory, "cluster.yaml"), YAML.stringify(specFor(sim, { nodes })));
    const fresh = { ...cluster, nodes: [], entries: { nodes: [] } };
    const keys = { credentials: cluster.credentials, endpoints: [], nodes: [] };
    const check = (stack, named?: string[]) =>
      checkNewSecrets(talosctl, stack, keys, { directory, stack: "dev" }, named);
    await expect(check(fresh)).rejects.toThrow("Name a control plane with --node ADDRESS");
    expect((await check(fresh, [sim.node("cp-1").address])).bundle).toEqual(bundle);
    await expect(check(cluster, [sim.node("cp-1").address])).rejects.toThrow("knows its nodes");
  });

  it("takes only what every answering control plane of this very cluster holds", async () => {
    const { sim, talosctl, bundle, cluster } = await runningCluster({ controlPlanes: 2, talosVersion: "v1.12.6" });
    const keys = { credentials: cluster.credentials, endpoints: [], nodes: [] };
    const check = (given = {}, stack = cluster) =>
      checkNewSecrets(talosctl, stack, { ...keys, ...given }, { stack: "dev", directory: "." });
    const token = "abcdef.0123456789abcdef";
    const rotate = (name) => editConfig(sim.node(name), ([main]) => (main.cluster.token = token));

    expect((await check({ bundle })).changed).toEqual([]);
    await expect(
      check({}, { ...cluster, bundle: { ...bundle, cluster: { ...bundle.cluster, id: "other" } } }),
    ).rejects.toThrow(/another cluster/);
    rotate("cp-1");
    await expect(check()).rejects.toThrow(/control planes differ in secrets.bootstraptoken/);
    sim.node("cp-2").powerOff();
    await expect(check({ bundle })).rejects.toThrow(/file differs .* in secrets.bootstraptoken/);
    expect(await check()).toMatchObject({
      bundle: { secrets: { bootstraptoken: token } },
      changed: ["secrets.bootstraptoken"],
      warnings: [expect.stringContaining("cp-2")],
    });
    sim.node("cp-1").powerOff();
    await expect(check()).rejects.toThrow(/No control plane could confirm/);
  });
});
