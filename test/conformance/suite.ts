// The product's own calls and parsers, through the life of one control plane. It boots four times: after the install,
// the upgrade, the rollback and the reset.
import { statSync } from "node:fs";
import { join } from "node:path";
import { isBootstrapped } from "../../src/runtime/operations/bootstrap";
import { Cluster } from "../../src/runtime/operations/cluster";
import { askForTrouble } from "../../src/runtime/operations/node-trouble";
import { waitForApi } from "../../src/runtime/operations/reach";
import { throughBoot } from "../../src/runtime/operations/reboot";
import { resetNode } from "../../src/runtime/operations/reset";
import { openSession } from "../../src/runtime/operations/session";
import { isWholeDatabase } from "../../src/runtime/operations/snapshots/database-file";
import { withPrivateDirectory } from "../../src/runtime/support/private-files";
import { minorOf } from "../../src/runtime/support/versions";
import { NotYet } from "../../src/runtime/support/wait";
import { MachineConfig } from "../../src/runtime/talos/machine-config";
import { DAY_MS } from "../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../src/runtime/talos/pki/credentials";
import { EMPTY_SCHEMATIC } from "../../src/runtime/talos/schematics";
import { generateConfig, generateSecrets, patchConfig } from "../../src/runtime/tools/talosctl/configs";
import { MachineFacts } from "../../src/runtime/tools/talosctl/machine-facts";
import { NodeClient, parseResources } from "../../src/runtime/tools/talosctl/node-client";
import { probe } from "../../src/runtime/tools/talosctl/probe";
import { alarmsAndRollback, pods, pulls, TINY_QUOTA, volumes } from "./health";
import { type Answers, Recorder } from "./recorder";

/** A blank BIOS machine in maintenance mode, with a disk /dev/sda and a link eth0. The suite erases that disk. */
export interface MachineUnderTest {
  address: string;
  /** What it runs, which is also the contract. */
  talosVersion: string;
  /** Of that version. The upgrade installs it again. */
  installerImage: string;
  kubernetesVersion: string;
  /** What a control plane's config needs where the machine stands. */
  patches?: object[];
  /** For each wait. */
  timeoutMs: number;
}

export type Subject = Awaited<ReturnType<typeof prepare>>;

const FINGERPRINT_OF_NO_KEY = Buffer.alloc(32).toString("base64");

export async function recordAnswers(machine: MachineUnderTest, recorder = new Recorder()): Promise<Answers> {
  await withPrivateDirectory(async (directory) => {
    const subject = await prepare(machine, directory);
    const changes = [pods, volumes, applyModes, pulls, upgrade, alarmsAndRollback];
    for (const part of [maintenance, firstConfig, bootstrap, ...changes, reset]) await part(subject, recorder);
  });
  return recorder.answers;
}

async function prepare(machine: MachineUnderTest, directory: string) {
  const { address, installerImage, kubernetesVersion, timeoutMs } = machine;
  const { talosctl, log } = await openSession({ stack: "conformance", project: directory, print: () => {} });
  const contract = `v1.${minorOf(machine.talosVersion)}`;
  const bundle = await generateSecrets(talosctl, contract);
  const settings = { clusterName: "lab", endpoint: `https://${address}:6443`, kubernetesVersion, installerImage };
  const render = (layout: string, patches: object[]) =>
    generateConfig(
      talosctl,
      bundle,
      "controlplane",
      { ...settings, contract: layout },
      patches.map((patch) => JSON.stringify(patch)),
    );
  const hostname = { apiVersion: "v1alpha1", kind: "HostnameConfig", auto: "off", hostname: "cp-1.dc1" };
  const config = await render(contract, [hostname, ...(machine.patches ?? [])]);
  const node = new NodeClient(talosctl, { name: "cp-1", address }, issueTalosAdmin(bundle.certs.os, DAY_MS));
  const timeouts = { node: timeoutMs, health: timeoutMs, drain: timeoutMs, upgrade: timeoutMs };
  const cluster = new Cluster({ log, stack: "conformance", controlPlanes: [node], timeouts });
  const until = (what: string, holds: () => Promise<boolean>) =>
    cluster.wait(what, "node", async () => {
      if (!(await holds())) throw new NotYet("not yet");
    });
  const patched = (patch: object) => patchConfig(talosctl, config, [JSON.stringify(patch)]);
  const identities = new Map<string, string[]>();
  return { identities, machine, directory, bundle, render, config, patched, node, cluster, until };
}

async function noteFacts(recorder: Recorder, phase: string, facts: MachineFacts) {
  await recorder.note(`${phase}: is installed`, () => facts.isInstalled());
  await recorder.note(`${phase}: boot`, () => facts.boot());
  await recorder.note(`${phase}: /dev/sda`, async () => {
    const { size, readonly, cdrom, symlinks } = (await facts.disks())!.find((disk) => disk.dev_path === "/dev/sda")!;
    return { hasSize: size > 0, readonly, cdrom, hasStableName: symlinks.some((link) => link.includes("/by-id/")) };
  });
  await recorder.note(`${phase}: links`, async () =>
    (await facts.links())!
      .filter(({ name }) => ["eth0", "lo"].includes(name))
      .map(({ name, type, kind, operationalState }) => [name, type, kind, operationalState])
      .sort(),
  );
}

