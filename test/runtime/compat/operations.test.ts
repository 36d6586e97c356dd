import { writeFileSync } from "node:fs";
import { afterEach, beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import YAML from "yaml";
import { rewriteState } from "../../../src/migrate/state";
import { type ApplyArguments, applyReaders } from "../../../src/runtime/formats/compat/arguments";
import { liveEntries } from "../../../src/runtime/formats/compat/entries";
import * as requests from "../../../src/runtime/formats/compat/requests";
import { encodeRequest, type Request } from "../../../src/runtime/formats/request";
import { dispatch } from "../../../src/runtime/steps/dispatch";
import { resourcesOf, type StackState } from "../../../src/runtime/tools/pulumi/state";
import { sharedSecrets, provision, renderConfig, simulate, type SimulatedNode } from "../../simulator";
import { findLeaks, secretsIn } from "../../support";
import { type OldCredentials, oldCredentials, OldState } from "../../support/old-state";
import { describeEachTalosctl, type TestedTalosctl, useTalosctl } from "../../toolchain";
import { declaredApply, removeRoster, writeRoster } from "../deletes/rosters";
import { announce } from "../plan/announcing";
import { inEmptyProject } from "./program";

// What `pulumi stack export` would print. The engine's part is tested end to end.
const stack = vi.hoisted(() => ({ state: { version: 3, deployment: null } as StackState }));
vi.mock("../../../src/runtime/tools/pulumi/cli", () => ({ exportStack: async () => stack.state }));

let secrets: string;
let credentials: OldCredentials;
beforeAll(async () => {
  secrets = await sharedSecrets();
  credentials = oldCredentials(secrets);
});
beforeEach(() => {
  const progress = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  return () => progress.mockRestore();
});
afterEach(() => void (stack.state = { version: 3, deployment: null }));

const NEEDS_REBOOT = "machine: {env: {GREETING: hello}}";
const WORKER_ROLE = 'machine: {nodeLabels: {node-role.kubernetes.io/worker: ""}}';
const owner = (name: string) => ({ stack: "organization/lab/dev", name, hidden: [] });
const NAMES = ["cp-1", "cp-2", "cp-3", "w-1"];
const startUpdate = (request) => announce(request, NAMES, { resources: resourcesOf(stack.state) });
const step = (verb: string, request: Request, previous?: string) => dispatch(verb, encodeRequest(request), previous);
/** An update of its own. */
const send: typeof step = (verb, request, previous) => (startUpdate(request), step(verb, request, previous));

function argumentsOf(node: SimulatedNode, config: string, more: object = {}): ApplyArguments {
  const given = {
    clientConfiguration: credentials.clientConfiguration,
    node: node.address,
    machineConfigurationInput: config,
    ...more,
  };
  return Object.fromEntries(
    Object.entries(applyReaders()).map(([key, read]) => [key, read(given[key as never])]),
  ) as never;
}

/** Sets the state to these old resources, migrated, without the entries whose URN matches `gone`. */
function setState(build: (old: OldState) => void, gone = /^$/): void {
  const old = new OldState(credentials);
  build(old);
  const { state } = rewriteState(old.export, { organization: "organization" });
  stack.state = {
    ...state,
    deployment: { resources: state.deployment!.resources!.filter(({ urn }) => !gone.test(urn)) },
  };
}

async function cluster(talosctl: TestedTalosctl, controlPlanes: number, workers = 0, bootstrap = true) {
  inEmptyProject();
  const simulator = await simulate({ controlPlanes, workers, talosVersion: talosctl.version });
  const { configs } = await provision(simulator, { talosctl, secrets, bootstrap, contract: "v1.12" });
  const args = (name: string, more?: object) => argumentsOf(simulator.node(name), configs[name]!, more);
  return {
    simulator,
    configs,
    args,
    journal: simulator.journal.fromNow(),
    apply: (name: string, more?: object, previous?: string) =>
      send(previous ? "update" : "create", requests.applyRequest(owner(name), args(name, more)), previous),
    reset(name: string, onDestroy: object = {}, more: object = {}) {
      const { stdin } = requests.resetInputs(
        owner(name),
        args(name, { onDestroy: { reset: true, ...onDestroy }, ...more }),
      );
      startUpdate(JSON.parse(stdin));
      return dispatch("delete", stdin, undefined);
    },
    record: (old: OldState, ...names: string[]) =>
      names.forEach((name) => old.apply(name, configs[name]!, { node: simulator.node(name).address })),
  };
}

describeEachTalosctl("an apply", (talosctl, itOnce) => {
  itOnce("moves a running node through its former address, but only with the phrase", async () => {
    inEmptyProject();
    const nodes = { "cp-1": { followsNetwork: true } };
    const simulator = await simulate({ talosVersion: talosctl.version, nodes });
    const { configs } = await provision(simulator, { talosctl, secrets, contract: "v1.12" });
    const [machine, node] = [simulator.node("cp-1"), await simulator.claim()];
    const request = (more = {}) => requests.applyRequest(owner("cp-1"), argumentsOf(machine, configs["cp-1"]!, more));
    setState((old) => old.apply("cp-1", configs["cp-1"]!, { node: machine.address }));
    const record = await send("create", request());
    const link = { apiVersion: "v1alpha1", kind: "LinkConfig", name: "eth0", addresses: [{ address: `${node}/8` }] };
    const moved = (update: string) => request({ node, configPatches: [JSON.stringify(link)], timeouts: { update } });
    const journal = simulator.journal.fromNow();

    await expect(send("update", moved("1s"), record)).rejects.toThrow("to answer");
    expect(journal.changes()).toEqual([]);
    announce(request(), NAMES, { resources: resourcesOf(stack.state), confirm: [`move cp-1 to ${node}`] });
    await step("update", moved("30s"), record);
    expect(journal.of("apply").map(({ mode }) => mode)).toEqual(["staged", "try", "no-reboot"]);
    expect(machine.persistentConfig.staticAddresses).toEqual([node]);
  });

  it("configures a new worker without waiting for its API, and refuses it later if it is back in maintenance mode", async () => {
    inEmptyProject();
    const simulator = await simulate({ workers: 1, workersNeedBootstrap: true, talosVersion: talosctl.version });
    const node = simulator.node("w-1");
    const config = await renderConfig(node, { talosctl, secrets });
    const record = await send(
      "create",
      requests.applyRequest(owner("w-1"), argumentsOf(node, config, { applyMode: "staged" })),
    );
    expect(simulator.journal.changes()).toEqual(["apply w-1"]);
    expect(findLeaks([...secretsIn(config), node.address], { record })).toEqual([]);

    await node.replaceMachine();
    const edited = requests.applyRequest(owner("w-1"), argumentsOf(node, config, { configPatches: [NEEDS_REBOOT] }));
    await expect(send("update", edited, record)).rejects.toThrow("pulumi up --replace");
    expect(simulator.journal.changes()).toEqual(["apply w-1"]);
  });

  it("sends no first config to a machine that it does not fit", async () => {
    inEmptyProject();
    const simulator = await simulate({ talosVersion: talosctl.version, nodes: { "cp-1": { platform: "nocloud" } } });
    const [node] = simulator.nodes;
    const args = argumentsOf(node, await renderConfig(node, { talosctl, secrets }), { timeouts: { create: "2s" } });

    await expect(send("create", requests.applyRequest(owner("cp-1"), args))).rejects.toThrow("platform nocloud");
    expect(simulator.journal.changes()).toEqual([]);
  });

  it("refuses to break a node, syncs a manifest, and sets the labels that a worker may not", async () => {
    const { simulator, apply, journal, record } = await cluster(talosctl, 1, 1);
    setState((old) => record(old, "cp-1", "w-1"));
    const encrypted = "machine: {systemDiskEncryption: {state: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}}";
    await expect(apply("w-1", { configPatches: [encrypted] })).rejects.toThrow('"encryption w-1"');
    expect(journal.changes()).toEqual([]);

    const contents = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}, data: {b: c}}";
    await apply("cp-1", {
      configPatches: [JSON.stringify({ cluster: { inlineManifests: [{ name: "a", contents }] } })],
    });
    await apply("w-1", { configPatches: [WORKER_ROLE] });
    const get = (path: string) => simulator.kubernetesRequest("GET", `/api/v1/${path}`);
    expect((await get("namespaces/default/configmaps/a")).data).toEqual({ b: "c" });
    expect((await get("nodes/w-1")).metadata.labels).toHaveProperty(["node-role.kubernetes.io/worker"]);
  });

  it("leaves the labels of a worker that comes before the bootstrap to the Bootstrap", async () => {
    inEmptyProject();
    const simulator = await simulate({ workers: 1, talosVersion: talosctl.version });
    const [controlPlane, worker] = [simulator.node("cp-1"), simulator.node("w-1")];
    const made = { talosctl, secrets, contract: "v1.12" };
    const { configs } = await provision(simulator, { ...made, bootstrap: false, nodes: [controlPlane] });
    const config = await renderConfig(worker, made);
    const args = argumentsOf(worker, config, { configPatches: [WORKER_ROLE] });
    const stdout = await send("create", requests.applyRequest(owner("w-1"), args));
    setState((old) => old.apply("w-1", config, { node: worker.address }));
    for (const entry of liveEntries(resourcesOf(stack.state), "apply")) entry.outputs!.stdout = stdout;
    const bootstrap = requests.machineBootstrapRequest(owner("cp-1"), argumentsOf(controlPlane, configs["cp-1"]!));
    await send("create", bootstrap);
    const { metadata } = await simulator.kubernetesRequest("GET", "/api/v1/nodes/w-1");
    expect(metadata.labels).toHaveProperty(["node-role.kubernetes.io/worker"]);
  });

  it("honours each mode, and contacts no node when only credentials, timeouts or the mode change", async () => {
    const { simulator, apply, journal } = await cluster(talosctl, 1);
    const node = simulator.node("cp-1");
    const configPatches = [NEEDS_REBOOT];
    await expect(apply("cp-1", { configPatches, applyMode: "no_reboot" })).rejects.toThrow(
      "needs a reboot for machine.env",
    );
    const staged = await apply("cp-1", { configPatches, applyMode: "staged_if_needing_reboot" });
    expect([JSON.parse(staged).mode, node.config!.machine.env, journal.changes()]).toEqual([
      "staged",
      undefined,
      ["apply cp-1"],
    ]);

    const active = await apply("cp-1", { configPatches }, staged);
    expect([node.config!.machine.env, journal.count("reboot")]).toEqual([{ GREETING: "hello" }, 1]);

    const quiet = simulator.journal.fromNow();
    const { clientConfiguration } = oldCredentials(secrets);
    await apply(
      "cp-1",
      { configPatches, clientConfiguration, applyMode: "reboot", timeouts: { update: "1m" } },
      active,
    );
    expect(quiet.contacted()).toEqual([]);

    await apply(
      "cp-1",
      { configPatches: [...configPatches, "machine: {nodeLabels: {a: b}}"], applyMode: "reboot" },
      active,
    );
    expect(quiet.changes()).toEqual(["apply cp-1", "reboot cp-1"]);
  });
});

