import { expect, it } from "vitest";
import YAML from "yaml";
import { editConfig, simulate } from "../../simulator";
import { succeeds, workspaceForTest } from "../../support";
import { editProgram } from "../../support/migrated-project";
import { OldProject } from "../../support/old-project";
import { BETWEEN_MARKS, CONVERTED, serverProject, serverStack, startCloud } from "../../support/server-stack";
import { CONVERT, editLine, OLD_TALOS, removeServer } from "./edits";

it("converts a component in two stacks, one after the other, and each part of the proof catches its fault", async () => {
  const [dev, prod] = [await simulate({ workers: 1, ...OLD_TALOS }), await simulate({ workers: 1, ...OLD_TALOS })];
  const [workspace, cloud] = [workspaceForTest(), await startCloud(dev, prod)];
  Object.assign(workspace.env, cloud.env);
  const [old, oldProd] = await Promise.all([
    serverStack("component", dev, "dev"),
    serverStack("component", prod, "prod"),
  ]);
  const files = serverProject("component", { dev, prod });
  const project = await OldProject.create(workspace, files, { prod: oldProd.state, dev: old.state });
  const journals = [dev, prod].map((sim) => sim.journal.fromNow());
  await succeeds(project.cli(["migrate", "--yes"]));

  const { stdout } = await succeeds(project.cli(["convert", "--prepare"]));
  expect(stdout).toContain('`spec.nodes["w-1"].address`: address of cloud:index:Server w-1');
  expect(stdout).toContain('`spec.nodes["w-1"].machine`: id of cloud:index:Server w-1');
  expect(YAML.parse(project.read("cluster.prod.yaml"))).toMatchObject({
    endpoint: "from-code",
    nodes: { "cp-1": { address: "from-code" }, "w-1": { address: "from-code" } },
    patches: { all: ["talos/sysctls.yaml"] },
  });
  expect(project.read("talos/sysctls.yaml")).toBe(files["talos/sysctls.yaml"]);
  editProgram(project, [BETWEEN_MARKS, CONVERTED]);
  const [program, spec] = [project.read("index.ts"), project.read("cluster.dev.yaml")];
  const before = await project.everything(["dev"]);

  const only = [...CONVERT, "--stack=dev"];
  editLine(project, "cluster.dev.yaml", /^talosVersion: .*/m, "talosVersion: v1.12.7");
  editConfig(dev.node("w-1"), ([main]) => (main.machine.sysctls["vm.swappiness"] = "1"));
  editProgram(project, ["address: servers[index].address, machine: servers[index].id", "address: addressOf(index)"]);
  const known = JSON.stringify(dev.nodes.map(({ address }) => address));
  editProgram(project, ["const spec =", `const addressOf = (index: number) => ${known}[index];\nconst spec =`]);
  const planted = await project.cli(only);
  expect(planted.code).toBe(2);
  expect(planted.stderr).toMatch(/has drifted[^]*cp-1 runs talos v1\.12\.0, and the spec has v1\.12\.7/);
  expect(planted.stderr).toMatch(/does not render[^]*w-1 differs in [^\n]*machine\.sysctls\.vm\.swappiness/);
  expect(planted.stderr).toMatch(/does not register[^]*w-1 no longer depends on cloud:index:Server w-1/);
  editConfig(dev.node("w-1"), ([main]) => delete main.machine.sysctls["vm.swappiness"]);
  project.write({
    "cluster.dev.yaml": spec,
    "index.ts": program
      .replace("this.kubeconfig = kubeconfig", "this.kubeconfig = kubeconfig.apply((text) => `${text}\\n`)")
      .replace("triggers: [kubeconfig]", "triggers: []"),
  });
  expect(await project.cli(only)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      /replace command:local:Command kubernetes[^]*stack output kubeconfig[^]*state was restored/,
    ),
  });
  project.write({ "index.ts": program });
  expect(await project.everything(["dev"])).toEqual(before);

  expect((await succeeds(project.cli(only))).stdout).toContain("convert --stack prod");
  const later = await project.tryUp("--stack=prod");
  expect(later).toMatchObject({ output: expect.stringContaining("create-talos-stack convert --stack prod") });
  expect((await succeeds(project.cli(CONVERT))).stdout).toMatch(/^Stack prod is converted/);
  expect([...journals.flatMap((journal) => journal.changes()), ...cloud.changes()]).toEqual([]);

  editLine(project, "cluster.prod.yaml", /^talosVersion: v1\.12\.0$/m, "talosVersion: v1.12.7");
  await project.up("--stack=prod");
  expect(journals[1].nodes("upgrade")).toEqual(["cp-1", "w-1"]);
  // As the first update, so the order rests on the entries that the conversion wrote.
  removeServer(project, "dev", "cluster.dev.yaml", "w-1");
  await project.up();
  expect(journals[0].changes()).toContain("reset w-1");
  expect([cloud.changes(), cloud.deletedTooEarly]).toEqual([["delete w-1"], []]);
  expect(await project.outputs()).toEqual({ kubeconfig: old.kubeconfig });
});
