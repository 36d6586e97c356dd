import { beforeAll, expect, it } from "vitest";
import { applyDigest, machineRecord } from "../../../src/runtime/formats/compat/records";
import { machineKey, upgradeDigest } from "../../../src/runtime/formats/compat/requests";
import { encodeRequest } from "../../../src/runtime/formats/request";
import { harmsOfNode } from "../../../src/runtime/stack/plan/harms";
import { installerToPullAhead, lostEndpointProblems, planParts } from "../../../src/runtime/stack/plan/migrated";
import { planDropped, settledIn } from "../../../src/runtime/stack/plan/migrated-parts";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { oldConfig } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";

useTalosctl();
let talosctl: Talosctl, secrets, others, config: string, version: string;
beforeAll(async () => {
  talosctl = await Talosctl.open();
  [secrets, others] = await Promise.all([1, 2].map(() => throwawaySecrets(talosctl, "v1.12")));
  config = await oldConfig(JSON.stringify(secrets), "0.7.1", "controlplane", "https://192.0.2.11:6443");
  version = /kubelet:(v[\d.]+)/.exec(config)[1];
});

const minorsAhead = (count: number) => version.replace(/\.(\d+)\./, (_, minor) => `.${Number(minor) + count}.`);
const ENCRYPTION =
  '{"machine":{"systemDiskEncryption":{"state":{"provider":"luks2","keys":[{"slot":0,"nodeID":{}}]}}}}';

function part(kind: string, name: string, more = {}) {
  const address = `192.0.2.1${name.at(-1)}`;
  const own = kind === "apply" ? { config, patches: [], mode: "auto" } : {};
  const access = { node: address, endpoint: "", credentials: { ca: secrets.certs.os.crt }, hidden: [] };
  return { kind, name, address, request: { stack: "lab", name, ...access, ...own, ...more } } as never;
}
const apply = (name: string, more = {}) => part("apply", name, more);

function entryOf({ kind, name, request }, facts = {}) {
  const digest = kind === "apply" ? applyDigest(request) : upgradeDigest(request);
  const stdout = machineRecord(request, { role: "controlplane", digest, reached: request.release, ...facts });
  return { urn: `urn::${name}-talos-${kind}`, type: COMMAND_TYPE, outputs: { stdin: encodeRequest(request), stdout } };
}

function resetOf({ name, request }, resets: boolean) {
  const environment = { TALOS_STACK_MACHINE: machineKey(request.credentials.ca, request.node) };
  const inputs = { environment, delete: resets ? "delete" : undefined };
  return { urn: `urn::${name}-talos-reset`, type: COMMAND_TYPE, inputs };
}

function inputOf(entries, declared, confirm = []) {
  const resources = [...entries, { urn: "urn::etcd-talos-bootstrap", type: COMMAND_TYPE }];
  return { talosctl, resources, declared, confirm, state: new Map(entries.map(({ urn, outputs }) => [urn, outputs])) };
}

async function planOf(entries, declared, confirm = []) {
  const input = inputOf(entries, declared, confirm);
  const isSettled = settledIn(input.resources);
  const { planned, problems } = await planParts(
    input as never,
    declared.filter((one) => !isSettled(one)),
  );
  const nodes = [...planned, ...planDropped(input.resources, declared)].map(({ action }) => action);
  return {
    text: formatPlan({ stack: "lab", nodes, releases: [], settings: [] }),
    harms: nodes.flatMap(harmsOfNode).map(({ node, kind }) => `${kind} ${node}`),
    refusal: problems.map(({ message, fix }) => `${message} ${fix}`).join("\n"),
  };
}

it("announces the reboot when applyMode goes from staged to auto, and only then", async () => {
  const stored = [entryOf(apply("cp-1", { mode: "staged" }), { mode: "staged" })];
  const { text, harms } = await planOf(stored, [apply("cp-1")]);
  expect([text, harms]).toEqual([expect.stringContaining("has a staged config: drains and reboots"), ["reboot cp-1"]]);
  for (const mode of ["staged", "staged_if_needing_reboot"])
    expect((await planOf(stored, [apply("cp-1", { mode })])).text).toContain("an update would change no node");
});

it("lets a staged encryption stay without its phrase, and be taken back", async () => {
  const encrypted = (more = {}) => apply("cp-1", { patches: [ENCRYPTION], ...more });
  const stored = [entryOf(encrypted(), { mode: "staged" })];
  expect((await planOf(stored, [encrypted()])).text).toContain("an update would change no node");
  expect(await planOf(stored, [encrypted({ timeouts: { update: "1m" } })])).toMatchObject({ harms: [], refusal: "" });
  expect(await planOf(stored, [apply("cp-1")])).toMatchObject({ harms: [], refusal: "" });
  expect((await planOf([entryOf(encrypted())], [apply("cp-1")])).refusal).toContain('"encryption cp-1"');
});

it("changes no node after a rotation of the CAs, and installs one for another cluster's secrets", async () => {
  const upgrade = (more = {}) => part("upgrade", "cp-1", { release: "v1.12.6", image: "installer:v1.12.6", ...more });
  const stored = [entryOf(apply("cp-1")), entryOf(upgrade())];
  const credentials = { ca: others.certs.os.crt };
  const rotated = ["os", "k8s"]
    .flatMap((ca) => ["crt", "key"].map((half) => [secrets.certs[ca][half], others.certs[ca][half]]))
    .reduce((text, [from, to]) => text.replace(from, to), config);
  const declared = [apply("cp-1", { config: rotated, credentials }), { ...upgrade({ credentials }), entry: stored[1] }];
  expect((await planOf(stored, declared)).text).toContain("an update would change no node");
  const renewed = rotated.replace(secrets.trustdinfo.token, others.trustdinfo.token);
  expect((await planOf(stored, [apply("cp-1", { config: renewed, credentials })])).harms).toEqual(["install cp-1"]);
});

