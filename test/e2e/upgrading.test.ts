import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { type Journal, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, secretsOf, succeeds, Workspace } from "../support";
import { startImageFactory } from "../support/image-factory";
import { anyTalosctl } from "../toolchain";

const CHILD = "urn:pulumi:dev::lab::talos-stack:index:TalosCluster$";
const UPGRADES = ["Upgrade", "LifecycleUpgrade"];
const NEW = anyTalosctl().version;
const OLD = `v1.${anyTalosctl().minor - 1}.2`;

describe("a cluster that is upgraded", () => {
  let workspace: Workspace, sim: Simulator, project: Project, journal: Journal, factory, outputs;

  beforeAll(async () => {
    workspace = new Workspace();
    factory = await startImageFactory();
    sim = await startSimulator({ controlPlanes: 3, workers: 1, talosVersion: OLD });
    const spec = { kubernetesVersion: "v1.33.3", image: { factory: factory.url }, timeouts: { drain: "10s" } };
    project = await clusterProject(workspace, sim, spec);
    await project.up();
    outputs = await project.outputs();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop(), factory?.stop()]));

  it("refuses in the preview a plan that cannot work, with the path that would", async () => {
    const before = project.read("cluster.yaml");
    project.editSpec((spec) => Object.assign(spec, { talosVersion: NEW, kubernetesVersion: "v1.35.0", contract: NEW }));
    const { code, output } = await project.pulumi(["preview"]);
    project.write({ "cluster.yaml": before });
    expect(code).not.toBe(0);
    expect(output).toMatch(/Keep contract[^]*skips 1\.34[^]*1\. talosVersion: .*kubernetesVersion: v1\.34\.x/);
    expect(output).not.toMatch(/^\s+at /m);
    expect(journal.contacted()).toEqual([]);
  });

  it("stops for a pull, a pause, Ctrl-C and a drain, and the next up finishes", async () => {
    const encryption = ({ cluster }) => cluster.secretboxEncryptionSecret;
    const before = sim.node("cp-1").config;
    project.editSpec((spec) => Object.assign(spec, { talosVersion: NEW, kubernetesVersion: "v1.34.1" }));
    sim.node("cp-2").faults.pullFails = true;
    expect((await project.tryUp()).output).toMatch(/cp-2 .* cannot pull[^]*this run changed no node/);
    expect(journal.changes()).toEqual([]);

    sim.node("cp-2").faults = {};
    const first = sim.hooks.hold({ node: "cp-1", method: UPGRADES });
    const paused = project.tryUp();
    await first.reached;
    await succeeds(project.talosStack(["pause"]));
    first.release();
    expect((await paused).output).toMatch(/paused before cp-2[^]*Done: cp-1\./);
    expect(journal.nodes("upgrade")).toEqual(["cp-1"]);

    const second = sim.hooks.hold({ node: "cp-2", method: UPGRADES });
    const interrupted = project.startUp();
    await second.reached;
    process.kill(-interrupted.pid, "SIGINT");
    expect((await interrupted.done).output).toContain("Done so far: cp-1. Under way: cp-2. Still to come: cp-3, w-1.");
    second.release();
    await sim.settled();
    const looking = sim.journal.fromNow();
    const { stdout } = await project.talosStack(["plan", "--live"]);
    expect(looking.count("apply")).toBe(0);
    expect(stdout).toMatch(new RegExp(`cp-1 .*runs Talos ${NEW} already`, "s"));

    sim.node("w-1").faults.drain = "error";
    expect((await project.tryUp()).output).toMatch(/drain failed[^]*Done: cp-1, cp-2, cp-3\. Failed: w-1\./);
    expect(journal.count("kubernetes-version")).toBe(0);

    sim.node("w-1").faults = {};
    await project.up();
    expect(journal.of("up").map(({ node, version }) => `${node} ${version}`)).toEqual(
      sim.nodes.map(({ name }) => `${name} ${NEW}`),
    );
    expect(journal.maxControlPlanesDown()).toBe(1);
    for (const node of sim.nodes) expect(node.config.image("kubelet")).toMatch(/:v1\.34\.1$/);
    const after = sim.node("cp-1").config;
    expect(after.documents.map(({ kind }) => kind)).toEqual(before.documents.map(({ kind }) => kind));
    expect(encryption(after)).toBe(encryption(before));
    expect(after.machine.install.image).toMatch(new RegExp(`:${NEW}$`));
  });

  it("upgrades each node once for one more extension, after it has the extension's document", async () => {
    project.editSpec((spec) => (spec.image.extensions = ["siderolabs/iscsi-tools"]));
    const document = "{ apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: iscsid, environment: [A=b] }";
    project.write({ "patches/worker/iscsid.yaml": document });
    const asked = factory.requests.length;
    await project.up();
    expect(factory.requests.slice(asked)).toMatchObject([
      { path: "/schematics", body: expect.stringContaining("iscsi-tools") },
    ]);
    expect(journal.nodes("upgrade")).toEqual(["cp-1", "cp-2", "cp-3", "w-1"]);
    const [first, second] = journal.forNode("w-1").of("apply", "upgrade");
    expect([first.config, second.kind]).toEqual([expect.stringContaining("iscsid"), "upgrade"]);
    expect(await project.outputs()).toEqual(outputs);
  });

  it("does not let an apply move Kubernetes when --target skips the upgrade", async () => {
    const before = project.read("cluster.yaml");
    project.editSpec((spec) => (spec.kubernetesVersion = "v1.34.2"));
    const targets = [
      "command:local:Command::cluster-config",
      "pulumi:index:Stash::cluster-config",
      "command:local:Command::cluster-node-cp-1",
    ];
    const { output } = await project.tryUp(...targets.flatMap((target) => ["--target", CHILD + target]));
    project.write({ "cluster.yaml": before });
    expect(output).toMatch(/never changes the Kubernetes version/);
    expect(journal.changes()).toEqual([]);
  });

  it("stops a rolling reboot at a control plane that fails, and resumes there", async () => {
    project.write({ "patches/controlplane/env.yaml": "machine: { env: { GREETING: hello-there } }" });
    const mend = sim.hooks.fail({ node: "cp-2", method: "Reboot" });
    expect((await project.tryUp()).output).toMatch(/Done: cp-1\. Failed: cp-2\. Untouched: cp-3\.[^]*talos-stack diff/);
    mend();
    await project.up();
    expect([journal.nodes("apply"), journal.nodes("reboot")]).toEqual([
      ["cp-1", "cp-2", "cp-3"],
      ["cp-1", "cp-2", "cp-3"],
    ]);
    expect([journal.maxControlPlanesDown(), journal.count("uncordon")]).toEqual([1, 3]);
  });

  it("renews expired credentials, and takes a new timeout, without contacting a node", async () => {
    const state = await project.exportState();
    const stash = state.deployment.resources.find(({ urn }) => urn.endsWith("::cluster-credentials"));
    stash.replacementTrigger = stash.replacementTrigger.replace(/\d{4}(-\d\d-\d\d)$/, "2020-01-01");
    project.write({ "state.json": JSON.stringify(state) });
    await succeeds(project.pulumi(["stack", "import", "--file", "state.json"]));
    project.editSpec((spec) => (spec.timeouts.drain = "1m"));
    await project.up();
    const renewed = await project.outputs();
    expect([renewed.kubeconfig === outputs.kubeconfig, renewed.talosconfig === outputs.talosconfig]).toEqual([
      false,
      false,
    ]);
    expect(await project.preview()).toEqual([]);
    expect(journal.contacted()).toEqual([]);
    await succeeds(project.talosStack(["talosctl", "--", "version"]));
    expect(workspace.leaks(secretsOf(sim))).toEqual([]);
  });

  it("adds a node with an image of its own while another is down", async () => {
    sim.node("w-1").powerOff();
    const { address } = await sim.addNode("w-2");
    const installerImage = "registry.example/installer";
    project.editSpec(
      (spec) => (spec.nodes["w-2"] = { role: "worker", address, installDisk: "/dev/sda", installerImage }),
    );
    await project.up();
    expect([journal.changes(), journal.count("snapshot")]).toEqual([["apply w-2"], 0]);
  });
});
