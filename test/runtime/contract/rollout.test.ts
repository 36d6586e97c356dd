import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { convertPatch } from "../../../src/runtime/spec/new-layout/convert-patch";
import { defaultsPatches } from "../../../src/runtime/spec/new-layout/defaults-patches";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { generateConfig } from "../../../src/runtime/tools/talosctl/configs";
import { anyTalosctl } from "../../toolchain/talosctl-versions";
import { sendConfig } from "../changes";
import { runningCluster } from "../operations/running-cluster";
import { asItIs, planOf } from "../plan/stack";

const MIRROR = { machine: { registries: { mirrors: { "docker.io": { endpoints: ["https://right.example"] } } } } };
const { all, controlplane } = defaultsPatches({
  specs: [{ contract: "v1.12", extraSANs: [], nodes: {} } as never],
  sections: new Map(),
  hasEphemeral: false,
});
const hasNewLayout = ({ text }) => text.includes("kind: KubeClusterConfig");

describe.skipIf(anyTalosctl().minor < 14)("a new contract", () => {
  async function start() {
    const c = await runningCluster(
      { workers: 1, talosVersion: "v1.14.1" },
      { contract: "v1.12", patches: () => [MIRROR] },
    );
    const converted = (name: string, edit = (text: string) => text) => {
      const running = new MachineConfig(c.configs[name]);
      const settings = {
        ...{
          clusterName: c.sim.node("cp-1").config.clusterName,
          endpoint: running.textOf("endpoint"),
          contract: "v1.14",
        },
        ...{ kubernetesVersion: running.kubernetesVersions.kubelet, installerImage: running.installerImage },
      };
      const patches = [
        all.text,
        ...(running.role === "worker" ? [] : [controlplane.text]),
        convertPatch(
          JSON.stringify({
            ...MIRROR,
            ...(running.textOf("hostname") && { machine: { ...MIRROR.machine, network: { hostname: name } } }),
          }),
        ).text,
      ];
      return generateConfig(c.client(name).talosctl, parse(c.secrets), running.role, settings, patches.map(edit));
    };
    /** Gives the message with which the move has failed. */
    const move = (name: string, edit?, confirm = []) =>
      sendConfig(c.cluster({ node: 40_000, health: 15_000 }), c.client(name), converted(name, edit), { confirm }).then(
        () => undefined,
        (error) => error.message,
      );
    const modes = (name: string) => c.journal.of("apply").flatMap(({ node, mode }) => (node === name ? mode : []));
    return { ...c, converted, move, modes };
  }
  const wrongMirror = (text: string) => text.replace("right.example", "wrong.example");

  it("reaches a node after a snapshot and a trial, and a wrong conversion is never stored", async () => {
    const { sim, move, modes, journal, directory, printed } = await start();
    const [worker, former] = [sim.node("w-1"), sim.node("w-1").config.text];
    const isolated = (text: string) => text.replace("kind: SecurityProfileConfig", "kind: FilesystemScrubConfig");
    expect(await move("w-1", isolated)).toMatch(
      /differs from the one that w-1 .* SecurityProfileConfig.workloadIsolation/,
    );
    expect(journal.changes()).toEqual([]);

    expect(await move("w-1", wrongMirror)).toMatch(
      /registryconfigs\/registries mirrors.docker.io.endpoints\nw-1 .* has its former config back[^]*"differences on w-1"/,
    );
    expect([worker.config.text, worker.persistentConfig.text]).toEqual([former, former]);
    expect(journal.of("apply").filter(({ config }) => hasNewLayout({ text: config }))).toMatchObject([{ mode: "try" }]);

    expect(await move("cp-1")).toBeUndefined();
    expect(modes("cp-1")).toEqual(["staged", "try", "no-reboot", ...modes("cp-1").slice(3)]);
    expect(hasNewLayout(sim.node("cp-1").persistentConfig)).toBe(true);
    expect(readdirSync(join(directory, "backups", "dev")).join()).toContain("before-contract.etcd.age");
    expect(printed.join("\n")).toMatch(/cp-1 .* derives the same from both layouts/);
    expect(journal.count("reboot")).toBe(0);
  });

  it("does not take the trial of a killed update for a proof, and lets the operator accept a difference", async () => {
    const { sim, move, client, converted, configs, printed } = await start();
    await client("w-1").apply(configs["w-1"], "staged");
    const content = await converted("w-1", wrongMirror);
    await client("w-1").run(["apply-config", "--mode=try", "--timeout=4s", "--file", { content }]);
    expect(await move("w-1", wrongMirror, ["differences on w-1"])).toBeUndefined();
    expect(printed.join("\n")).toMatch(/registryconfigs[^]*You have confirmed "differences on w-1"/);
    expect(hasNewLayout(sim.node("w-1").persistentConfig)).toBe(true);
  });

  describe("in the plan", () => {
    const made = (spec) => Object.assign(spec, { talosVersion: "v1.14.1", contract: "v1.12" });
    const moved = (spec) =>
      Object.assign(spec, { contract: "v1.14", patches: { all: [all.text], controlplane: [controlplane.text] } });

    it("is one line, with no reboot, in both directions", async () => {
      const forth = await planOf(made, moved);
      expect([forth.refusal, forth.lines]).toMatchInlineSnapshot(`
        [
          "",
          [
            "cp-1 | change the config's layout: takes an etcd snapshot and restarts the API server; is undone if any",
            "setting turns out different; in try mode first",
            "change the manifest of kube-proxy: syncs the manifests",
            "w-1, w-2 | change the config's layout: is undone if any setting turns out different; in try mode first",
          ],
        ]
      `);
      const back = await planOf(
        (spec) => moved(made(spec)),
        (spec) => Object.assign(spec, { contract: "v1.12", patches: {} }),
      );
      expect([back.refusal, back.lines]).toEqual(["", forth.lines]);
    });

    it.each([
      [
        "alone",
        asItIs,
        (spec) => (spec.contract = "v1.14"),
        /changes .*SecurityProfileConfig.workloadIsolation on w-1, w-2.*upgrade-contract/,
      ],
      [
        "with a label",
        moved,
        (spec) => (spec.nodes["w-1"].labels = { a: "b" }),
        /changes KubeNodeConfig.labels on w-1\./,
      ],
      [
        "with an upgrade",
        moved,
        (spec) => (spec.talosVersion = "v1.14.2"),
        /must change nothing else, but this one changes talosVersion/,
      ],
      ["with a removal", moved, (spec) => delete spec.nodes["w-2"], /adds, moves or removes w-2/],
      ["with a skipped node", moved, (spec) => (spec.nodes["w-2"].skip = true), /skips w-2/],
      ["to 1.13", asItIs, (spec) => (spec.contract = "v1.13"), /can move only to v1.14/],
    ])("is refused %s", async (_, first, edit, message) => {
      expect((await planOf(made, (spec) => (first(spec), edit(spec)))).refusal).toMatch(message);
    });
  });
});