it("announces an upgrade that only changes the image", async () => {
  const upgrade = (image: string) => part("upgrade", "cp-1", { release: "v1.12.6", image });
  const entry = entryOf(upgrade("plain:v1.12.6"));
  const { harms } = await planOf([entry], [{ ...upgrade("with-extension:v1.12.6"), entry }]);
  expect(harms).toEqual(["upgrade cp-1", "reboot cp-1"]);
});

it("refuses a config's new Kubernetes version, unless an upgrade goes first or has been made by hand", async () => {
  const stored = [entryOf(apply("cp-1"))];
  const raised = apply("cp-1", { config: config.replaceAll(version, minorsAhead(1)) });
  const upgrade = part("kubernetes", "cp-1", { release: minorsAhead(1) });
  const phrase = `cluster runs Kubernetes ${minorsAhead(1)}`;
  expect((await planOf(stored, [raised])).refusal).toContain(`add "${phrase}" to confirm in talos-stack.json`);
  expect((await planOf(stored, [upgrade, raised])).refusal).toContain("never changes the Kubernetes version");
  expect((await planOf(stored, [raised], [phrase])).refusal).toBe("");
  expect((await planOf(stored, [upgrade, { ...raised, follows: [upgrade] }])).refusal).toBe("");
  expect((await planOf([...stored, entryOf(upgrade)], [raised])).refusal).toBe("");
});

it("refuses a first Kubernetes upgrade that skips a minor version, or whose node waits for it", async () => {
  const skipping = part("kubernetes", "cp-1", { release: minorsAhead(2) });
  expect((await planOf([entryOf(apply("cp-1"))], [apply("cp-1"), skipping])).refusal).toMatch(/cp-1: .* skips 1\./);
  const upgrade = part("kubernetes", "cp-1", { release: version });
  const { refusal } = await planOf([], [upgrade, { ...apply("cp-1"), follows: [upgrade] }]);
  expect(refusal).toMatch(/needs that very node running.*add the upgrade after the first update/);
});

it("says that a control plane which leaves without a reset stays in etcd, and harms nothing", async () => {
  const stored = (role: string) => [
    ...[entryOf(apply("cp-1")), entryOf(apply("cp-2"), { role })],
    resetOf(apply("cp-2"), false),
  ];
  const { text, harms } = await planOf(stored("controlplane"), [apply("cp-1")]);
  expect([text, harms]).toEqual([expect.stringMatching(/stays a member of etcd[^]*onDestroy\.reset[^]*repair/), []]);
  expect((await planOf(stored("worker"), [apply("cp-1")])).text).not.toContain("etcd");
});

it("refuses to reset the control plane that the others have as their endpoint", () => {
  const stored = ["cp-1", "cp-2", "cp-3"].map((name) => entryOf(apply(name)));
  const problemsOf = (leaving: string, more = {}) =>
    lostEndpointProblems(inputOf(stored, [apply("cp-3", more)]) as never, [leaving]).map(({ message }) => message);
  expect(problemsOf("cp-1")).toEqual([
    expect.stringContaining("cp-1 leaves 192.0.2.11, which is the endpoint of cp-3"),
  ]);
  expect(problemsOf("cp-2")).toEqual([]);
  expect(problemsOf("cp-2", { endpoint: "192.0.2.12" })).toHaveLength(1);
  expect(problemsOf("cp-1", { patches: ["cluster: { controlPlane: { endpoint: https://vip:6443 } }"] })).toEqual([]);
});

it("announces what a value that a preview does not know may bring, but no install of a known node", async () => {
  const unknown = [
    { kind: "apply", name: "cp-1", address: "192.0.2.11" },
    { kind: "apply", name: "w-1" },
    { kind: "upgrade", name: "cp-1" },
  ];
  expect((await planOf([entryOf(apply("cp-1"))], unknown)).harms).toEqual([
    "reboot cp-1",
    "install w-1",
    "upgrade cp-1",
  ]);
});

it("has an installer pulled ahead beside an edit of the node's config, unless the pull may need that edit", async () => {
  const image = "ghcr.io/siderolabs/installer:v1.12.9";
  const pulledBeside = async (patch: object) => {
    const upgrade = part("upgrade", "talos-1", { release: "v1.12.9", image });
    const declared = [apply("cp-1", { patches: [JSON.stringify({ machine: patch })] }), upgrade];
    const { planned } = await planParts(inputOf([entryOf(apply("cp-1"))], declared) as never, declared);
    return installerToPullAhead(upgrade, planned);
  };
  expect(await pulledBeside({ sysctls: { "vm.swappiness": "1" }, install: { image } })).toBe(image);
  expect(await pulledBeside({ env: { https_proxy: "http://proxy.invalid" } })).toBeUndefined();
  expect(
    await pulledBeside({ registries: { mirrors: { "ghcr.io": { endpoints: ["https://a.invalid"] } } } }),
  ).toBeUndefined();
});
