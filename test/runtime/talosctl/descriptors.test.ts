// On macOS, /dev/fd/N shares its offset with the descriptor, so a second read finds it empty.
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import * as privateFiles from "../../../src/runtime/support/private-files";
import { runProgram } from "../../../src/runtime/support/process";
import { talosconfigText } from "../../../src/runtime/talos/pki/credentials";
import { decryptSops } from "../../../src/runtime/tools/sops";
import {
  generateConfig,
  patchConfig,
  secretsOfConfig,
  validateConfig,
} from "../../../src/runtime/tools/talosctl/configs";
import { NodeClient } from "../../../src/runtime/tools/talosctl/node-client";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { describeEachTalosctl, hasTools, toolPath } from "../../toolchain";
import { sopsKey } from "../fleet/sops-files";
import { runningCluster } from "../running-cluster";
import { scratch } from "../scratch";

/** Runs the program with a pipe in the place of each descriptor, which can be read once. */
function readingOnce(program: string): string {
  const script = `#!/bin/bash
for word in "$@" "$TALOSCONFIG"; do
  [[ $word =~ /dev/fd/([0-9]+)$ ]] && eval "exec \${BASH_REMATCH[1]}< <(cat <&\${BASH_REMATCH[1]})"
done
exec '${program}' "$@"
`;
  const path = join(scratch({ wrapper: script }), "wrapper");
  chmodSync(path, 0o755);
  return path;
}

describe("a secret that a program reads by its path", () => {
  const shell = (script: string, content: string, options = {}) =>
    runProgram(readingOnce("/bin/sh"), ["-c", script, "sh", { content }], options);

  it.runIf(privateFiles.hasSharedMemory())("is empty the second time as a descriptor under the wrapper", async () => {
    expect((await shell('cat "$1" "$1"', "a", { opensFilesOnce: true })).stdout).toBe("a");
  });

  it("is always a pipe on a system without shared memory", async () => {
    const spy = vi.spyOn(privateFiles, "hasSharedMemory").mockReturnValue(false);
    onTestFinished(() => spy.mockRestore());
    const args = ["-c", 'test -p "$1" && cat "$1"', "sh", { content: "a" }];
    expect((await runProgram("/bin/sh", args, { opensFilesOnce: true })).stdout).toBe("a");
  });

  it("can be read any number of times, also in part, and is in no file", async () => {
    const content = "secret\n".repeat(30_000);
    const script = 'head -n 1 "$1"; for i in $(seq 20); do cat "$1"; done; find "${1%/*}" ! -type p ! -type d';
    expect((await shell(script, content)).stdout === `secret\n${content.repeat(20)}`).toBe(true);
  });

  it("is gone afterwards, and a write to it does not hang", async () => {
    const { stdout, timedOut } = await shell('echo "$1"; echo new > "$1"', "a", { timeoutMs: 20_000 });
    expect(timedOut).toBe(false);
    expect(() => readFileSync(stdout.trim())).toThrow(/ENOENT/);
  });

  it.runIf(hasTools("sops"))("reaches sops", async () => {
    const { env, encrypt } = await sopsKey();
    vi.stubEnv("SOPS_AGE_KEY", env.SOPS_AGE_KEY).stubEnv("TALOS_STACK_SOPS", readingOnce(toolPath("sops")));
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await decryptSops(encrypt("a.yaml", "a: b\n"), "a.yaml")).toBe("a: b\n");
  });
});

describeEachTalosctl("descriptors that can be read once", (tested) => {
  it("serve every command that gets them, and an upgrade of a node before 1.13", async () => {
    const running = await runningCluster(
      { talosVersion: "v1.12.2" },
      { talosctl: tested, kubernetesVersion: "1.34.1" },
    );
    const { sim, bundle, cluster } = running;
    const talosctl = new Talosctl({ ...running.talosctl.binary, path: readingOnce(tested.path) });
    const node = new NodeClient(talosctl, cluster.nodes[0]!.route, cluster.credentials);
    const patch = '{"machine":{"sysctls":{"a":"b"}}}';
    const settings = { clusterName: "lab", endpoint: sim.endpoint, contract: "v1.12", kubernetesVersion: "1.34.1" };
    const made = await generateConfig(talosctl, bundle, "controlplane", { ...settings, installerImage: "a/b:c" }, [
      patch,
    ]);
    await validateConfig(talosctl, made);
    expect([made.includes("a: b"), (await secretsOfConfig(talosctl, made)).cluster]).toEqual([true, bundle.cluster]);
    await node.apply(await patchConfig(talosctl, (await node.configs()).running, [patch]), "no-reboot");
    await Promise.all([
      node.bootId(),
      node.service("etcd"),
      node.list("/var/lib/etcd"),
      node.etcdMembers(),
      node.kubeconfig(),
    ]);
    expect(await node.version()).toBe("v1.12.2");

    const flags = [
      "--image=example.test/installer:v1.12.6",
      "--wait=false",
      ...(tested.minor >= 13 ? ["--drain=false"] : []),
    ];
    await node.run(["upgrade", ...flags]);
    expect(sim.journal.nodes("upgrade")).toEqual(["cp-1"]);
  });

  it("serve the operator's own command", async () => {
    const { talosctl, cluster } = await runningCluster();
    const own = new Talosctl({ ...talosctl.binary, path: readingOnce("/bin/sh") });
    const twice = 'cat "$TALOSCONFIG" >/dev/null; grep -q crt: "$TALOSCONFIG"';
    expect(await own.passThrough(["-c", twice], talosconfigText("lab", cluster.credentials))).toBe(0);
  });
});
