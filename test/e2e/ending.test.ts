import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, secretsOf, succeeds, Workspace } from "../support";

/** What Pulumi prints last, and keeps on the screen. */
const diagnosticsOf = ({ stdout }) => stdout.split("\nDiagnostics:\n")[1] ?? "";

// One stack lives through these, in order.
describe("the ending of an up", () => {
  let sim: Simulator;
  let workspace: Workspace;
  let project: Project;

  beforeAll(async () => {
    sim = await startSimulator({ controlPlanes: 1, workers: 2 });
    workspace = new Workspace();
    project = await clusterProject(workspace, sim, { protect: false, rollout: { reboot: "stage" } });
  });
  afterAll(async () => {
    await workspace?.remove();
    await sim?.stop();
  });

  it("names the nodes that changed, a staged config, and what a delete warned of", async () => {
    const first = diagnosticsOf(await project.up());
    expect(first).toMatch(/^ +w-1, w-2: given its first config$/m);
    expect(first).toMatch(/^ +cp-1: given its first config, bootstrapped etcd$/m);
    expect(first).not.toContain("Still to do");

    project.editSpec((spec) => {
      spec.nodes["w-1"].patches = [{ machine: { env: { GRPC_GO_LOG_SEVERITY_LEVEL: "info" } } }];
      delete spec.nodes["w-2"];
    });
    const held = sim.hooks.hold({ method: "ApplyConfiguration" });
    const up = project.up();
    await held.reached;
    const beside = await project.talosStack(["repair", "--yes"]);
    held.release();
    const second = diagnosticsOf(await up);

    expect(beside).toMatchObject({ code: 2, stderr: expect.stringContaining("Stack dev is locked") });
    expect(second).toMatch(/What this update did:\n +w-1: config staged\n +w-2: removed from the cluster\n/);
    expect(second).toMatch(/warning: w-2 .* still has its config\. Power it off or reset it, or it may join again\./);
    expect(second).toMatch(/warning: Still to do:\n +w-1: A staged config waits for a reboot/);
  });

  it("repeats what is owed on every up, and in status, until repair has brought it into effect", async () => {
    const journal = sim.journal.fromNow();
    const idle = diagnosticsOf(await project.up());
    expect(idle).toMatch(/Still to do:\n +w-1: A staged config waits .*talos-stack repair --stack dev/);
    expect(idle).not.toContain("What this update did");
    const { stdout: status } = await succeeds(project.talosStack(["status"]));
    expect(status).toMatch(
      /^w-1 has a staged config.*\nTo mend what is owed: npx --no-install talos-stack repair --stack dev$/m,
    );
    expect(status).not.toContain("API CERT");

    project.editSpec((spec) => (spec.patches = { all: [{ machine: { sysctls: { "vm.swappiness": "10" } } }] }));
    const dryRun = await succeeds(project.talosStack(["repair", "--dry-run", "--json"]));
    expect(JSON.parse(dryRun.stdout)).toMatchObject({ done: false, repairs: [{ subject: "w-1", reboots: true }] });
    expect(await project.talosStack(["repair"])).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
    expect(journal.changes()).toEqual([]);

    const held = sim.hooks.hold({ method: "Reboot" });
    const repair = succeeds(project.talosStack(["repair", "--yes"]));
    await held.reached;
    const beside = await project.tryUp();
    held.release();
    expect((await repair).stdout).toBe("Repaired: w-1.\n  w-1: rebooted\n");
    expect(beside.output).toContain("talos-stack repair is at work on stack dev");
    expect(journal.changes()).toEqual(["cordon w-1", "evict w-1", "reboot w-1", "uncordon w-1"]);

    project.editSpec((spec) => (spec.kubernetesVersion = "v1.34.4"));
    const targeted = diagnosticsOf(await project.up("--target", "**-credentials"));
    expect(targeted).toMatch(/Still to do:\n +lab: The upgrade to kubernetesVersion v1.34.4/);
    expect(targeted).not.toContain("staged");
    expect(workspace.leaks(secretsOf(sim))).toEqual([]);
  });

  it("names the changes, installs and removals that --target leaves out, and none of them in a destroy", async () => {
    const { address } = await sim.addNode("w-3");
    let removed;
    project.editSpec((spec) => {
      spec.kubernetesVersion = "v1.34.3";
      spec.nodes["w-3"] = { role: "worker", address };
      removed = spec.nodes["w-1"];
      delete spec.nodes["w-1"];
    });
    const targeted = diagnosticsOf(await project.up("--target", "**-secrets"));
    expect(targeted).toMatch(/Still to do:\n +cp-1, w-3: The change was left out .*\n +w-1: The removal was left out/);

    project.editSpec(({ nodes }) => (nodes["w-1"] = removed));
    const { output } = await succeeds(project.tryDestroy("--run-program"));
    expect(output).not.toContain("Still to do");
  });
});
