import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { planRotation } from "../../../src/runtime/features/rotation/plan";
import { StepLog } from "../../../src/runtime/support/step-log";
import { atStage, Stage } from "../../../src/runtime/talos/config-authorities";
import * as keys from "../../../src/runtime/talos/config-keys";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { fromBase64, toBase64 } from "../../../src/runtime/talos/pki/certificate";
import { generateConfig, throwawaySecrets, validateConfig } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { useTalosctl } from "../../toolchain";
import { sendConfig } from "../changes";
import { runningCluster as withExecutor } from "../operations/running-cluster";
import { runningCluster, scratchFolder } from "../running-cluster";

const { minor } = useTalosctl();
const STAGES = [Stage.accepts, Stage.issues, Stage.retired];
const SECRETS = "/api/v1/namespaces/default/secrets";

it.skipIf(minor < 14).each(["v1.12", "v1.14"])(
  "the edits end at the config of the new keys under contract %s",
  async (contract) => {
    const talosctl = await Talosctl.open();
    const [old, fresh] = await Promise.all([0, 1].map(() => throwawaySecrets(talosctl, contract)));
    const change = { old, next: { ...fresh, cluster: { ...fresh.cluster, id: old.cluster.id } } };
    const settings = {
      clusterName: "lab",
      endpoint: "https://lab.example:6443",
      kubernetesVersion: "1.34.3",
      contract,
    };
    const patch = "machine: { files: [{ path: /var/a, op: create, content: a, permissions: 0o644 }] }";
    const render = async (bundle) =>
      new MachineConfig(
        await generateConfig(
          talosctl,
          bundle,
          "controlplane",
          { ...settings, installerImage: "registry.example/a:v1", docs: true },
          [patch],
        ),
      );
    let config = keys.withClusterSecret(keys.withTokens(await render(old), change), change);
    for (const stage of STAGES) {
      config = keys.withEtcdCa(keys.withApiServerKeys(config, change, stage), change, stage);
      await validateConfig(talosctl, config.text);
      expect(config.changesTo(keys.withApiServerKeys(config, change, stage))).toEqual([]);
      const others = [config.list("aggregatorAcceptedCas"), config.map("acceptedTokens").publicKeys ?? []];
      expect(others.flat()).toHaveLength(stage === Stage.retired ? 0 : 2);
    }
    for (const authority of ["os", "k8s"] as const)
      config = atStage(config, { authority, old: old.certs[authority], next: fresh.certs[authority] }, Stage.retired);
    expect(config.changesTo(await render(change.next))).toEqual([]);
    expect(config.text).toContain("0o644");
  },
);

