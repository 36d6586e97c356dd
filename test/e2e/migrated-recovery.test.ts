import { rmSync } from "node:fs";
import { basename } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { expect, it, onTestFinished } from "vitest";
import { editConfig, simulate } from "../simulator";
import { secretsOf, succeeds, workspaceForTest } from "../support";
import { Bucket } from "../support/bucket";
import { migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";

it("backs up, recovers, compares and rotates the CAs in a migrated project", async () => {
  const sim = await simulate({ workers: 1, talosVersion: "v1.12.6" });
  const workspace = workspaceForTest();
  const reference = await referenceStack({ simulator: sim });
  const project = await migratedProject(workspace, reference.files["index.ts"], reference.state);
  const secrets = secretsOf(sim);

  const identity = await generateIdentity();
  const settings = {
    ...JSON.parse(project.read("talos-stack.json")),
    backup: { recipients: [await identityToRecipient(identity)], destination: "bucket:state/talos" },
  };
  expect(await project.talosStack(["backup", "--require-recipients"])).toMatchObject({ code: 2 });
  project.write({ "talos-stack.json": JSON.stringify(settings), "key.txt": identity });

  const bucket = await Bucket.start();
  onTestFinished(() => bucket.stop());
  const unknownRemote = { ...bucket.remote, RCLONE_CONFIG_BUCKET_TYPE: "none" };
  expect(await project.talosStack(["backup", "--state-only"], { env: unknownRemote })).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("saved on this machine, but was not sent"),
  });
  Object.assign(workspace.env, bucket.remote);
  const backup = JSON.parse((await succeeds(project.talosStack(["backup", "--json"]))).stdout).sent;
  rmSync(project.path("backups"), { recursive: true });
  expect((await succeeds(project.talosStack(["backup", "--list"]))).stdout).toContain(`${backup}\n`);
  const verified = await succeeds(project.talosStack(["backup", "--verify", "--identity", "key.txt"]));
  expect(verified.stdout).toMatch(new RegExp(`^${backup} opens[^]*snapshot bucket:state/talos/.*etcd.age`));
  await succeeds(project.talosStack(["restore", basename(backup), "--identity", "key.txt", "--yes"]));
  await sim.node("cp-1").replaceMachine();
  const recovery = sim.journal.fromNow();
  await succeeds(project.talosStack(["recover", backup, "--identity", "key.txt", "--yes"]));
  expect(recovery.changes()).toEqual(["apply cp-1", "bootstrap cp-1"]);

  const [controlPlane, worker] = sim.nodes.map(({ address }) => address);
  const targets = [`--nodes=${controlPlane}`, `--control-plane-nodes=${controlPlane}`, `--worker-nodes=${worker}`];
  const rotate = ["rotate-ca", "--dry-run=false", "--kubernetes=false", "--output=talosconfig", ...targets];
  workspace.expectSecrets(await succeeds(project.talosStack(["talosctl", "--", ...rotate])));
  const journal = sim.journal.fromNow();
  await succeeds(project.talosStack(["secrets", "import", "talosconfig", "--yes"]));
  await project.up();
  expect(journal.changes()).toEqual([]);

  editConfig(sim.node("w-1"), ([main]) => (main.machine.nodeLabels.zone = "b"));
  const { code, stdout } = await project.talosStack(["diff", "--json"]);
  const { nodes, remedy } = JSON.parse(stdout);
  expect({ code, nodes }).toMatchObject({
    code: 3,
    nodes: [{ state: "matches" }, { changes: [{ lines: ["- b", "+ a"] }] }],
  });
  expect(remedy.command).toMatch(/^npx --no-install talos-stack repair --stack \S+$/);
  await succeeds(project.talosStack(["repair", "--yes"]));
  expect(journal.changes()).toEqual(["apply w-1"]);

  const rotateCa = () => project.talosStack(["rotate-ca", "--only=talos", "--yes"]);
  expect(await rotateCa()).toMatchObject({ code: 2, stderr: expect.stringContaining("user-data needs ignoreChanges") });
  const userData = 'consumer("user-data", configs.worker';
  project.write({
    "index.ts": project.read("index.ts").replace(userData, `${userData}, { ignoreChanges: ["stdin", "triggers"] }`),
  });
  await project.up();
  await succeeds(rotateCa());
  const afterRotation = sim.journal.fromNow();
  expect((await project.up()).output).not.toContain("ERASES");
  expect(afterRotation.changes()).toEqual([]);
  await succeeds(project.talosStack(["diff"]));
  expect(workspace.leaks([...secrets, ...secretsOf(sim)])).toEqual([]);
});
