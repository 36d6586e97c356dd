import { afterAll, beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { expiryOf } from "../../src/runtime/talos/pki/certificate";
import { type Simulator, startSimulator } from "../simulator";
import { type Project, secretsIn, succeeds, Workspace } from "../support";
import { startImageFactory } from "../support/image-factory";
import { editProgram, migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { hasTools } from "../toolchain";

// Each test goes on from the one before.
describe.runIf(hasTools("pulumi"))("a migrated stack whose certificates have expired", () => {
  let workspace: Workspace;
  let simulator: Simulator;
  let factory: Awaited<ReturnType<typeof startImageFactory>>;
  let reference: Awaited<ReturnType<typeof referenceStack>>;
  let project: Project;

  const setNodes = (nodes: Record<string, string>) =>
    editProgram(project, [/const nodes: .*/, `const nodes: Record<string, string> = ${JSON.stringify(nodes)};`]);
  const changesOf = async (work: () => Promise<unknown>) => {
    const journal = simulator.journal.fromNow();
    await work();
    return journal;
  };

  beforeAll(async () => {
    workspace = new Workspace();
    [simulator, factory] = await Promise.all([startSimulator({ controlPlanes: 3, workers: 2 }), startImageFactory()]);
    reference = await referenceStack({ simulator, factoryUrl: factory.url, clientDays: -5, kubeconfigDays: -5 });
    project = await migratedProject(workspace, reference.files["index.ts"], reference.state);
  });
  afterAll(() => Promise.all([workspace.remove(), simulator.stop(), factory.stop()]));

  it("previews no change while renewals are held, and contacts nothing", async () => {
    const env = { TALOS_STACK_HOLD_RENEWAL: "1" };
    const journal = await changesOf(() => succeeds(project.pulumi(["preview", "--expect-no-changes"], { env })));
    expect(journal.contacted()).toEqual([]);
    expect(factory.requests).toEqual([]);
  });

  it("renews both certificates in the next up, and sends nothing to the nodes", async () => {
    const journal = await changesOf(() => project.up());
    expect(journal.changes()).toEqual([]);
    expect(journal.of("call").map(({ method }) => method)).toEqual(["Kubeconfig"]);
    const { talosconfig, kubeconfig } = await project.outputs();
    const { ca, crt } = YAML.parse(talosconfig).contexts.lab;
    expect(ca).toBe(reference.credentials.clientConfiguration.caCertificate);
    for (const certificate of [crt, YAML.parse(kubeconfig).users[0].user["client-certificate-data"]]) {
      expect(expiryOf(certificate).getTime()).toBeGreaterThan(Date.now() + 300 * 86_400_000);
    }
    expect(await project.preview()).toEqual([]);
  });

  it("updates a patch in place, on nodes that reset on removal", async () => {
    editProgram(project, ['zone = "a"', 'zone = "b"']);
    const journal = await changesOf(async () => {
      const { output } = await project.up("--target", "**::cp-1-talos-*");
      expect(output).toMatch(/Still to do:\n +cp-2, cp-3, w-1, w-2: The change was left out of this update\./);
      await project.up();
    });
    expect(journal.changes().sort()).toEqual(simulator.nodes.map(({ name }) => `apply ${name}`));
    expect(simulator.nodes.map((node) => node.config!.machine.nodeLabels.zone)).toEqual(Array(5).fill("b"));
  });

  it("resets nothing when applies are renamed, replaced or tainted, and keeps one etcd when Bootstraps come and go", async () => {
    const { "w-1": renamed, ...rest } = reference.nodes;
    setNodes({ ...rest, "w-one": renamed! });
    editProgram(
      project,
      ['Bootstrap("cp-1"', 'Bootstrap("renamed"'],
      ["const admin =", `new talos.machine.Bootstrap("more", { ...access, node: nodes["cp-3"] });\nconst admin =`],
    );
    const urn = (name: string) => `urn:pulumi:dev::lab::command:local:Command::${name}`;
    await succeeds(project.pulumi(["state", "taint", "--yes", urn("cp-2-talos-reset")]));
    const replace = ["w-2-talos-reset", "w-2-talos-apply"].flatMap((name) => ["--replace", urn(name)]);
    const journal = await changesOf(async () => {
      const { output } = await project.up(...replace);
      for (const name of ["w-1", "w-2", "cp-2"]) expect(output).toMatch(new RegExp(`${name} .*is not reset`));
    });
    // The node's name is in one of its labels.
    expect(journal.changes()).toEqual(["apply w-1"]);
    expect(simulator.etcdClusters).toHaveLength(1);
  });

  it("keeps a removed node while its successor fails under --continue-on-error", async () => {
    const added = await simulator.addNode("w-3");
    const { "w-1": renamed, "w-2": removed, ...controlPlanes } = reference.nodes;
    setNodes({ ...controlPlanes, "w-one": renamed!, "w-3": added.address });
    added.faults.staysInMaintenance = true;
    editProgram(project, ["onDestroy:", 'timeouts: name === "w-3" ? { create: "1s" } : undefined, onDestroy:']);
    const journal = await changesOf(async () => {
      expect((await project.tryUp("--continue-on-error")).output).toContain("may be its successor");
    });
    expect(journal.count("reset")).toBe(0);
    added.faults.staysInMaintenance = false;
    editProgram(project, ['create: "1s"', 'create: "10m"']);
  });

  it("adds a node, and wipes only STATE and EPHEMERAL of one that is removed", async () => {
    const journal = await changesOf(() => project.up());
    expect(journal.nodes("apply")).toEqual(["w-3"]);
    expect(journal.of("reset")).toMatchObject([
      { node: "w-2", graceful: false, reboot: true, labels: ["STATE", "EPHEMERAL"] },
    ]);
    expect(["evict", "node-deleted"].map((kind) => journal.nodes(kind as never))).toEqual([["w-2"], ["w-2"]]);
  });

  it("stops a teammate's old program before it makes a CA", async () => {
    const stale = await project.copyTo("stale");
    // Like the old program, it declares none of the migrated entries.
    stale.write({ "index.ts": "export {};" });
    const { code, output } = await stale.pulumi(["preview"]);
    expect(code).not.toBe(0);
    expect(output).toMatch(/secrets-talos-secrets[\s\S]*protect/);
  });

  it("touches no node in a destroy while the secrets are protected", async () => {
    const journal = await changesOf(async () => {
      const { code, output } = await project.tryDestroy();
      expect(code).not.toBe(0);
      expect(output).toContain("protect: false");
    });
    expect(journal.changes()).toEqual([]);
  });

  it("recovers from that in one up, and then destroys, with one control plane leaving at a time", async () => {
    editProgram(project, ['Secrets("secrets", {})', 'Secrets("secrets", {}, { protect: false })']);
    expect((await changesOf(() => project.up())).changes()).toEqual([]);
    const journal = await changesOf(() => succeeds(project.tryDestroy()));
    expect(journal.nodes("reset").sort()).toEqual(["cp-1", "cp-2", "cp-3", "w-1", "w-3"]);
    expect(journal.of("reset").map(({ graceful }) => graceful)).toEqual([true, true, true, true, false]);
    expect(simulator.nodes.map((node) => node.config)).toEqual(Array(6).fill(undefined));
  });

  it("left no secret in any output, log or file", () => {
    const { secrets, outputs } = reference;
    expect(workspace.leaks(secretsIn(secrets, outputs.kubeconfig, outputs.talosconfig))).toEqual([]);
  });
});