describe("rotate-secrets", () => {
  async function rotating(options, made = {}) {
    const running = await runningCluster(options, made);
    const { sim, talosctl, cluster } = running;
    const log = new StepLog({ stack: "dev", project: scratchFolder(), print: () => {} });
    const gates = {
      options: { log, stack: "dev", timeouts: { node: 30_000, health: 30_000, drain: 30_000, upgrade: 0 } },
    };
    let rotation;
    const plan = async (everything = true) => {
      const opened = { talosctl, cluster: { ...cluster, rotation }, resources: [], gates };
      const planned = await planRotation(opened as never, { everything });
      const carryOut = () => {
        rotation = planned.rotation;
        const accepted = async () => void (rotation = { ...rotation, accepted: true });
        return planned.carryOut({ beforeStage: async () => {}, accepted });
      };
      return { ...planned, carryOut };
    };
    const api = sim.kubernetes.backend;
    const bootstrapTokens = async () =>
      (await api.request("GET", "/api/v1/namespaces/kube-system/secrets")).body.items.map(
        ({ metadata }) => metadata.name,
      );
    const oldToken = { metadata: { name: `bootstrap-token-${running.bundle.secrets.bootstraptoken.split(".")[0]}` } };
    await api.request("POST", "/api/v1/namespaces/kube-system/secrets", oldToken);
    return { ...running, plan, api, bootstrapTokens, journal: sim.journal.fromNow() };
  }

  const leftOf = ({ certs, cluster, secrets, trustdinfo }, { nodes }) =>
    Object.entries({
      ...certs,
      cluster,
      bootstrap: secrets.bootstraptoken,
      encryption: secrets.secretboxencryptionsecret,
      machine: trustdinfo.token,
    })
      .map(([name, value]: [string, any]) => [name, value.crt ?? value.key ?? value.secret ?? value]) // eslint-disable-line @typescript-eslint/no-explicit-any
      .filter(([, value]) =>
        nodes.some(({ config }) =>
          [value, fromBase64(value).split("\n")[1] || value].some((form) => config.text.includes(form)),
        ),
      )
      .map(([name]) => name);

  it.skipIf(minor < 14)(
    "keeps etcd's quorum and every Secret readable, and goes on after a stop",
    async () => {
      const { sim, plan, api, bundle, journal, bootstrapTokens } = await rotating(
        { controlPlanes: 3, talosVersion: "v1.14.1" },
        { contract: "v1.12" },
      );
      await api.request("POST", SECRETS, { metadata: { name: "first" } });
      const token = { type: "kubernetes.io/service-account-token", data: { token: toBase64("a.b.c") } };
      await api.request("POST", SECRETS, { metadata: { name: "robot" }, ...token });
      // The key that each API server would store it with, and whether all of them could read that at every call.
      const keysOf = (node) => node.components.run("kube-apiserver").config.encryptionKeys;
      let stored = [bundle.secrets.secretboxencryptionsecret];
      api.watch(SECRETS, (type, { metadata }) => {
        if (type === "MODIFIED" && metadata.name === "first") stored = sim.nodes.map((node) => keysOf(node)[0]);
      });
      const faults = new Set();
      sim.hooks.on({}, () => {
        if (!sim.nodes.every((node) => stored.every((key) => keysOf(node).includes(key)))) faults.add("unreadable");
        if (!sim.kubernetes.etcd.hasQuorum) faults.add("no quorum");
      });

      const first = await plan();
      expect(first.effects.join("\n")).toMatch(
        /rebooted three times[^]*tokens in the Secrets default\/robot are replaced/,
      );
      expect([first.what, first.left, journal.changes()]).toEqual(["every key and token", [], []]);
      // Once cp-2 has been drained, and has the new CA of etcd staged.
      sim.hooks.fail({ method: "Reboot", node: "cp-2", times: 1 }, "stopped here");
      await expect(first.carryOut()).rejects.toThrow(/stopped here/);
      await expect(plan(false)).rejects.toThrow(/To finish it, run: talos-stack rotate-secrets/);
      await (await plan()).carryOut();

      const next = first.rotation.bundle;
      expect([...faults]).toEqual([]);
      expect([leftOf(bundle, sim), leftOf(next, sim).length, next.cluster.id]).toEqual([[], 9, bundle.cluster.id]);
      expect([journal.count("reboot"), journal.maxControlPlanesDown()]).toEqual([9, 1]);
      expect(await bootstrapTokens()).toEqual([`bootstrap-token-${next.secrets.bootstraptoken.split(".")[0]}`]);
      expect((await api.request("GET", `${SECRETS}/robot`)).body.data).toEqual({});
    },
    400_000,
  );

  it("states the outages of an older Talos, and keeps the one key that it cannot replace there", async () => {
    const { sim, plan, api, bundle, journal } = await rotating(
      { workers: 1, talosVersion: "v1.12.2" },
      { contract: "v1.12" },
    );
    const planned = await plan();
    expect(planned.effects.join("\n")).toMatch(
      /Outage: cp-1 is the only control plane[^]*cp-1, w-1 must be drained[^]*Outage: this Talos takes one service account key/,
    );
    expect(planned.left).toEqual([expect.stringMatching(/encryption key of Secrets stays: .*Upgrade Talos/)]);
    const [configMaps, name] = ["/api/v1/namespaces/kube-system/configmaps", "extension-apiserver-authentication"];
    expect((await api.request("POST", configMaps, { metadata: { name } })).status).toBe(201);
    await planned.carryOut();
    expect((await api.request("GET", `${configMaps}/${name}`)).status).toBe(404);
    expect(leftOf(bundle, sim)).toEqual(["encryption"]);
    expect(journal.of("reboot").map(({ node }) => node)).toEqual(["cp-1", "w-1", "cp-1"]);
  });

  it("does not begin where it would overwrite an unknown key, leave a copy of one, or lose the quorum", async () => {
    const { plan, bundle, client, configs, journal } = await rotating(
      { controlPlanes: 2, talosVersion: "v1.12.2" },
      { contract: "v1.12" },
    );
    await expect(plan()).rejects.toThrow(/would lose its quorum/);
    const edited = configs["cp-2"]
      .replace(bundle.secrets.bootstraptoken, "abcdef.0123456789abcdef")
      .replace("nodeLabels:", `nodeAnnotations: { a: "${bundle.trustdinfo.token}" }\n    nodeLabels:`);
    await client("cp-2").apply(edited, "no-reboot");
    await expect(plan()).rejects.toThrow(
      /A patch gives cp-2 .* a copy of the machine token[^]*cp-2 .* has another bootstrap token/,
    );
    expect(journal.changes()).toEqual(["apply cp-2"]);
  });
});

it.skipIf(minor < 14)("no update takes a retired key from a node whose recovery has not finished", async () => {
  const { cluster, client, configs, secrets, journal } = await withExecutor({ talosVersion: "v1.14.1" });
  const both = [YAML.parse(secrets).secrets.secretboxencryptionsecret, btoa("k".repeat(32))];
  await client("cp-1").apply(keys.withEncryptionKeys(new MachineConfig(configs["cp-1"]), both, both).text, "no-reboot");
  await expect(sendConfig(cluster(), client("cp-1"), configs["cp-1"])).rejects.toThrow(
    /still has a retired encryption key/,
  );
  expect(journal.changes()).toEqual(["apply cp-1"]);
});
