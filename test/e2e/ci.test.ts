// The pipelines' shell steps, as the emitted files spell them, against simulated nodes. The tests build on each other.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { parseEnv } from "node:util";
import { gunzipSync } from "node:zlib";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { treeOf } from "../project/projects";
import { editConfig, simulate, type Simulator, startSimulator } from "../simulator";
import { Project, secretsOf, specFor, succeeds, Workspace } from "../support";
import { commitAll, git } from "../support/git";
import { evaluate, isRun } from "../support/github-workflow";
import { gitlabJobs } from "../support/gitlab-pipeline";
import { startImageFactory } from "../support/image-factory";
import { editProgram, migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { startTalosctlMirror } from "../support/talosctl-mirror";
import { anyTalosctl, pathWith } from "../toolchain";
import { expectPlansToAgree } from "./plans-agree";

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
  await startRepository();
});

/** It is its own remote. */
async function startRepository() {
  project.write({ ".git/info/exclude": "*.md\ntalos-deploy.yml\noutputs\nnode_modules\n" });
  await commitAll(project.directory);
  await git(project.directory, "remote", "add", "origin", project.directory);
}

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

function githubJob(workflow: string, name: string, { approval = "configured", event = "push", ...more } = {}) {
  const context = {
    matrix: { stack },
    vars: { ...mirrors(), TALOS_APPROVAL: approval },
    secrets: { [stack === "lab" ? "PULUMI_CONFIG_PASSPHRASE_LAB" : "PULUMI_CONFIG_PASSPHRASE"]: PASSPHRASE },
    ...more,
  };
  const { jobs } = YAML.parse(project.read(`.github/workflows/talos-${workflow}.yml`));
  const job = jobs[name] ?? jobs[`${name}-${stack}`];
  const steps = job.steps.map((step) => {
    const given = Object.entries<string>({ ...job.env, ...step.env });
    const env = Object.fromEntries(given.map(([key, value]) => [key, evaluate(value, context) ?? ""]));
    return {
      run: step.run,
      env: { ...env, GITHUB_STEP_SUMMARY: "summary.md", GITHUB_OUTPUT: "outputs", GITHUB_EVENT_NAME: event },
      when: (hasPassed: boolean) => isRun(step.if, hasPassed, context),
      keeps: step.with?.path,
    };
  });
  return runSteps(steps, "summary.md");
}

async function githubPlan() {
  project.write({ outputs: "" });
  const job = await passes(githubJob("deploy", "plan"));
  return { ...job, outputs: parseEnv(project.read("outputs")) as Record<string, string> };
}

const githubDeploy = (plan: object, inputs = {}) =>
  githubJob("deploy", "deploy", { inputs, needs: { plan, [`plan-${stack}`]: plan } } as object);

async function githubCheck() {
  await commitAll(project.directory);
  return passes(githubJob("preview", "check"));
}

function gitlabJob(name: string, variables = {}, file = ".gitlab-ci.yml") {
  const { before_script = [], script, artifacts, ...job } = gitlabJobs(project.read(file))[name];
  const secrets = name === "talos-check" ? {} : { PULUMI_CONFIG_PASSPHRASE: PASSPHRASE };
  const env = { ...mirrors(), STACK: stack, ...job.variables, ...variables, ...secrets };
  const lines: string[] = [...before_script, ...script];
  const keeps = artifacts?.paths.find((pattern) => pattern.endsWith(".age"));
  return runSteps(
    [
      ...lines.map((run) => ({ run, env: { ...env, GITHUB_STEP_SUMMARY: undefined } })),
      { keeps, when: (hasPassed) => hasPassed || artifacts?.when === "always" },
    ],
    "talos-summary.md",
  );
}

async function addRecipient(more = {}) {
  const settings = JSON.parse(project.read("talos-stack.json"));
  settings.backup = { recipients: [await identityToRecipient(await generateIdentity())], ...more };
  project.write({ "talos-stack.json": JSON.stringify(settings) });
}

async function passes(running: ReturnType<typeof runSteps>) {
  const job = await running;
  expect(job.code, job.log).toBe(0);
  return job;
}

const [STATE, SNAPSHOT] = ["deploy.json.age", "deploy.etcd.age"];
const patch = (value: string) =>
  project.write({ "patches/worker/a.yaml": `machine: { sysctls: { vm.swappiness: "${value}" } }` });

