import { rmSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { succeeds, Workspace, writeFiles } from "../support";
import { editProgram } from "../support/migrated-project";
import { OldProject } from "../support/old-project";
import { referenceStack } from "../support/pulumiverse-state";
import { hasTools, talosctlVersions } from "../toolchain";

const MIGRATE = ["migrate", "--yes", "--stack", "prod"];
const STACKS = ["prod", "next"];
const LOCKS = "backend/.pulumi/locks/organization/lab/prod";

// Each test goes on from the one before. Nothing listens on the nodes' addresses.
describe.runIf(hasTools("pulumi", "talosctl-older"))("a migration that meets trouble", () => {
  let workspace: Workspace;
  let project: OldProject;
  let before: Awaited<ReturnType<OldProject["everything"]>>;

  async function expectRefusal(message: RegExp, args = MIGRATE, env = {}) {
    const { code, stderr } = await project.cli(args, { env });
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(message) });
  }
  const importProd = (state: object) => succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(state) }));
  /** The lock that an import holds while it writes, in the name of the shell that is about to be killed. */
  const takeLock = () => `mkdir -p '${workspace.path(LOCKS)}'
node -p 'JSON.stringify({ pid: process.ppid, hostname: require("os").hostname(), timestamp: new Date() })' > '${workspace.path(LOCKS)}/1.json'`;

  beforeAll(async () => {
    workspace = new Workspace();
    const [prod, next] = await Promise.all([
      referenceStack({ stack: "prod" }),
      referenceStack({ stack: "next", version: "0.6.1", clientDays: -5 }),
    ]);
    project = await OldProject.create(workspace, prod.files, { next: next.state, prod: prod.state });
    before = await project.everything(STACKS);
  });
  afterAll(() => workspace.remove());

  it("refuses a missing answer, an unknown stack and a wrong passphrase", async () => {
    await expectRefusal(/Migrate stack next and stack prod\?.*--yes/, ["migrate"]);
    await expectRefusal(/no stack prd\. The stacks are: next, prod/, ["migrate", "--stack", "prd"]);
    await expectRefusal(/passphrase is wrong for stack prod/, MIGRATE, { PULUMI_CONFIG_PASSPHRASE: "wrong" });
  });

  it("refuses a lock", async () => {
    writeFiles(workspace.path(LOCKS), { "0.json": JSON.stringify({ pid: 1, username: "ci", hostname: "runner" }) });
    await expectRefusal(/locked by ci@runner.*pulumi cancel/);
    rmSync(workspace.path(LOCKS), { recursive: true });
  });

  it.each([
    [
      "pending operations",
      /pending operations.*pulumi refresh/,
      /"resources": \[/,
      '"pending_operations": [{"type": "creating", "resource": {"urn": "urn:pulumi:prod::lab::a:b:C::d", "type": "a:b:C"}}], $&',
    ],
    ["a truncated state", /truncated or damaged/, /"resources": \[[^]*/, ""],
    ["an unknown provider version", /0\.7\.9 are unknown/, /"0\.7\.1"/g, '"0.7.9"'],
    ["a talosctl too old for the contract", /too old for contract v1\.13/, /"0\.7\.1"/g, '"0.8.1"'],
  ])("refuses %s", async (_title, message, from, to) => {
    const checkpoint = "../backend/.pulumi/stacks/lab/prod.json";
    const text = project.read(checkpoint);
    project.write({ [checkpoint]: text.replaceAll(/":(?=\S)/g, '": ').replace(from, to) });
    const older = talosctlVersions().find(({ minor }) => minor === 12)!;
    await expectRefusal(message, MIGRATE, { TALOS_STACK_TALOSCTL: older.path }).finally(() =>
      project.write({ [checkpoint]: text }),
    );
  });

  it("has changed nothing by refusing", async () => {
    expect(await project.everything(STACKS)).toEqual(before);
  });

  it("leaves a state alone that changed since it was read, and restores the files", async () => {
    const original = await project.exportState();
    const changed = structuredClone(original);
    changed.deployment.resources[0].outputs.added = "by a teammate";
    writeFiles(workspace.root, { "changed.json": JSON.stringify(changed) });
    project.intercept("install", 'real "$@" && pulumi stack import --file ../changed.json');
    await expectRefusal(/has changed since it was read[^]*were restored/);
    const { files, states } = await project.everything(STACKS);
    expect([files, states[0][0].outputs.added]).toEqual([before.files, "by a teammate"]);
    await importProd(original);
  });

  it("restores every stack and file when one proof fails, and names what differed", async () => {
    const program = project.read("index.ts");
    editProgram(project, ['const zone = "a"', 'const zone = pulumi.getStack() === "prod" ? "b" : "a"']);
    const edited = await project.everything(STACKS);
    const { code, stderr } = await project.cli(["migrate", "--yes", "--allow-dirty"]);
    expect(code).toBe(1);
    expect(stderr).toMatch(
      /proof of stack prod failed[^]*w-1-talos-apply \(.*machine\.nodeLabels\.zone[^]*were restored/,
    );
    expect(await project.everything(STACKS)).toEqual(edited);
    project.write({ "index.ts": program });
  });

  it("rolls back after a kill, and after a kill of that rollback", async () => {
    await project.killAt(MIGRATE, "stack import", 'real "$@"');
    await expectRefusal(/was interrupted/, [...MIGRATE, "--dry-run"]);
    await project.killAt(["rollback", "--yes"], "stack import", takeLock());
    await succeeds(project.cli(["rollback", "--yes", "--no-install"]));
    expect(await project.everything(STACKS)).toEqual(before);
  });

  it("finishes after a kill at each step", async () => {
    for (const step of [/Backing up/, /Converting the code/]) {
      const running = project.startCli(MIGRATE);
      await running.printed(step);
      await running.kill();
    }
    await project.killAt(MIGRATE, "install", "echo '{\"half' > package-lock.json");
    await project.killAt(MIGRATE, "stack import", takeLock());
    await project.killAt(MIGRATE, "stack import", `real "$@"\n${takeLock()}`);
    // This one is the import that takes the last run back.
    await project.killAt(MIGRATE, "stack import", 'real "$@"');
    await project.killAt(MIGRATE, "preview");
    const { stdout, stderr } = await succeeds(project.cli(MIGRATE));
    expect(stderr).toContain("was interrupted");
    expect(stdout).toMatch(/Stack prod is migrated[^]*If next still use/);
    expect((await project.everything(["next"])).states[0]).toEqual(before.states[1]);
  });

  it("migrates the other stack later, with its own defaults and an expired certificate", async () => {
    const { stdout } = await succeeds(project.cli(["migrate", "--yes"]));
    expect(stdout).toMatch(/Stack next is migrated[^]*certificate/);
    const { migrated } = JSON.parse(project.read("talos-stack.json"));
    expect([migrated.prod.kubernetesVersion, migrated.next.kubernetesVersion]).toEqual(["v1.35.0", "v1.34.0"]);
    expect(project.read("MIGRATION.md")).toMatch(/`prod` \| 0\.7\.1[^]*`next` \| 0\.6\.1/);
  });

  it("rolls back all stacks or none", async () => {
    const state = await project.exportState({ showSecrets: true });
    await project.initStack("later");
    const copy = JSON.stringify(state).replaceAll("urn:pulumi:prod::", "urn:pulumi:later::");
    await importProd(JSON.parse(copy));
    await expectRefusal(/Stack later runs on talos-stack.*Nothing was changed/, ["rollback", "--yes"]);
    await succeeds(project.pulumi(["stack", "rm", "later", "--force", "--yes"]));
    await succeeds(project.pulumi(["stack", "select", "prod"]));
    await expectRefusal(/passphrase is wrong/, ["rollback", "--yes"], { PULUMI_CONFIG_PASSPHRASE: "wrong" });

    state.deployment.resources.push({
      urn: "urn:pulumi:prod::lab::lab:index:Thing::new",
      type: "lab:index:Thing",
      custom: false,
    });
    await importProd(state);
    const { stderr } = await succeeds(project.cli(["rollback", "--yes"]));
    expect(stderr).toMatch(/Stack prod has changed since the migration.*\n {2}added {2}lab:index:Thing new/);
    expect(await project.everything(STACKS)).toEqual(before);
  });
});