/** Each value is noted by its number among those seen so far, which shows what changes it. */
async function noteIdentity({ node, identities }: Subject, recorder: Recorder, phase: string, inMaintenance = false) {
  const forms = {
    identity: ["nodeId", /^[0-9A-Za-z]{43,44}$/],
    systeminformation: ["uuid", /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/],
  } as const;
  for (const [type, [field, form]] of Object.entries(forms)) {
    await recorder.note(`${phase}: ${type}`, async () => {
      const args = ["get", type, "-o", "json"];
      const resources = parseResources<Record<string, string>>(
        await (inMaintenance ? node.runInsecure(args, undefined) : node.run(args)),
      );
      return resources.map(({ metadata, spec: { [field]: value = "" } }) => {
        identities.set(type, [...new Set([...(identities.get(type) ?? []), value])]);
        return { id: metadata.id, hasItsForm: form.test(value), number: identities.get(type)!.indexOf(value) + 1 };
      });
    });
  }
}

async function maintenance(subject: Subject, recorder: Recorder) {
  const { node, render, until } = subject;
  await until("maintenance mode", async () => (await node.presence()).state === "maintenance");
  const facts = new MachineFacts(node, "maintenance");
  const insecure = (...args) => node.runInsecure(args, undefined);
  const tryConfig = (content: string) => insecure("apply-config", "--dry-run", "--file", { content });
  await noteFacts(recorder, "maintenance", facts);
  await noteIdentity(subject, recorder, "maintenance", true);
  await recorder.note(
    "maintenance: has the empty schematic",
    async () => (await facts.schematic()) === EMPTY_SCHEMATIC,
  );
  await recorder.note(
    "maintenance: status",
    async () => parseResources(await insecure("get", "machinestatus", "-o", "json"))[0]!.spec,
  );
  await recorder.noteOutcome("maintenance: a call with credentials", () => node.version());
  await recorder.noteOutcome("maintenance: an unknown resource", () => insecure("get", "nosuchtype"));
  await recorder.noteOutcome("maintenance: its config", () => insecure("get", "machineconfig"));
  await recorder.noteOutcome("maintenance: another fingerprint", () =>
    node.applyInMaintenance("x", FINGERPRINT_OF_NO_KEY),
  );
  await recorder.noteOutcome("maintenance: a config that is none", () => tryConfig("machine: ["));
  const withoutDisk = (install: object) => render("v1.11", [{ machine: { install } }]).then(tryConfig);
  await recorder.noteOutcome("maintenance: a missing install disk", () => withoutDisk({ disk: "/dev/sdz" }));
  await recorder.noteOutcome("maintenance: a selector without a disk", () =>
    withoutDisk({ diskSelector: { serial: "none" } }),
  );
}

async function firstConfig(subject: Subject, recorder: Recorder) {
  const { node, cluster, config, bundle, until } = subject;
  await recorder.noteOutcome("first config: apply", async () => {
    const presence = await node.presence();
    await node.applyInMaintenance(config, presence.state === "maintenance" ? presence.fingerprint : "");
  });
  await waitForApi(cluster, node);
  const installs = () => node.get<{ phase: string }>("unattendedinstallstatus");
  const isUnattended = config.includes("UnattendedInstallConfig");
  await until("the install", async () => !isUnattended || (await installs())[0]?.spec.phase === "installed");
  await until("etcd to wait for a bootstrap", async () => (await node.service("etcd")).state === "Preparing");

  await noteFacts(recorder, "first config", new MachineFacts(node, "ours"));
  await noteIdentity(subject, recorder, "first config");
  await recorder.note("first config: version", () => node.version());
  await recorder.note("first config: stage", () => node.stage());
  await recorder.note("first config: keeps the text", async () => {
    const { running, nextBoot } = await node.configs();
    return { running: running === config, nextBoot: nextBoot && nextBoot === config };
  });
  await recorder.note("first config: Kubernetes identity", () => node.kubernetesIdentity());
  await recorder.note("first config: etcd", () => node.service("etcd"));
  await recorder.note("first config: etcd's folder", () => node.list("/var/lib/etcd"));
  await recorder.note("first config: is bootstrapped", () => isBootstrapped([node]));
  await recorder.note("first config: trouble", async () =>
    (await askForTrouble(node)).findings.filter((finding) => finding.startsWith("service etcd")),
  );
  await recorder.note("first config: has a kubeconfig", async () => (await node.kubeconfig()).includes("admin@lab"));
  await recorder.note("errors: seen with another CA", () => probe(node.route.address, bundle.certs.k8s.crt));
  await recorder.noteOutcome("errors: an unknown service", () => node.service("nosuchservice"));
  await recorder.noteOutcome("errors: an unknown resource", () => node.get("nosuchtype"));
  await recorder.noteOutcome("errors: an unknown id", () => node.get("volumestatus", "NOSUCHVOLUME"));
  await recorder.noteOutcome("errors: a missing file", () => node.run(["read", "/var/lib/etcd/member/snap/db"]));
}