describeEachTalosctl("a bootstrap and a reset", (talosctl) => {
  it("found etcd once, and wipe the last member without a graceful leave", async () => {
    const { simulator, args, reset, record, journal } = await cluster(talosctl, 1, 0, false);
    await send("create", requests.machineBootstrapRequest(owner("one"), args("cp-1")));
    await send("create", requests.machineBootstrapRequest(owner("one"), args("cp-1")));
    expect(journal.changes()).toEqual(["bootstrap cp-1"]);
    const { kubeconfig } = JSON.parse(await send("create", requests.kubeconfigRequest(owner("one"), args("cp-1"))));
    expect(YAML.parse(kubeconfig).clusters[0].cluster.server).toBe(simulator.endpoint);

    setState((old) => record(old, "cp-1"), /-apply$/);
    await reset("cp-1", { reboot: true });
    await reset("cp-1", { reboot: true });
    expect(journal.of("reset")).toMatchObject([{ graceful: false, labels: ["STATE", "EPHEMERAL"] }]);
  });
});

describe("safety", () => {
  const talosctl = useTalosctl();
  const soon = { timeouts: { create: "1s", delete: "1s" } };

  it("reboots control planes one at a time, and none while another member is unhealthy", async () => {
    const { simulator, apply, journal } = await cluster(talosctl, 3);
    simulator.node("cp-3").faults.etcdUnhealthy = true;
    await expect(apply("cp-1", { configPatches: [NEEDS_REBOOT], ...soon })).rejects.toThrow(
      /cp-3 is not healthy[\s\S]*applyMode "staged"/,
    );
    expect(journal.changes()).toEqual([]);
    simulator.node("cp-3").faults.etcdUnhealthy = false;
    await Promise.all(["cp-1", "cp-2"].map((name) => apply(name, { configPatches: [NEEDS_REBOOT] })));
    expect([journal.count("reboot"), journal.maxControlPlanesDown()]).toEqual([2, 1]);
  });

  it("never moves Kubernetes with an apply, and masks the values of a secret patch", async () => {
    const { simulator, apply, args, journal } = await cluster(talosctl, 1);
    const kubelet = "machine: {kubelet: {image: 'ghcr.io/siderolabs/kubelet:v1.35.0'}}";
    await expect(apply("cp-1", { configPatches: [kubelet] })).rejects.toThrow("cluster.KubernetesUpgrade");
    const request = requests.applyRequest(
      { ...owner("cp-1"), hidden: ["configPatches", "node"] },
      args("cp-1", { configPatches: [kubelet] }),
    );
    const message = await send("create", request).catch((error: Error) => error.message);
    expect(message).toContain("cp-1 ([secret])");
    expect(message).not.toContain(simulator.node("cp-1").address);
    expect(journal.changes()).toEqual([]);
  });

  it("does not bootstrap while a control plane cannot be asked, nor with an earlier bootstrap on record", async () => {
    const { simulator, args, record, journal } = await cluster(talosctl, 2, 0, false);
    const bootstrap = () => send("create", requests.machineBootstrapRequest(owner("new"), args("cp-1", soon)));
    setState((old) => old.bootstrap("first", { node: simulator.node("cp-2").address }));
    await expect(bootstrap()).rejects.toThrow(/could split the cluster[\s\S]*first-talos-bootstrap/);
    setState((old) => record(old, "cp-1", "cp-2"));
    await simulator.node("cp-2").powerOff();
    await expect(bootstrap()).rejects.toThrow(/Gave up.*cp-2/);
    expect(journal.changes()).toEqual([]);
  });

  it("resets a machine only when the program shows that nothing else stands for it", async () => {
    const { simulator, args, reset, record, journal } = await cluster(talosctl, 1, 1);
    const { address } = simulator.node("w-1");
    const applied = (name: string, machine: string, more?: object) =>
      declaredApply(
        requests.applyRequest(owner(name), args(machine, more)),
        machine === "cp-1" ? "controlplane" : "worker",
      );
    const declare = (...applies: object[]) =>
      writeRoster(resourcesOf(stack.state), { applies: [applied("cp-1", "cp-1"), ...applies] });

    setState((old) => record(old, "cp-1"));
    declare();
    await expect(reset("w-1")).rejects.toThrow("its entry is not in the stack's state");
    setState((old) => [old.secrets("secrets"), record(old, "cp-1", "w-1")]);
    // A --replace, a rename, and a rename whose apply failed under --continue-on-error.
    for (const apply of [
      applied("w-1", "w-1"),
      applied("renamed", "w-1"),
      { ...applied("renamed", "w-1"), record: undefined },
    ]) {
      declare(apply);
      await reset("w-1");
    }
    // The same machine under its hostname.
    declare(applied("renamed", "w-1", { node: "w-1", endpoint: address }));
    await reset("w-1");
    removeRoster();
    await expect(reset("w-1")).rejects.toThrow("protect: false");
    expect(journal.changes()).toEqual([]);

    declare();
    await reset("w-1");
    expect(journal.of("reset")).toMatchObject([{ node: "w-1", graceful: false, reboot: false }]);
    await expect(reset("w-1", {}, soon)).rejects.toThrow(/pulumi state delete '.*w-1-talos-reset'/);
  });

  it("imports a secrets.yaml, and quotes nothing of a broken one", async () => {
    inEmptyProject();
    const request = requests.secretsRequest("organization/lab/dev", "v1.12", "secrets.yaml");
    writeFileSync("secrets.yaml", secrets.replaceAll("\n", "\r\n"));
    expect(JSON.parse(await send("create", request)).bundle).toEqual(YAML.parse(secrets));
    writeFileSync("secrets.yaml", secrets.replace("key: ", "key: ["));
    await expect(send("create", request)).rejects.toThrow(/^secrets.yaml is not valid YAML/);
  });
});
