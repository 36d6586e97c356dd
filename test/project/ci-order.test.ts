import { expect, it } from "vitest";
import YAML from "yaml";
import { isRun } from "../support/github-workflow";
import { gitlabJobs, ruleFor } from "../support/gitlab-pipeline";
import { exampleProject } from "./projects";

const STACKS = ["test", "acme/eu.1", "prod"];

it("GitHub plans, asks and deploys each stack in order, stops at a failure, and can be started by hand", async () => {
  const project = await exampleProject({ ci: "github", stacks: STACKS });
  const workflow = () => YAML.parse(project.read(".github/workflows/talos-deploy.yml"));
  /** The jobs that run, by their names. */
  const started = (event: object, { failing = "", unchanged = "" } = {}) => {
    const ended = {};
    return Object.entries<ReturnType<typeof workflow>>(workflow().jobs).flatMap(([id, job]) => {
      const name = job.name.replace("${{ matrix.stack }}", job.strategy?.matrix.stack);
      const needs = Object.fromEntries([job.needs ?? []].flat().map((need) => [need, ended[need]]));
      // A skipped job skips all that come after it, however far, unless they ask for a status.
      const hasSucceeded = !job.needs || Object.keys(ended).every((earlier) => ended[earlier].result === "success");
      const runs = isRun(job.if, hasSucceeded, { ...event, needs });
      const result = !runs ? "skipped" : name === failing ? "failure" : "success";
      const changes = result === "success" && job.outputs ? String(name !== `plan ${unchanged}`) : "";
      ended[id] = { result, outputs: { changes } };
      return runs ? name : [];
    });
  };
  const whole = (...stacks: string[]) =>
    stacks.flatMap((stack) => ["plan", "approve", "deploy"].map((job) => `${job} ${stack}`));
  const push = { github: { event_name: "push", ref: "refs/heads/main" } };
  const vars = { TALOS_APPROVAL: "manual" };
  const byHand = (stack?: string, ref = "refs/heads/main") => ({
    github: { event_name: "workflow_dispatch", ref },
    inputs: { stack },
    vars,
  });

  expect(started(push)).toEqual(whole("test", "eu.1", "prod"));
  expect(started(push, { unchanged: "eu.1" })).toEqual([...whole("test"), "plan eu.1", ...whole("prod")]);
  for (const [index, failing] of whole("test", "eu.1").entries())
    expect(started(push, { failing })).toEqual(whole("test", "eu.1").slice(0, index + 1));
  expect(started({ ...push, vars })).toEqual(["plan test", "plan eu.1", "plan prod"]);
  const [all, ...alone] = workflow().on.workflow_dispatch.inputs.stack.options;
  expect(started(byHand(all))).toEqual(whole("test", "eu.1", "prod"));
  expect(started(byHand(all), { failing: "deploy test" })).toEqual(whole("test"));
  expect(alone.map((stack) => started(byHand(stack)))).toEqual([whole("test"), whole("eu.1"), whole("prod")]);
  expect(started(byHand("test"), { unchanged: "test" })).toEqual(["plan test"]);
  expect([all, ...alone].flatMap((stack) => started(byHand(stack, "refs/heads/other")))).toEqual([]);

  await project.update({ stacks: ["prod"] });
  const events = [push, { ...push, vars }, byHand()];
  expect(events.map((event) => started(event))).toEqual([whole("prod"), ["plan prod"], whole("prod")]);
});

it.each(["backup", "drift"])("GitHub's %s runs on the deployed branch, whichever has the schedule", async (name) => {
  const project = await exampleProject({ ci: "github", branch: "live/eu" });
  const { jobs } = YAML.parse(project.read(`.github/workflows/talos-${name}.yml`));
  const started = (event_name: string, branch: string) =>
    Object.keys(jobs).filter((id) => isRun(jobs[id].if, true, { github: { event_name, ref: `refs/heads/${branch}` } }));
  expect([started("schedule", "live/eu"), started("workflow_dispatch", "live/eu")]).toEqual([[name], [name]]);
  expect([started("schedule", "main"), started("workflow_dispatch", "topic")]).toEqual([["start"], []]);
  expect(jobs.start.steps[0].run).toMatch(new RegExp(`^gh workflow run talos-${name}.yml --ref '?live/eu'? `));
});

