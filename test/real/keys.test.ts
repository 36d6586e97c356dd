// One cluster moves to a new contract, gets new keys, and is recovered from before that. Its control plane reboots twice.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import YAML from "yaml";
import { chooseCluster } from "../../src/runtime/stack/stack-cluster";
import { DERIVED } from "../../src/runtime/talos/derived";
import { secretsIn } from "../support/leaks";
import { succeeds } from "../support/run";
import { eventually } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { HOST } from "./host/site";
import { ACCEPTED, knock, REFUSED } from "./knock";
import { benchPatches } from "./operator";
import { scenario } from "./scenario";

const { bench, operator, project, step } = await scenario("keys");
const [controlPlane, worker] = [bench.machine(11), bench.machine(21)];
const both = [controlPlane, worker];

const MIRROR = "patches/worker/mirror.yaml";
const PATCHES = {
  "patches/all/kubelet.yaml": {
    machine: { kubelet: { extraConfig: { maxPods: 123 }, extraArgs: { "housekeeping-interval": "1m" } } },
  },
  // Workers pass over this in the older layout, and refuse its document.
  "patches/all/api-server.yaml": {
    cluster: { apiServer: { extraArgs: { "event-ttl": "2h" }, certSANs: ["api.example"] } },
  },
  "patches/all/network.yaml": {
    machine: {
      network: { nameservers: [HOST], extraHostEntries: [{ ip: HOST, aliases: ["bench.example"] }] },
      time: { servers: [HOST] },
    },
  },
  [MIRROR]: { machine: { registries: { mirrors: { "unused.example": { endpoints: ["https://right.example"] } } } } },
  // A nodeID key needs a machine UUID with more entropy than the bench's have.
  "patches/worker/volume.yaml": {
    machine: {
      systemDiskEncryption: {
        ephemeral: { provider: "luks2", keys: [{ slot: 0, static: { passphrase: randomUUID() } }] },
      },
    },
  },
};

/** On disk, so that a step can be run by itself on a kept bench. */
async function remembered(name: string, read: () => Promise<unknown>) {
  if (!existsSync(bench.path(name))) writeFileSync(bench.path(name), JSON.stringify(await read()), { mode: 0o600 });
  return JSON.parse(readFileSync(bench.path(name), "utf8"));
}

const configOf = (machine) => operator.talosctl(machine, "get", "machineconfig", "v1alpha1", "-o", "jsonpath={.spec}");
const bundleNow = async () =>
  chooseCluster((await project.exportState({ showSecrets: true })).deployment.resources, { stack: "dev" }).bundle;
const oldBundle = () => remembered("old-bundle.json", bundleNow);

/** What a move to another contract must leave as it is. */
async function machines() {
  const addresses = "jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.status.addresses};{end}";
  return [
    await operator.kubectl("get", "nodes", "-o", addresses),
    ...(await Promise.all(both.map((one) => operator.bootId(one)))),
  ];
}

async function expectSecret(): Promise<void> {
  const encoded = await operator.kubectl("get", "secret", "first", "-o", "jsonpath={.data.written}");
  expect(Buffer.from(encoded, "base64").toString()).toBe("before all changes");
}

async function answersTo(bundle) {
  const uid = await eventually("the default service account", () =>
    operator.kubectl("get", "serviceaccount", "default", "-o", "jsonpath={.metadata.uid}"),
  );
  return knock(operator.workspace, controlPlane.address, bundle, uid);
}

async function expectOnlyNewKeys(): Promise<void> {
  const [old, present] = [await oldBundle(), await bundleNow()];
  expect({ present: await answersTo(present), old: await answersTo(old) }).toEqual({ present: ACCEPTED, old: REFUSED });
  // No server here asks for the cluster secret. The Secret opens without the old encryption key, so that key cannot.
  const held = [
    ...(await Promise.all(both.map(configOf))),
    await operator.talosctl(controlPlane, "get", "etcdencryptionconfigs", "-o", "yaml"),
  ];
  const retired = [...secretsIn(YAML.stringify(old)), old.cluster.secret, old.secrets.secretboxencryptionsecret];
  expect(retired.filter((secret) => held.some((text) => text.includes(secret))).length).toBe(0);
  expect(
    held.every((text, index) =>
      text.includes(index < 2 ? present.cluster.secret : present.secrets.secretboxencryptionsecret),
    ),
  ).toBe(true);
  await expectSecret();
}

