// One cluster moves to a new contract, gets new keys, and is recovered from before that. Its control plane reboots twice.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import YAML from "yaml";
import { chooseCluster } from "../../src/runtime/stack/stack-cluster";
import { DERIVED } from "../../src/runtime/talos/derived";
import { fromBase64 } from "../../src/runtime/talos/pki/certificate";
import { findLeaks, secretsIn } from "../support/leaks";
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

const PATIENTLY = { timeout: 180_000, interval: 5000 };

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

/** For what a second run of a step must not do again. */
const once = (name: string, work: () => Promise<unknown>) => remembered(`${name}.done`, () => work().then(() => true));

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

/** A server may still be starting, and the API server remembers a token for some seconds. */
async function expectAnswers(bundle, answers: object): Promise<void> {
  const uid = await eventually("the default service account", () =>
    operator.kubectl("get", "serviceaccount", "default", "-o", "jsonpath={.metadata.uid}"),
  );
  await expect.poll(() => knock(operator.workspace, controlPlane.address, bundle, uid), PATIENTLY).toEqual(answers);
}

/** Whether aggregated API servers, such as metrics-server, are told to trust the bundle's two CAs. */
async function publishedAuthorities({ certs }) {
  const args = ["--namespace=kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "json"];
  const { data } = JSON.parse(await operator.kubectl(...args));
  return [
    data["client-ca-file"].includes(fromBase64(certs.k8s.crt).trim()),
    data["requestheader-client-ca-file"].includes(fromBase64(certs.k8saggregator.crt).trim()),
  ];
}

async function expectOnlyNewKeys(): Promise<void> {
  const [old, present] = [await oldBundle(), await bundleNow()];
  // The new ones first, so that a server which is down does not pass for one that refuses.
  await expectAnswers(present, ACCEPTED);
  await expectAnswers(old, REFUSED);
  await expect.poll(() => publishedAuthorities(present), PATIENTLY).toEqual([true, true]);
  expect(await publishedAuthorities(old)).toEqual([false, false]);

  // No server here asks for the cluster secret. The Secret opens without the old encryption key, so that key cannot.
  const held = {
    controlPlane: await configOf(controlPlane),
    worker: await configOf(worker),
    encryption: await operator.talosctl(controlPlane, "get", "etcdencryptionconfigs", "-o", "yaml"),
  };
  expect({
    old: findLeaks(secretsIn(YAML.stringify(old)), held),
    clusterSecret: findLeaks([present.cluster.secret], held),
    encryptionKey: findLeaks([present.secrets.secretboxencryptionsecret], held),
  }).toEqual({ old: [], clusterSecret: ["controlPlane", "worker"], encryptionKey: ["controlPlane", "encryption"] });
  await expectSecret();
}

async function makeProject(): Promise<void> {
  if (!existsSync(project.directory)) {
    await operator.generate([
      ...[`--control-plane=cp-1=${controlPlane.address}`, `--worker=w-1=${worker.address}`],
      ...[`--talos-version=${talosVersions.newer}`, `--kubernetes-version=${kubernetesVersions.newer}`],
    ]);
  }
  project.editSpec((spec) => (spec.contract = "v1.12"));
  const forBench = Object.entries(benchPatches("v1.12")).map(([folder, [patch]]) => [
    `patches/${folder}/bench.yaml`,
    patch,
  ]);
  for (const [file, patch] of [...forBench, ...Object.entries(PATCHES)])
    project.write({ [file]: YAML.stringify(patch) });
  await operator.talosStack("validate");
}

step("brings up a cluster with contract 1.12, and writes a Secret", async () => {
  await once("project", makeProject);
  await once("boot", () => operator.boot(...both));
  await operator.up();
  await operator.useCredentials();
  await operator.readyNodes("cp-1", "w-1");
  await once("secret", () =>
    operator.kubectl("create", "secret", "generic", "first", "--from-literal=written=before all changes"),
  );
  await remembered("machines.json", machines);
});

step("converts the project, and the control plane moves while a wrong conversion is undone on the worker", async () => {
  await operator.talosStack("upgrade-contract", "v1.14", "--yes");
  project.write({ [MIRROR]: project.read(MIRROR).replace("right.example", "wrong.example") });
  const before = await configOf(worker);
  const { code, output } = await operator.tryUp();
  project.write({ [MIRROR]: project.read(MIRROR).replace("wrong.example", "right.example") });

  expect(code, output).not.toBe(0);
  // That difference alone: the layout's own are all known.
  const [, listed] =
    /\n +error: .* other settings on w-1 .*:\n([^]*?)\n +w-1 .* has its former config back/.exec(output) ?? [];
  expect(listed?.trim(), output).toMatch(/^registryconfigs\/\S+ mirrors\.unused\.example\.endpoints$/);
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
  await operator.talosStack("diff");
});

step("has every kind of resource that the comparison reads", async () => {
  const known = await operator.talosctl(controlPlane, "get", "resourcedefinitions");
  expect(Object.keys(DERIVED).filter((type) => !known.includes(type.toLowerCase()))).toEqual([]);
});

step("rotates every key, after which each of the old bundle is refused", async () => {
  await once("old-answers", async () => expectAnswers(await oldBundle(), ACCEPTED));
  await once("rotation", () => operator.talosStack("rotate-secrets", "--yes"));
  await operator.useCredentials();
  await operator.readyNodes("cp-1", "w-1");
  expect(await project.preview()).toEqual([]);
  await operator.talosStack("diff");
  await expectOnlyNewKeys();
});

step("recovers the snapshot from before the rotation, whose Secret opens and whose keys stay refused", async () => {
  await operator.useCredentials();
  await once("too-late", () => operator.kubectl("create", "configmap", "too-late"));
  const before = await remembered("boot-id.json", () => operator.bootId(controlPlane));
  const wipe = ["--graceful=false", "--reboot", "--system-labels-to-wipe=EPHEMERAL", "--wait=false"];
  await once("wipe", () => operator.talosctl(controlPlane, "reset", ...wipe));
  await eventually("the control plane's next boot", async () => (await operator.bootId(controlPlane)) !== before);

  const backup = readdirSync(project.path("backups", "dev")).find((name) => name.endsWith("-manual.json"))!;
  await once("recovery", () => operator.talosStack("recover", project.path("backups", "dev", backup), "--yes"));
  expect(await operator.kubectl("get", "configmaps", "-o", "name")).not.toContain("too-late");
  await expectOnlyNewKeys();
  await operator.readyNodes("cp-1", "w-1");
  await operator.talosStack("diff");
});