it("GitLab has each stack wait for the one before, and asks only when there is a plan", async () => {
  const project = await exampleProject({ ci: "gitlab", stacks: STACKS });
  const inPipeline = (file: string, variables: Record<string, string>) =>
    Object.entries(gitlabJobs(project.read(file))).flatMap(([name, job]) => {
      const rule = ruleFor(job, variables);
      const start = rule?.when === "manual" ? (rule.allow_failure ? ", if wanted" : ", when approved") : "";
      const after = (job.needs ?? []).map((need) => ` after ${need.job ?? need}`).join("");
      return rule ? `${name}${after}${start}`.replace(/talos-|-2-/g, "") : [];
    });
  expect(inPipeline(".gitlab-ci.yml", { CI_PIPELINE_SOURCE: "push", CI_COMMIT_BRANCH: "main" })).toEqual([
    ...["plan-test", "deploy-test after plan-test"],
    ...["plan-eu-1 after deploy-test", "deploy-eu-1 after plan-eu-1"],
    ...["plan-eu-1 alone, if wanted", "deploy-eu-1 alone after plan-eu-1 alone"],
    ...["plan-prod after deploy-eu-1", "deploy-prod after plan-prod"],
    ...["plan-prod alone, if wanted", "deploy-prod alone after plan-prod alone"],
  ]);
  const child = (TALOS_PLAN: string) => inPipeline("sdks/talos-stack-ci/gitlab-deploy.yml", { TALOS_PLAN });
  expect(child("H4sI")).toEqual(["deploy, when approved", "deploy without a snapshot, if wanted"]);
  expect(child("")).toEqual(["no changes"]);

  const scheduled = (CI_PIPELINE_SCHEDULE_DESCRIPTION: string) =>
    inPipeline(".gitlab-ci.yml", {
      CI_PIPELINE_SOURCE: "schedule",
      CI_COMMIT_BRANCH: "main",
      CI_PIPELINE_SCHEDULE_DESCRIPTION,
    });
  expect(["Daily", "Hourly, drift only", "Backup only"].map(scheduled)).toEqual([
    ["drift", "backup"],
    ["drift"],
    ["backup"],
  ]);
});

it("GitLab needs no pipeline variable, and passes none on", async () => {
  const project = await exampleProject({ ci: "gitlab", stacks: STACKS });
  const jobs = Object.values(gitlabJobs(project.read(".gitlab-ci.yml")));
  const read = jobs.flatMap((job) => JSON.stringify([job.rules, job.script]).match(/(?<=\$\{?)\w+/g) ?? []);
  expect([...new Set(read)].filter((name) => !name.startsWith("CI_"))).toEqual(["STACK"]);
  const triggers = jobs.filter((job) => job.trigger).map(({ variables, inherit }) => [variables, inherit.variables]);
  expect(triggers).toEqual(Array(5).fill([undefined, false]));
});

it.each([
  ["stages: [.pre, lint, build, release, .post]\njob: { script: [!reference [.a, script]] }", "lint", "release"],
  ["\uFEFFspec: { inputs: {} }\r\n---\r\nstages: [build, test, deploy, notify]\r\n", "test", "deploy"],
  ["job: { script: [make] }", "test", "deploy"],
  ["stages: [", "test", "deploy"],
])("GitLab uses the stages that the including file has, in %j", async (own, check, deploy) => {
  const project = await exampleProject();
  project.write({ ".gitlab-ci.yml": own });
  await project.update({ ci: "gitlab" });
  const jobs = Object.values(gitlabJobs(project.read("sdks/talos-stack-ci/gitlab.yml")));
  expect(jobs.map(({ stage }) => stage)).toEqual([check, deploy, deploy, check, check]);
});
