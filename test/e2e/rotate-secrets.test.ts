import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { simulate } from "../simulator";
import { clusterProject, secretsOf, succeeds, workspaceForTest } from "../support";

it("leaves nothing for an update to do, keeps its keys through a restore, and recovers from before them", async () => {
  const sim = await simulate({ controlPlanes: 1, talosVersion: "v1.14.1" });
  const workspace = workspaceForTest();
  const project = await clusterProject(workspace, sim);
  await project.up();
  const node = sim.node("cp-1");
  const old = node.config!;
  const secrets = "/api/v1/namespaces/kube-system/secrets";
  const oldToken = `bootstrap-token-${old.cluster.token.split(".")[0]}`;
  await sim.kubernetes!.backend.request("POST", secrets, { metadata: { name: oldToken } });

  const { stdout, stderr } = await succeeds(project.talosStack(["rotate-secrets", "--yes"]));
  expect([stderr, stdout]).toEqual([
    expect.stringContaining("Outage: cp-1 is the only"),
    expect.stringContaining("Rotated every key"),
  ]);
  const rotated = node.config!;
  await succeeds(project.pulumi(["preview", "--diff", "--expect-no-changes"]));
  const backup = readdirSync(project.path("backups/dev")).find((name) => name.endsWith("manual.json"))!;
  const restored = await succeeds(project.talosStack(["restore", backup, "--yes"]));
  expect(restored.stderr).toContain("The stack keeps its present keys");
  await succeeds(project.pulumi(["preview", "--diff", "--expect-no-changes"]));

  await node.replaceMachine();
  const journal = sim.journal.fromNow();
  await succeeds(project.talosStack(["recover", project.path("backups/dev", backup), "--yes"]));
  const [first] = journal.of("apply");
  expect([...old.encryptionKeys, ...rotated.encryptionKeys].map((key) => String(first.config).includes(key))).toEqual([
    true,
    true,
  ]);
  expect(node.config!.equals(rotated)).toBe(true);
  expect((await sim.kubernetes!.backend.request("GET", `${secrets}/${oldToken}`)).status).toBe(404);
  expect(workspace.leaks(secretsOf(sim))).toEqual([]);
});