async function bootstrap({ node, machine, cluster, directory, until }: Subject, recorder: Recorder) {
  await recorder.noteOutcome("bootstrap: the first", () =>
    cluster.wait("the bootstrap", "node", () => node.run(["bootstrap"])),
  );
  await until("etcd", async () => (await node.service("etcd")).healthy);
  await until("the end of the boot", async () => (await node.stage()) === "running");
  await recorder.noteOutcome("bootstrap: a second", () => node.run(["bootstrap"]));
  await recorder.note("bootstrap: etcd", () => node.service("etcd"));
  await recorder.note("bootstrap: is bootstrapped", () => isBootstrapped([node]));
  await recorder.note("bootstrap: members", async () => {
    const own = await node.etcdMemberId();
    return (await node.etcdMembers()).map(({ id, peerHosts, ...rest }) => {
      return { ...rest, isOwn: id === own, atItsAddress: peerHosts.includes(machine.address) };
    });
  });
  await recorder.noteOutcome("bootstrap: removing a stranger", () =>
    node.run(["etcd", "remove-member", "00000000000000ab"]),
  );
  await recorder.note("bootstrap: bytes after a snapshot's pages", async () => {
    await node.run(["etcd", "snapshot", join(directory, "snapshot")]);
    return statSync(join(directory, "snapshot")).size % 4096;
  });
  await recorder.note("bootstrap: a copy of the database is whole", async () => {
    await node.run(["copy", "/var/lib/etcd/member/snap/db", directory], { timeoutMs: machine.timeoutMs });
    return isWholeDatabase(join(directory, "db"));
  });
  await recorder.note("bootstrap: volumes", async () =>
    (await node.get<Record<string, string>>("volumestatus"))
      .filter(({ metadata }) => ["STATE", "EPHEMERAL"].includes(metadata.id))
      .map(({ metadata, spec }) => [metadata.id, spec.type, spec.phase, spec.encryptionProvider])
      .sort(),
  );
}

/** Which of the suite's changes the running config and the stored one have. */
async function marks(node: NodeClient) {
  const { running, nextBoot } = await node.configs();
  const markOf = (text?: string) => text && new MachineConfig(text).valueAt("machine.certSANs");
  return { running: markOf(running), nextBoot: markOf(nextBoot) };
}

async function applyModes({ node, patched }: Subject, recorder: Recorder) {
  const marked = (mode: string) => patched({ ...TINY_QUOTA, machine: { certSANs: [`${mode}.example`] } });
  const bootId = await node.bootId();
  const tryOut = async (content: string, ...flags: string[]) =>
    node.run(["apply-config", ...flags, "--file", { content }]);
  for (const mode of ["auto", "no-reboot"] as const) {
    await recorder.note(`apply: ${mode}`, async () => node.apply(await marked(mode), mode).then(() => marks(node)));
  }
  await recorder.noteOutcome("apply: no-reboot, of what needs one", async () =>
    tryOut(await patched({ machine: { env: { MARK: "set" } } }), "--mode=no-reboot", "--dry-run"),
  );
  await recorder.noteOutcome("apply: a config that is none", () => node.apply("machine: [", "auto"));
  await recorder.note("apply: staged", async () =>
    node.apply(await marked("staged"), "staged").then(() => marks(node)),
  );
  await recorder.note("apply: try", async () =>
    tryOut(await marked("try"), "--mode=try", "--timeout=1h").then(() => marks(node)),
  );
  await recorder.note("apply: has rebooted", async () => (await node.bootId()) !== bootId);
}

async function upgrade(subject: Subject, recorder: Recorder) {
  const { node, machine, cluster, until } = subject;
  const member = await node.etcdMemberId();
  const args = ["upgrade", `--image=${machine.installerImage}`, "--wait=false", "--drain=false"];
  await recorder.noteOutcome("upgrade: reboots", () =>
    throughBoot(cluster, node, "upgrade", () => node.run(args, { timeoutMs: machine.timeoutMs })),
  );
  await until("etcd", async () => (await node.service("etcd")).healthy);
  await noteIdentity(subject, recorder, "upgrade");
  await recorder.note("upgrade: version", () => node.version());
  await recorder.note("upgrade: config", () => marks(node));
  await recorder.note("upgrade: keeps its member", async () => (await node.etcdMemberId()) === member);
  await recorder.note(
    "upgrade: platform in the command line",
    async () => /talos\.platform=\S+/.exec(await node.run(["read", "/proc/cmdline"]))?.[0],
  );
}

async function reset(subject: Subject, recorder: Recorder) {
  const { node, cluster } = subject;
  await recorder.noteOutcome("reset: ends", () => resetNode(cluster, node, { graceful: false, reboot: true }));
  await recorder.note("reset: presence", async () => (await node.presence()).state);
  const facts = new MachineFacts(node, "maintenance");
  await recorder.note("reset: is installed", () => cluster.wait("its disks", "node", () => facts.isInstalled()));
  await noteIdentity(subject, recorder, "reset", true);
}