step("brings up a cluster with contract 1.12, and writes a Secret", async () => {
  await operator.generate([
    ...[`--control-plane=cp-1=${controlPlane.address}`, `--worker=w-1=${worker.address}`],
    ...[`--talos-version=${talosVersions.newer}`, `--kubernetes-version=${kubernetesVersions.newer}`],
  ]);
  project.editSpec((spec) => (spec.contract = "v1.12"));
  const forBench = Object.entries(benchPatches("v1.12")).map(([folder, [patch]]) => [
    `patches/${folder}/bench.yaml`,
    patch,
  ]);
  for (const [file, patch] of [...forBench, ...Object.entries(PATCHES)])
    project.write({ [file]: YAML.stringify(patch) });
  await succeeds(project.talosStack(["validate"]));
  await operator.boot(...both);
  await operator.up();
  await operator.useCredentials();
  await operator.readyNodes("cp-1", "w-1");
  await operator.kubectl("create", "secret", "generic", "first", "--from-literal=written=before all changes");
  await remembered("machines.json", machines);
});

step("converts the project, and the control plane moves while a wrong conversion is undone on the worker", async () => {
  await succeeds(project.talosStack(["upgrade-contract", "v1.14", "--yes"]));
  project.write({ [MIRROR]: project.read(MIRROR).replace("right.example", "wrong.example") });
  const before = await configOf(worker);
  const { code, output } = await project.tryUp();
  project.write({ [MIRROR]: project.read(MIRROR).replace("wrong.example", "right.example") });

  expect(code, output).not.toBe(0);
  // That difference alone: the layout's own are all known.
  expect(output).toMatch(
    /other settings on w-1 [^\n]*\n +registryconfigs\/\S+ mirrors\.unused\.example\.endpoints\n *w-1 [^\n]* has its former config back/,
  );
  expect((await configOf(worker)) === before).toBe(true);
  expect((await configOf(controlPlane)).includes("kind: KubeClusterConfig")).toBe(true);
  expect(readdirSync(project.path("backups", "dev")).join()).toContain("before-contract.etcd.age");
});

step("finishes the move, with the same names, addresses, boots and Secret", async () => {
  await operator.up();
  const config = await configOf(worker);
  expect(
    ["kind: KubeletConfig", "kind: RegistryMirrorConfig", "systemDiskEncryption"].map((part) => config.includes(part)),
  ).toEqual([true, true, false]);
  await operator.readyNodes("cp-1", "w-1");
  expect(await machines()).toEqual(await remembered("machines.json", machines));
  expect(await operator.kubectl("get", "node", "w-1", "-o", "jsonpath={.status.capacity.pods}")).toBe("123");
  await expectSecret();
  await succeeds(project.talosStack(["diff"]));
});

step("has every kind of resource that the comparison reads", async () => {
  const known = await operator.talosctl(controlPlane, "get", "resourcedefinitions");
  expect(Object.keys(DERIVED).filter((type) => !known.includes(type.toLowerCase()))).toEqual([]);
});

step("rotates every key, after which each of the old bundle is refused", async () => {
  const before = await answersTo(await oldBundle());
  await succeeds(project.talosStack(["rotate-secrets", "--yes"]));
  await operator.useCredentials();
  await operator.readyNodes("cp-1", "w-1");
  expect(await project.preview()).toEqual([]);
  await succeeds(project.talosStack(["diff"]));
  expect(before).toEqual(ACCEPTED);
  await expectOnlyNewKeys();
});

step("recovers the snapshot from before the rotation, whose Secret opens and whose keys stay refused", async () => {
  await operator.useCredentials();
  await operator.kubectl("create", "configmap", "too-late");
  const before = await operator.bootId(controlPlane);
  const wipe = ["--graceful=false", "--reboot", "--system-labels-to-wipe=EPHEMERAL", "--wait=false"];
  await operator.talosctl(controlPlane, "reset", ...wipe);
  await eventually("the control plane's next boot", async () => (await operator.bootId(controlPlane)) !== before);

  const backup = readdirSync(project.path("backups", "dev")).find((name) => name.endsWith("-manual.json"))!;
  await succeeds(project.talosStack(["recover", project.path("backups", "dev", backup), "--yes"]));
  expect(await operator.kubectl("get", "configmaps", "-o", "name")).not.toContain("too-late");
  await expectOnlyNewKeys();
  await operator.readyNodes("cp-1", "w-1");
  await succeeds(project.talosStack(["diff"]));
});
