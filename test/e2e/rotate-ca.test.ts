import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { workDirectory } from "../../src/runtime/support/project";
import { KubernetesApi } from "../../src/runtime/tools/kubernetes/api";
import { simulate, talosctlOn } from "../simulator";
import { clusterProject, secretsOf, succeeds, workspaceForTest } from "../support";
import { providerInUse } from "../support/kubernetes-provider";

it("finishes a rotation that was killed, leaves nothing for an update to do, and keeps its CAs through a restore", async () => {
  const sim = await simulate({ controlPlanes: 1 });
  const workspace = workspaceForTest();
  const project = await clusterProject(workspace, sim);
  await project.up();
  const before = await project.outputs();
  const journal = sim.journal.fromNow();
  const node = sim.node("cp-1");

  const checkpoint = workspace.path("backend/.pulumi/stacks/lab/dev.json");
  const untouched = readFileSync(checkpoint, "utf8");
  const withProvider = JSON.parse(untouched);
  withProvider.checkpoint.latest.resources.push(...providerInUse("k8s", { kubeconfig: before.kubeconfig }));
  writeFileSync(checkpoint, JSON.stringify(withProvider));
  const refusal = expect.stringMatching(/replace the Kubernetes provider k8s[^]*clusterIdentifier/);
  expect(await project.talosStack(["rotate-ca", "--yes"])).toMatchObject({ code: 2, stderr: refusal });
  expect(journal.changes()).toEqual([]);
  writeFileSync(checkpoint, untouched);

  // By then the node has a certificate that the stack's old talosconfig does not trust.
  const firstCa = node.config!.talosCa.crt;
  const held = sim.hooks.hold({
    method: "ApplyConfiguration",
    when: "after",
    where: () => node.config!.talosCa.crt !== firstCa,
  });
  const command = project.path("node_modules", ".bin", "talos-stack");
  const first = workspace.start(command, ["rotate-ca", "--yes"], { cwd: project.directory });
  await first.until(held.reached);
  await first.kill();
  held.release();
  rmSync(`${workDirectory("dev", project.directory)}/repair.lock`, { recursive: true });

  await succeeds(project.talosStack(["talosctl", "--", "version", "--nodes", node.address]));
  expect(await project.tryUp()).toMatchObject({ output: expect.stringContaining("run: talos-stack rotate-ca") });
  for (const [command, code] of Object.entries({ status: 0, diff: 3, plan: 2, "export exported": 2 })) {
    const output = expect.stringMatching(/rotation of (its|this cluster's) CAs/);
    expect(await project.talosStack(command.split(" ")), command).toMatchObject({ code, output });
  }
  expect(await project.talosStack(["rotate-ca"])).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
  const resource = { urn: "urn:pulumi:dev::lab::a:b:C::d", type: "a:b:C", custom: true };
  // An import drops what is pending, so it goes into the checkpoint as a killed update leaves it.
  const stored = JSON.parse(readFileSync(checkpoint, "utf8"));
  stored.checkpoint.latest.pending_operations = [{ type: "creating", resource }];
  writeFileSync(checkpoint, JSON.stringify(stored));
  const { stderr } = await project.talosStack(["rotate-ca", "--yes"]);
  await succeeds(project.pulumi([.../run pulumi (refresh.*?),/.exec(stderr)![1]!.split(" "), "--yes"]));
  const { stdout } = await succeeds(project.talosStack(["rotate-ca", "--yes"]));
  expect(stdout).toMatch(/can still sign service account tokens.*talos-stack rotate-secrets/);

  expect(journal.of("apply")).toHaveLength(6);
  const backup = readdirSync(project.path("backups/dev")).find((name) => name.endsWith("manual.json"))!;
  const restored = await succeeds(project.talosStack(["restore", backup, "--yes"]));
  expect(restored.stderr).toContain("The stack keeps its present CAs");
  await succeeds(project.pulumi(["preview", "--diff", "--expect-no-changes"]));
  const after = await project.outputs();
  expect(await talosctlOn(node, ["version"], after)).toMatchObject({ code: 0 });
  expect(await talosctlOn(node, ["version"], before)).toMatchObject({ code: 1 });
  await KubernetesApi.fromKubeconfig(after.kubeconfig).requireReady();
  await expect(KubernetesApi.fromKubeconfig(before.kubeconfig).requireReady()).rejects.toThrow();
  expect(workspace.leaks(secretsOf(sim))).toEqual([]);

  await succeeds(project.pulumi(["stack", "rm", "--yes", "--force"]));
  expect(await project.talosStack(["restore", backup, "--stack=dev", "--yes"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/rotated after.*during-ca-rotation\.json/),
  });
});