describe("GitHub", () => {
  it("takes no approval from an environment that nobody set up, unless it was started by hand", async () => {
    const refused = await githubJob("deploy", "approve", { approval: "" });
    expect(refused).toMatchObject({ code: 1, log: expect.stringContaining("required reviewers") });
    await passes(githubJob("deploy", "approve", { approval: "", event: "workflow_dispatch" }));
  });

  it("plans and brings up a new cluster, with the talosctl that it installed", async () => {
    const plan = await githubPlan();
    expect([plan.log, plan.summary]).toEqual([
      expect.stringMatching(/Installed talosctl/),
      expect.stringMatching(/ERASES/),
    ]);
    expect(simulator.journal.contacted()).toEqual([]);
    expect((await passes(githubDeploy(plan))).log).toContain("nothing to back up yet");
    expect(simulator.journal.count("bootstrap")).toBe(1);
  });

  it("has a plan against the deployed commit that agrees with the plan from the state, for random edits", () =>
    expectPlansToAgree(project, stack));

  it("sums up a pull request with the plan first and no values, without a secret or a node", async () => {
    const journal = simulator.journal.fromNow();
    patch(PATCHED_VALUE);
    const { summary, log } = await githubCheck();
    expect(summary).toMatch(
      /^### lab: plan\n\n +Plan for lab[^#]*(add|change) machine\.sysctls[^#]*### lab: check[^]*lab: types/,
    );
    expect(summary + log).not.toContain(PATCHED_VALUE);
    expect(journal.contacted()).toEqual([]);
  });

  let approved: Awaited<ReturnType<typeof githubPlan>>;
  it("shows the approver the plan and what the cluster says, and changes no node", async () => {
    const journal = simulator.journal.fromNow();
    approved = await githubPlan();
    const { summary, log, outputs } = approved;
    expect(summary).toMatch(
      /^### lab: plan\n[^#]*(add|change) machine\.sysctls[^#]*### lab: preview[^]*node-w-1[^]*cluster says/,
    );
    expect(summary + log + gunzipSync(Buffer.from(outputs.plan, "base64"))).not.toMatch(
      new RegExp(`${PATCHED_VALUE}|error`),
    );
    expect([outputs.changes, journal.changes()]).toEqual(["true", []]);
  });

  it("does not deploy without a backup that can leave the runner, and says what to set", async () => {
    const journal = simulator.journal.fromNow();
    expect(await githubDeploy(approved)).toMatchObject({ code: 2, log: expect.stringContaining("recipients") });
    expect(journal.changes()).toEqual([]);
  });

  it("backs up and applies though the upload fails, after which there is nothing to approve", async () => {
    await addRecipient({ destination: "no-such-remote:backups" });
    const journal = simulator.journal.fromNow();
    const { kept, log } = await passes(githubDeploy(approved));
    expect([kept, log]).toEqual([[[SNAPSHOT, STATE], []], expect.stringContaining("its backup was not uploaded")]);
    expect(journal.nodes("apply")).toEqual(["w-1"]);
    expect((await githubPlan()).outputs).toEqual({ changes: "false", plan: "" });
    await addRecipient();
  });

  it("upgrades only with a plan that says so, and keeps the snapshot that the upgrade takes", async () => {
    const spec = YAML.parse(project.read("cluster.lab.yaml"));
    spec.talosVersion = spec.talosVersion.replace(/\d+$/, "99");
    project.write({ "cluster.lab.yaml": YAML.stringify(spec) });
    const journal = simulator.journal.fromNow();
    const unplanned = await githubDeploy(approved, { "skip-backup": true });
    expect([unplanned.code === 0, journal.changes()], unplanned.log).toEqual([false, []]);
    const { kept } = await passes(githubDeploy(await githubPlan(), { "skip-backup": true }));
    expect(kept).toEqual([[STATE], ["before-upgrade.etcd.age"]]);
  });
});

describe("GitLab", () => {
  beforeAll(async () => {
    await succeeds(workspace.generator(["update", "lab", "--ci", "gitlab", "--pull-requests", "preview"]));
  });

  it("sums up a merge request, previews it if asked to, and deploys its plan without a snapshot", async () => {
    const journal = simulator.journal.fromNow();
    const base = { CI_MERGE_REQUEST_DIFF_BASE_SHA: await commitAll(project.directory) };
    patch("2");
    expect((await passes(gitlabJob("talos-check", base))).summary).toMatch(/^### lab: plan[^#]*machine\.sysctls/);
    expect((await passes(gitlabJob("talos-preview"))).summary).toMatch(/config diff[^]*machine\.sysctls/);
    await passes(gitlabJob("talos-plan-lab"));
    const { include, variables } = YAML.parse(project.read("talos-deploy.yml"));
    const { kept } = await passes(gitlabJob("deploy without a snapshot", variables, `.${include[0].local}`));
    expect([journal.nodes("apply"), kept]).toEqual([["w-1"], [[STATE]]]);
  });

  it("fails the drift job for a node that was edited by hand", async () => {
    editConfig(simulator.node("cp-1"), (documents) => void (documents[0].machine.sysctls = { "fs.file-max": "1" }));
    expect(await gitlabJob("talos-drift")).toMatchObject({
      code: 3,
      log: expect.stringMatching(/cp-1[^]*machine\.sysctls/),
    });
  });

  it("fails the backup job of a cluster that is down, and keeps its state", async () => {
    simulator.node("cp-1").powerOff();
    expect(await gitlabJob("talos-backup")).toMatchObject({ code: 1, kept: [["manual.json.age"]] });
  });
});

it("left no secret of the cluster in a log, a summary or a file", () => {
  rmSync(project.path(".talos-stack/.tools"), { recursive: true });
  expect(workspace.leaks([...secretsOf(simulator), PASSPHRASE])).toEqual([]);
});

it("checks, plans, backs up, deploys and asks the nodes for drift in a migrated project", async () => {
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
  await startRepository();
  editProgram(project, ['zone = "a"', 'zone = "b"']);

  const journal = nodes.journal.fromNow();
  expect((await githubCheck()).summary).toMatch(/dev: check\n\n +No remnants/);
  const plan = await githubPlan();
  expect(plan.summary).toMatch(/^### dev: plan\n\n +Plan for dev[^#]*cp-1 +change machine\.nodeLabels\.zone/);
  expect(journal.changes()).toEqual([]);
  expect((await passes(githubDeploy(plan))).kept).toEqual([[SNAPSHOT, STATE], []]);
  expect(journal.nodes("apply")).toEqual(["cp-1"]);
  expect((await passes(githubJob("drift", "drift"))).summary).toMatch(/^### dev: config diff/);
});
