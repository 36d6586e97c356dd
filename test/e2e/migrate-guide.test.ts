import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { unwrapSecrets } from "../../src/runtime/tools/pulumi/state";
import { type Simulator, startSimulator } from "../simulator";
import { CHECKOUT, secretsIn, succeeds, Workspace } from "../support";
import { startImageFactory } from "../support/image-factory";
import { OldProject } from "../support/old-project";
import { referenceStack } from "../support/pulumiverse-state";
import { hasTools } from "../toolchain";

const GUIDE = readFileSync(path.join(CHECKOUT, "docs", "migration.md"), "utf8");
const TUTORIAL = readFileSync(path.join(CHECKOUT, "docs", "first-migration.md"), "utf8");

/** The lines of the `sh` blocks between a heading and the next. */
function commandsUnder(heading: string, page = GUIDE): string[] {
  const section = page.split(/^#+ /m).find((text) => text.startsWith(`${heading}\n`))!;
  const lines = [...section.matchAll(/^ *```sh\n([^]*?)\n *```/gm)].flatMap(([, block]) => block!.split("\n"));
  expect(lines, heading).not.toEqual([]);
  return lines;
}

// Each test goes on from the one before.
describe.runIf(hasTools("pulumi"))("the migration guide, on a running cluster of five whose old plugin is gone", () => {
  let workspace: Workspace;
  let simulator: Simulator;
  let factory: Awaited<ReturnType<typeof startImageFactory>>;
  let reference: Awaited<ReturnType<typeof referenceStack>>;
  let project: OldProject;
  let before: Awaited<ReturnType<OldProject["everything"]>>;
  let journal: ReturnType<Simulator["journal"]["fromNow"]>;

  async function follow(heading: string, page?: string) {
    const results = [];
    for (const line of commandsUnder(heading, page)) results.push(await succeeds(project.run("sh", ["-c", line])));
    return results.map(({ stdout }) => stdout).join("");
  }

  beforeAll(async () => {
    workspace = new Workspace({ watchProcesses: true });
    [simulator, factory] = await Promise.all([startSimulator({ controlPlanes: 3, workers: 2 }), startImageFactory()]);
    reference = await referenceStack({ simulator, stack: "prod", factoryUrl: factory.url });
    project = await OldProject.create(workspace, reference.files, { prod: reference.state });
    before = await project.everything(["prod"]);
    journal = simulator.journal.fromNow();
  });
  afterAll(() => Promise.all([workspace.remove(), simulator.stop(), factory.stop()]));

  it("detects the old provider in the files and in the state", async () => {
    const { code, stdout } = await project.run("sh", ["-c", commandsUnder("Detection")[0]!]);
    expect(code).toBe(3);
    expect(stdout).toMatch(
      /index\.ts:3: [^]*package\.json:\d+: [^]*stack prod: talos:machine\/secrets:Secrets secrets/,
    );
  });

  it("migrates, with the same secrets, credentials and configs", async () => {
    const output = await follow("Migrate", TUTORIAL);
    expect(output).toMatch(
      /convert ConfigurationApply w-2 to [^]*dry run[^]*Stack prod is migrated, and its proof passed/,
    );
    expect(output).not.toContain("allowed:");
    expect(await project.outputs()).toEqual(reference.outputs);
    const state = JSON.stringify(unwrapSecrets(await project.exportState({ showSecrets: true })));
    expect(secretsIn(reference.secrets).filter((secret) => !state.includes(secret))).toEqual([]);
    const steps = project
      .read(".talos-stack/prod/logs/steps.jsonl")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(steps.map(({ phase, outcome }) => `${phase} ${outcome}`)).toEqual([
      "baseline warning",
      ...["backup", "codemod", "install", "rewrite", "import", "proof"].map((phase) => `${phase} success`),
    ]);
    expect(steps[0].cluster).toMatch(/^[0-9a-f]{16}$/);
  });

  it("validates twice over, rests on a second run, and has contacted no node", async () => {
    expect(await follow("Verify", TUTORIAL)).toContain("No remnants");
    await follow("Validation", project.read("MIGRATION.md"));
    expect((await succeeds(project.cli(["migrate"]))).stdout).toMatch(/^Nothing to migrate/);
    expect(journal.contacted()).toEqual([]);
  });

  it("has run the guide's steps with the tutorial's, and commits the runtime but no backup", async () => {
    const shown = (heading: string, page?: string) => commandsUnder(heading, page).map((line) => line.trim());
    expect(shown("Steps")).toEqual(shown("Migrate", TUTORIAL));
    expect(shown("Validation")).toEqual(shown("Verify", TUTORIAL));
    const identity = "[user]\nname = test\nemail = test@example.com\n";
    writeFileSync((workspace.env.GIT_CONFIG_GLOBAL = workspace.path("gitconfig")), identity);

    const output = await follow("Commit", TUTORIAL);

    expect(output).toContain("sdks/talos-stack/package.json");
    expect(output).not.toMatch(/ backups\//);
  });

  it("backs up with the added script", async () => {
    expect(await follow("Backup")).toMatch(/backups\/prod\/\w+-manual\.json/);
    expect((await project.run("git", ["status", "--porcelain"])).stdout).not.toContain("backups");
  });

  it("gets the old state back by a plain import, on which the new code deletes nothing", async () => {
    const migrated = await project.exportState();
    await follow("Rollback by hand");
    await follow("Rollback by hand", project.read("MIGRATION.md"));
    const { code, output } = await project.tryUp();
    expect(code).not.toBe(0);
    expect(output).toMatch(
      /still holds 9 resource\(s\) of the old Talos provider[^]*create-talos-stack migrate --stack prod/,
    );
    const talosEntries = ({ states }: typeof before) =>
      states[0].filter(({ type }: { type: string }) => type.startsWith("talos:"));
    expect(talosEntries(await project.everything(["prod"]))).toEqual(talosEntries(before));
    await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(migrated) }));
  });

  it("rolls back to the same state and the same bytes", async () => {
    expect(await follow("Rollback")).toContain("Rolled back stack prod and the files");
    expect(await project.everything(["prod"])).toEqual(before);
    expect(journal.changes()).toEqual([]);
  });

  it("left no secret in any output, file or process", () => {
    expect(
      workspace.leaks(secretsIn(reference.secrets, reference.outputs.kubeconfig, reference.outputs.talosconfig)),
    ).toEqual([]);
  });
});
