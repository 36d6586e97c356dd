import { expect, it } from "vitest";
import { simulate } from "../../simulator";
import { succeeds, workspaceForTest } from "../../support";
import { editProgram } from "../../support/migrated-project";
import { OldProject } from "../../support/old-project";
import { BETWEEN_MARKS, CONVERTED, serverProject, serverStack, startCloud } from "../../support/server-stack";
import { CONVERT, editLine, NEWER_PROVIDER, OLD_TALOS, removeServer } from "./edits";

it("converts a program that declares resources inside apply, after a rollback and a kill at each step", async () => {
  const sim = await simulate({ workers: 1, ...OLD_TALOS });
  const [workspace, cloud] = [workspaceForTest(), await startCloud(sim)];
  Object.assign(workspace.env, cloud.env);
  const old = await serverStack("inside apply", sim, "dev", NEWER_PROVIDER);
  const project = await OldProject.create(workspace, serverProject("inside apply", { dev: sim }, NEWER_PROVIDER), {
    dev: old.state,
  });
  const journal = sim.journal.fromNow();
  const { stderr } = await succeeds(project.cli(["migrate", "--yes"]));
  expect(stderr).toContain("Stack dev gets the defaults v1.12, Kubernetes v1.35.0");
  const migrated = await project.everything(["dev"]);
  const edit = () => {
    const consumer = 'new command.local.Command("kubernetes", { stdin: kubeconfig, triggers: [kubeconfig] })';
    editProgram(project, [BETWEEN_MARKS, `${CONVERTED}\nkubeconfig.apply(() => ${consumer});\nexport { kubeconfig };`]);
  };

  await succeeds(project.cli(["convert", "--prepare"]));
  edit();
  await succeeds(project.cli(CONVERT));
  const back = await succeeds(project.cli(["rollback", "--yes"]));
  expect(back.stderr).toMatch(/index\.ts has changed since the conversion was prepared/);
  expect(await project.everything(["dev"])).toEqual(migrated);

  await succeeds(project.cli(["convert", "--prepare"]));
  edit();
  await project.killAt(CONVERT, "--show-sames");
  await project.killAt(CONVERT, "stack import");
  await project.killAt(CONVERT, "--save-plan");
  const dry = await project.cli(["convert", "--dry-run"]);
  expect(dry).toMatchObject({ code: 2, stderr: expect.stringContaining("was interrupted") });
  // This one is the import that takes the last run back.
  await project.killAt(CONVERT, "stack import", 'real "$@"');
  expect((await succeeds(project.cli(CONVERT))).stderr).toContain("Taking it back first");
  expect([...journal.changes(), ...cloud.changes()]).toEqual([]);
  expect((await succeeds(project.cli(CONVERT))).stdout).toMatch(/^Nothing to convert/);
  expect((await succeeds(project.cli(["update"]))).stdout).toBe("Everything is up to date.\n");
  await succeeds(project.talosStack(["diff"]));

  editLine(project, "cluster.yaml", /^talosVersion: v1\.12\.0$/m, "talosVersion: v1.12.7");
  await project.up();
  expect(journal.nodes("upgrade")).toEqual(["cp-1", "w-1"]);
  removeServer(project, "dev", "cluster.yaml", "w-1");
  await project.up();
  expect([cloud.changes(), cloud.deletedTooEarly]).toEqual([["delete w-1"], []]);
  expect(await project.outputs()).toEqual({ kubeconfig: old.kubeconfig });
});
