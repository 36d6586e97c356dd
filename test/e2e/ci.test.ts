// The pipelines' shell steps, as the emitted files spell them, against simulated nodes. The tests build on each other.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { treeOf } from "../project/projects";
import { editConfig, simulate, type Simulator, startSimulator } from "../simulator";
import { Project, secretsOf, specFor, succeeds, Workspace } from "../support";
import { evaluate, isRun } from "../support/github-workflow";
import { startImageFactory } from "../support/image-factory";
import { editProgram, migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { startTalosctlMirror } from "../support/talosctl-mirror";
import { anyTalosctl, pathWith } from "../toolchain";

const PASSPHRASE = "the lab stack's own";
const PATCHED_VALUE = "987654";

let workspace: Workspace;
let simulator: Simulator;
let project: Project;
let mirror: Awaited<ReturnType<typeof startTalosctlMirror>>;
let stack = "lab";
let isSetUp = false;

beforeAll(async () => {
  workspace = new Workspace();
  simulator = await startSimulator({ controlPlanes: 1, workers: 1 });
  const talosctl = anyTalosctl();
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  mirror = await startTalosctlMirror(talosctl.version, { [platform]: readFileSync(talosctl.path) });
  Object.assign(workspace.env, { npm_config_prefer_offline: "true", PULUMI_CONFIG_PASSPHRASE: PASSPHRASE });

  const flags = ["--ci", "github", "--stack", "prod,lab", "--backend", workspace.env.PULUMI_BACKEND_URL!];
  await succeeds(workspace.generator(["lab", "--yes", "--no-install", "--package-manager", "npm", ...flags]));
  project = new Project(workspace, workspace.path("lab"));
  // A job that read cluster.yaml instead would fail, and not dial its example addresses.
  project.write({ "cluster.lab.yaml": YAML.stringify(specFor(simulator)), "cluster.yaml": "nodes: {}" });
  // The mirror has no Pulumi, so the runner's own must be the pinned one.
  const pulumi = { version: (await succeeds(project.pulumi(["version"]))).stdout.trim() };
  project.write({ "talos-stack.json": JSON.stringify({ ...JSON.parse(project.read("talos-stack.json")), pulumi }) });
  await succeeds(project.run("npm", ["install", "--package-lock-only"]));
  await succeeds(project.pulumi(["stack", "init", "lab", "--no-select"]));
});

afterAll(async () => {
  mirror?.stop();
  await simulator?.stop();
  await workspace.remove();
});

interface Step {
  run?: string;
  env?: object;
  /** Whether it runs, given whether all before it passed. */
  when?: (hasPassed: boolean) => boolean;
  /** A pattern of files that it keeps as an artifact. */
  keeps?: string;
}

/** Runs steps on a runner that has Pulumi but no talosctl, backend or passphrase of its own. */
async function runSteps(steps: Step[], summaryFile: string) {
  const bare = { PATH: pathWith("pulumi"), PULUMI_BACKEND_URL: undefined, PULUMI_CONFIG_PASSPHRASE: undefined };
  const job = { code: 0 as number | null, log: "", kept: [] as string[][] };
  for (const leftover of [summaryFile, "backups"]) rmSync(project.path(leftover), { force: true, recursive: true });
  for (const { run, env, keeps, when = Boolean } of steps) {
    if (!when(job.code === 0)) continue;
    if (keeps) job.kept.push(filesMatching(keeps));
    // Every job starts with the same install, so once is enough.
    if (!run || (run.includes("setup.sh") && isSetUp)) continue;
    const { code, output } = await project.run("bash", ["-e", "-c", run], { env: { ...bare, ...env } });
    Object.assign(job, { code, log: job.log + output });
    isSetUp ||= code === 0 && run.includes("setup.sh");
  }
  return { ...job, summary: existsSync(project.path(summaryFile)) ? project.read(summaryFile) : "" };
}

/** Without their times. Every one must be encrypted. */
function filesMatching(pattern: string): string[] {
  const [folder, name] = pattern.split("/**/");
  const matcher = new RegExp(`^${name.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
  const files = existsSync(project.path(folder)) ? Object.entries(treeOf(project.path(folder))) : [];
  const found = files.filter(([file]) => matcher.test(path.basename(file)));
  for (const [, content] of found) expect(content).toMatch(/^age-encryption\.org\/v1/);
  return found.map(([file]) => file.replace(/^.*Z-/, ""));
}

const mirrors = () => ({ TALOSCTL_MIRROR: mirror.url, PULUMI_MIRROR: mirror.url, HELM_MIRROR: mirror.url });

function github(name: string, { approval = "configured", event = "push", inputs = {} } = {}) {
  const context = {
    matrix: { stack },
    vars: { ...mirrors(), TALOS_APPROVAL: approval },
    secrets: { [stack === "lab" ? "PULUMI_CONFIG_PASSPHRASE_LAB" : "PULUMI_CONFIG_PASSPHRASE"]: PASSPHRASE },
    inputs,
  };
  const { jobs } = YAML.parse(project.read(`.github/workflows/talos-${name}.yml`));
  const job = jobs[name] ?? jobs[`${name}-${stack}`];
  const steps = job.steps.map((step) => {
    const given = Object.entries<string>({ ...job.env, ...step.env });
    const env = Object.fromEntries(given.map(([key, value]) => [key, evaluate(value, context) ?? ""]));
    return {
      run: step.run,
      env: { ...env, GITHUB_STEP_SUMMARY: "summary.md", GITHUB_EVENT_NAME: event },
      when: (hasPassed: boolean) => isRun(step.if, hasPassed, context),
      keeps: step.with?.path,
    };
  });
  return runSteps(steps, "summary.md");
}

function gitlab(name: string, variables = {}) {
  const pipeline = YAML.parse(project.read(".gitlab-ci.yml"));
  const { script, artifacts } = pipeline[`talos-${name}`] ?? pipeline[`talos-${name}-${stack}`];
  const env = { ...mirrors(), ...variables, STACK: stack, PULUMI_CONFIG_PASSPHRASE: PASSPHRASE };
  const lines: string[] = [...pipeline[".talos"].before_script, ...script];
  const keeps = artifacts?.paths.find((pattern) => pattern.endsWith(".age"));
  return runSteps(
    [
      ...lines.map((run) => ({ run, env: { ...env, GITHUB_STEP_SUMMARY: undefined } })),
      { keeps, when: (hasPassed) => hasPassed || artifacts?.when === "always" },
    ],
    "talos-summary.md",
  );
}

async function addRecipient() {
  const settings = JSON.parse(project.read("talos-stack.json"));
  settings.backup = { recipients: [await identityToRecipient(await generateIdentity())] };
  project.write({ "talos-stack.json": JSON.stringify(settings) });
}

async function passes(running: ReturnType<typeof runSteps>) {
  const job = await running;
  expect(job.code, job.log).toBe(0);
  return job;
}

const [STATE, SNAPSHOT] = ["manual.json.age", "manual.etcd.age"];
const patch = (value: string) =>
  project.write({ "patches/worker/a.yaml": `machine: { sysctls: { vm.swappiness: "${value}" } }` });

describe("GitHub", () => {
  it("does not deploy through an environment that nobody set up", async () => {
    expect(await github("deploy", { approval: "" })).toMatchObject({
      code: 1,
      log: expect.stringContaining("required reviewers"),
    });
    expect(simulator.journal.contacted()).toEqual([]);
  });

  it("brings up a new cluster when started by hand, with the talosctl that it installed", async () => {
    const { log } = await passes(github("deploy", { approval: "", event: "workflow_dispatch" }));
    expect(log).toMatch(/Installed talosctl[^]*nothing to back up yet/);
    expect(simulator.journal.count("bootstrap")).toBe(1);
  });

  it("sums up a pull request with the changed paths and no values, and changes no node", async () => {
    const journal = simulator.journal.fromNow();
    patch(PATCHED_VALUE);
    const { summary, log } = await passes(github("preview"));
    expect(summary).toMatch(
      /lab: validate[^]*lab: check[^]*lab: plan\n\n +Plan for lab[^#]*(add|change) machine\.sysctls[^#]*### lab: preview[^]*node-w-1[^]*lab: config diff[^]*machine\.sysctls/,
    );
    const plan = (await succeeds(project.talosStack(["plan", "--stack", "lab"]))).stdout;
    expect(summary).toContain(plan.trimEnd().replace(/^/gm, "    "));
    expect(summary + log).not.toContain(PATCHED_VALUE);
    expect(journal.changes()).toEqual([]);
  });

  it("does not deploy without a backup that can leave the runner, and says what to set", async () => {
    const journal = simulator.journal.fromNow();
    expect(await github("deploy")).toMatchObject({ code: 2, log: expect.stringContaining("recipients") });
    expect(journal.changes()).toEqual([]);
  });

  it("backs up and then applies on a merge, after which there is no drift", async () => {
    await addRecipient();
    const journal = simulator.journal.fromNow();
    expect((await passes(github("deploy"))).kept).toEqual([[SNAPSHOT, STATE], []]);
    expect(journal.nodes("apply")).toEqual(["w-1"]);
    await passes(github("drift"));
  });

  it("keeps the state without a snapshot when told to, and the snapshot that an upgrade takes", async () => {
    const spec = YAML.parse(project.read("cluster.lab.yaml"));
    spec.talosVersion = spec.talosVersion.replace(/\d+$/, "99");
    project.write({ "cluster.lab.yaml": YAML.stringify(spec) });
    const { kept } = await passes(github("deploy", { event: "workflow_dispatch", inputs: { "skip-backup": true } }));
    expect(kept).toEqual([[STATE], ["before-upgrade.etcd.age"]]);
  });
});

describe("GitLab", () => {
  beforeAll(async () => void (await succeeds(workspace.generator(["update", "lab", "--ci", "gitlab"]))));

  it("sums up a merge request, and deploys it without a snapshot when told to", async () => {
    const journal = simulator.journal.fromNow();
    patch("2");
    expect((await passes(gitlab("preview"))).summary).toContain("machine.sysctls");
    const { kept } = await passes(gitlab("deploy", { SKIP_BACKUP: "true" }));
    expect([journal.nodes("apply"), kept]).toEqual([["w-1"], [[STATE]]]);
  });

  it("fails the drift job for a node that was edited by hand", async () => {
    editConfig(simulator.node("cp-1"), (documents) => void (documents[0].machine.sysctls = { "fs.file-max": "1" }));
    expect(await gitlab("drift")).toMatchObject({ code: 3, log: expect.stringMatching(/cp-1[^]*machine\.sysctls/) });
  });

  it("fails the backup job of a cluster that is down, and keeps its state", async () => {
    simulator.node("cp-1").powerOff();
    expect(await gitlab("backup")).toMatchObject({ code: 1, kept: [[STATE]] });
  });
});

it("left no secret of the cluster in a log, a summary or a file", () => {
  rmSync(project.path(".talos-stack/.tools"), { recursive: true });
  expect(workspace.leaks([...secretsOf(simulator), PASSPHRASE])).toEqual([]);
});

it("previews, backs up, deploys and finds no drift in a migrated project", async () => {
  const [nodes, factory] = await Promise.all([simulate({ controlPlanes: 1, workers: 0 }), startImageFactory()]);
  onTestFinished(() => factory.stop());
  const reference = await referenceStack({ simulator: nodes, factoryUrl: factory.url });
  rmSync(project.directory, { recursive: true });
  project = await migratedProject(workspace, reference.files["index.ts"], reference.state);
  stack = "dev";
  const flags = ["--ci", "github", "--backend", workspace.env.PULUMI_BACKEND_URL!, "--no-install"];
  await succeeds(workspace.generator(["update", "lab", ...flags, "--force"]));
  // In place of the install, which test/project/ci-setup.test.ts runs.
  mkdirSync(project.path(".talos-stack/.tools/bin"), { recursive: true });
  symlinkSync(anyTalosctl().path, project.path(".talos-stack/.tools/bin/talosctl"));
  isSetUp = true;
  await addRecipient();
  editProgram(project, ['zone = "a"', 'zone = "b"']);

  const journal = nodes.journal.fromNow();
  const { summary } = await passes(github("preview"));
  expect(summary).toMatch(/dev: check[^]*dev: plan\n\n +Plan for dev[^#]*cp-1 +change machine\.nodeLabels\.zone/);
  expect(journal.changes()).toEqual([]);
  expect((await passes(github("deploy"))).kept).toEqual([[SNAPSHOT, STATE], []]);
  expect(journal.nodes("apply")).toEqual(["cp-1"]);
  await passes(github("drift"));
});
