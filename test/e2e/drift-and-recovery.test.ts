import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { editConfig, rotateTalosCa, type Simulator, startSimulator, talosctlOn } from "../simulator";
import { clusterProject, type Project, secretsOf, succeeds, Workspace } from "../support";
import { hasTools } from "../toolchain";

// One stack lives through all of these, in order.
describe.runIf(hasTools("etcd", "etcdctl", "kube-apiserver"))("a cluster over the years", () => {
  let sim: Simulator;
  let workspace: Workspace;
  let project: Project;
  const secrets = new Set<string>();
  const json = async (...args: string[]) => {
    const { code, stdout, stderr } = await project.talosStack([...args, "--json"]);
    return { code, ...JSON.parse(stdout || JSON.stringify({ stderr })) };
  };

  beforeAll(async () => {
    sim = await startSimulator({ controlPlanes: 3, workers: 1, kubernetes: "real", talosVersion: "v1.12.6" });
    workspace = new Workspace();
    project = await clusterProject(workspace, sim);
    project.write({
      "index.ts": `import * as pulumi from "@pulumi/pulumi";
        import { loadClusterSpec, TalosCluster } from "talos-stack";
        const spec = loadClusterSpec();
        const token = pulumi.secret({ machine: { nodeAnnotations: { token2: ["from", "a", "vault"].join("_") } } });
        spec.nodes["w-1"] = { ...spec.nodes["w-1"], address: ${JSON.stringify(sim.node("w-1").address)}, patches: [token] };
        export const { kubeconfig, talosconfig } = new TalosCluster("cluster", spec);`,
    });
    project.editSpec((spec) => (spec.nodes["w-1"].address = "from-code"));
    await project.up();
    secretsOf(sim).forEach((secret) => secrets.add(secret));
  });
  afterAll(async () => {
    await workspace?.remove();
    await sim?.stop();
  });

  it("shows a healthy cluster that matches its spec, with what the program adds", async () => {
    const { stdout } = await succeeds(project.talosStack(["status"]));
    expect(stdout).toMatch(/^cp-2 +controlplane +\S+ +v1\.\S+ +v1\.34\.3 +running +yes +member$/m);
    expect(stdout).toMatch(/^kubeconfig +\S+ +36\d$/m);
    expect(await project.talosStack(["diff"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Every node matches"),
    });
  });

  it("shows what a failed and reverted rollout left behind, and its remedy puts that right", async () => {
    project.editSpec((spec) => (spec.patches = { all: [{ machine: { sysctls: { "vm.swappiness": "10" } } }] }));
    const stopFailing = sim.hooks.fail({ method: "ApplyConfiguration", node: "cp-2", when: "after" });
    expect((await project.tryUp()).code).not.toBe(0);
    stopFailing();
    project.editSpec((spec) => delete spec.patches);
    editConfig(sim.node("w-1"), ([main]) => (main.machine.nodeAnnotations = { token2: "typed_by_hand" }));

    const { code, stdout } = await project.talosStack(["diff"]);
    expect(code).toBe(3);
    expect(stdout).toMatch(
      /^cp-1 .* the project has changed.*no reboot is needed\n {2}machine.sysctls.vm.swappiness\n {4}- "10"$/m,
    );
    expect(stdout).toMatch(/^cp-2 .* an up stopped halfway/m);
    expect(stdout).not.toMatch(/cp-3|typed_by_hand|from_a_vault/);

    const journal = sim.journal.fromNow();
    expect(stdout).toMatch(/\n {2}pulumi up --stack dev && npx --no-install talos-stack repair --stack dev\n$/);
    expect((await project.up()).output).toMatch(/Still to do:\n +cp-2: It may still have the config of an update/);
    await succeeds(project.talosStack(["repair", "--stack", "dev", "--yes"]));
    expect(readdirSync(project.path(".talos-stack", "dev", "unrecorded"))).toEqual([]);
    expect(journal.changes()).toEqual(["apply cp-1", "apply cp-2", "apply w-1"]);
    expect(await json("diff")).toMatchObject({ code: 0, drift: false });
  });

  it("refuses a change after the CA was rotated by hand, until the secrets are imported", async () => {
    const before = (await project.outputs()).talosconfig;
    const talosconfig = await rotateTalosCa(sim);
    const journal = sim.journal.fromNow();
    project.editSpec((spec) => (spec.nodes["w-1"].labels = { zone: "a" }));
    expect(await project.tryUp()).toMatchObject({ stdout: expect.stringContaining("talos-stack secrets import") });
    project.editSpec((spec) => delete spec.nodes["w-1"].labels);

    const importing = (stdin: string, ...flags: string[]) =>
      project.talosStack(["secrets", "import", "-", ...flags], { stdin });
    expect(await importing(before, "--yes")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("do not belong"),
    });
    expect(await importing(talosconfig)).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
    const { stdout } = await succeeds(importing(sim.node("cp-1").config!.text, "--yes"));
    expect(stdout).toMatch(/before-secrets-import\.json/);
    await project.up();

    expect(journal.changes()).toEqual([]);
    const renewed = (await project.outputs()).talosconfig;
    expect(await talosctlOn(sim.node("w-1"), ["version"], { talosconfig: renewed })).toMatchObject({ code: 0 });
    secretsOf(sim).forEach((secret) => secrets.add(secret));
  });

  it("keeps a key in etcd through a backup, the loss of every control plane, and a recovery that is killed once", async () => {
    const identity = await generateIdentity();
    const settings = JSON.parse(project.read("talos-stack.json"));
    project.write({
      "talos-stack.json": JSON.stringify({
        ...settings,
        backup: { recipients: [await identityToRecipient(identity)] },
      }),
    });
    writeFileSync(workspace.path("key.txt"), `# made for this test\r\n${identity}\r\n`);
    await sim.etcdctl("put", "/precious", "still here");
    const { path, snapshots } = await json("backup", "--require-recipients");
    expect([path, ...snapshots]).toEqual([
      expect.stringMatching(/manual\.json\.age$/),
      expect.stringMatching(/manual\.etcd\.age$/),
    ]);

    const args = ["recover", path, "--identity", workspace.path("key.txt"), "--yes"];
    const refusal = (words: string) => ({ code: 2, stderr: expect.stringContaining(words) });
    expect(await project.talosStack(args)).toMatchObject(refusal("still has etcd data"));

    await sim.node("cp-1").replaceMachine();
    for (const name of ["cp-2", "cp-3"]) {
      sim.node(name).powerOff();
      const { address } = await sim.addNode(`${name}-new`);
      project.editSpec((spec) => (spec.nodes[name].address = address));
    }
    const journal = sim.journal.fromNow();
    const stateOnly = await project.talosStack(["backup"]);
    expect(stateOnly).toMatchObject({ code: 1, stderr: expect.stringContaining("no etcd snapshot was taken") });
    expect(await project.talosStack(args.with(1, stateOnly.stdout.trim()))).toMatchObject(refusal("no etcd snapshot"));
    expect(await project.talosStack(["recover", path, "--yes"])).toMatchObject(refusal("--identity"));
    expect(await project.talosStack(args, { env: { PULUMI_CONFIG_PASSPHRASE: "wrong" } })).toMatchObject(
      refusal("passphrase is wrong"),
    );
    const intact = readFileSync(snapshots[0]);
    writeFileSync(snapshots[0], intact.subarray(0, -100));
    expect(await project.talosStack(args)).toMatchObject(refusal("is damaged"));
    writeFileSync(snapshots[0], intact);
    expect(journal.changes()).toEqual([]);

    const hold = sim.hooks.hold({ method: "Bootstrap", when: "after" });
    const first = workspace.start(project.path("node_modules", ".bin", "talos-stack"), args, {
      cwd: project.directory,
    });
    await first.until(hold.reached);
    await first.kill();
    hold.release();
    await succeeds(project.talosStack(args));
    expect(await sim.etcdctl("get", "/precious", "--print-value-only")).toContain("still here");

    await project.up();
    expect(journal.of("bootstrap")).toMatchObject([{ recover: true }]);
    expect(journal.nodes("apply").sort()).toEqual(["cp-1", "cp-2-new", "cp-3-new"]);
    expect(await json("status")).toMatchObject({ healthy: true });
    expect(readdirSync(project.path("backups", "dev")).filter((name) => name.includes("manual"))).toHaveLength(3);
  });

  it("has left no secret in any output or file", () => {
    expect(workspace.leaks([...secrets, "from_a_vault"])).toEqual([]);
  });
});
