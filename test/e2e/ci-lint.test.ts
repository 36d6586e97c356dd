import path from "node:path";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import type { Answers } from "../../src/project/answers";
import { exampleProject, folderAt, scratchFolder } from "../project/projects";
import { CHECKOUT, run, succeeds } from "../support";
import { gitlabJobs } from "../support/gitlab-pipeline";
import { hasTools, pathWith } from "../toolchain";

const VARIANTS: [string, Partial<Answers>, folder: string][] = [
  ["an access token", {}, "."],
  ["OIDC", { organization: "acme", platform: "hcloud", packageManager: "pnpm", stacks: ["a", "other/b"] }, "."],
  ["self-hosted Pulumi", { organization: "acme", backend: "https://pulumi.example.com", packageManager: "bun" }, "."],
  [
    "S3",
    { backend: "s3://a?region=b&c=d", stacks: ["a.1", "b"], runners: ["own lan"], packageManager: "yarn" },
    "my infra/x",
  ],
  [
    "OIDC to S3",
    { backend: "s3://a?region=b", backendRole: "arn:aws:iam::123456789012:role/a", pullRequests: "preview" },
    ".",
  ],
  [
    "OIDC to Google",
    { backend: "gs://a", backendRole: "projects/1/locations/global/workloadIdentityPools/a/providers/b" },
    ".",
  ],
  [
    "a migrated program",
    { origin: "migrated", backend: "file:///state", packageManager: "yarn-berry", branch: "a/b" },
    "x",
  ],
];

async function repositoryWith(answers: Partial<Answers>, folder: string) {
  const repository = folderAt(scratchFolder());
  await succeeds(run("git", ["init"], { cwd: repository.directory }));
  const project = await exampleProject(answers, path.join(repository.directory, folder));
  return { repository, project };
}

async function expectClean(program: "actionlint" | "shellcheck", args: string[], cwd: string, stdin?: string) {
  const { code, output } = await run(program, args, {
    cwd,
    stdin,
    env: { PATH: pathWith("actionlint", "shellcheck") },
  });
  expect({ code, output }).toEqual({ code: 0, output: "" });
}

const SCRIPTS = ["sdks/talos-stack-ci/setup.sh", "sdks/talos-stack-ci/job.sh"];

describe.runIf(hasTools("actionlint", "shellcheck"))("linted pipelines", () => {
  it("include this repository's own", () =>
    expectClean(
      "actionlint",
      [".github/workflows/test.yml", ".github/workflows/release.yml", ".github/workflows/real-machines.yml"],
      CHECKOUT,
    ));

  it.each(VARIANTS)(
    "GitHub with %s: clean, with few permissions, and secrets only where needed",
    async (_, answers, folder) => {
      const { repository, project } = await repositoryWith({ ...answers, ci: "github" }, folder);
      await expectClean("actionlint", [], repository.directory);
      await expectClean("shellcheck", SCRIPTS, project.directory);

      const files = Object.keys(repository.tree()).filter((file) => file.startsWith(".github/workflows/"));
      const workflows = files.map((file) => YAML.parse(repository.read(file)));
      const { start, ...jobs } = Object.assign({}, ...workflows.map((workflow) => workflow.jobs));
      expect([start.permissions, start.environment, start.steps.length]).toEqual([{ actions: "write" }, undefined, 1]);
      const deploys = (answers.stacks ?? ["prod"]).flatMap(() => ["plan", "approve", "deploy"]);
      const kindOf = (id: string) => id.split("-")[0];
      const preview = answers.pullRequests ? ["preview"] : [];
      expect(Object.keys(jobs).map(kindOf)).toEqual(["backup", ...deploys, "drift", "check", ...preview]);
      for (const workflow of workflows)
        expect([workflow.permissions, workflow.on.pull_request_target]).toEqual([{}, undefined]);
      for (const name of Object.keys(jobs)) {
        const { permissions = {}, steps, env, environment } = jobs[name];
        const hasKeys = !["check", "approve"].includes(kindOf(name));
        expect(permissions).toEqual({
          ...(kindOf(name) !== "approve" && { contents: "read" }),
          ...(hasKeys && (answers.organization ?? answers.backendRole) && { "id-token": "write" }),
        });
        if (hasKeys) expect(environment).toBe(`\${{ matrix.stack }}-${name === "preview" ? name : "secrets"}`);
        expect(JSON.stringify([env, steps.filter((step) => !step.run?.includes("job.sh"))])).not.toContain("secrets.");
        for (const step of steps) {
          expect(step.run ?? "").not.toContain("${{");
          if (step.uses) expect(step.uses).toMatch(/@[0-9a-f]{40}$/);
          if (step.uses?.includes("upload")) expect(step.with.path).toMatch(/\*\.age$/);
        }
      }
      for (const id of Object.keys(jobs).filter((name) => name.startsWith("deploy")))
        expect(jobs[id]).toMatchObject({
          concurrency: { group: expect.stringContaining("${{ matrix.stack }}"), "cancel-in-progress": false },
        });
    },
  );

  it.each(VARIANTS)("GitLab with %s: well-formed jobs and clean scripts", async (_, answers, folder) => {
    const { project } = await repositoryWith({ ...answers, ci: "gitlab" }, folder);
    const file = folder === "." ? ".gitlab-ci.yml" : "sdks/talos-stack-ci/gitlab.yml";
    const keywords =
      /^(extends|image|tags|variables|id_tokens|parallel|dependencies|needs|(before_)?script|stage|interruptible|rules|artifacts|timeout|environment|resource_group|inherit|trigger)$/;
    for (const text of [project.read(file), project.read("sdks/talos-stack-ci/gitlab-deploy.yml")]) {
      const jobs = gitlabJobs(text);
      for (const [name, job] of Object.entries(jobs)) {
        expect(Object.keys(job).filter((key) => !keywords.test(key))).toEqual([]);
        for (const need of job.needs ?? []) expect(jobs).toHaveProperty([need.job ?? need]);
        if (job.trigger) {
          const [{ artifact, job: planner }] = job.trigger.include;
          expect(jobs[planner].artifacts.paths).toContain(artifact);
          continue;
        }
        if (!name.endsWith("-check"))
          expect([job.tags, job.id_tokens?.PULUMI_OIDC_TOKEN?.aud]).toEqual([
            answers.runners,
            answers.organization && "urn:pulumi:org:acme",
          ]);
        for (const artifact of job.artifacts?.paths ?? [])
          expect(artifact).toMatch(/(\*\.age|talos-summary\.md|talos-deploy\.yml)$/);
      }
      const lines = Object.values(jobs).flatMap((job) => [...(job.before_script ?? []), ...(job.script ?? [])]);
      await expectClean("shellcheck", ["--shell=sh", "-"], project.directory, ["set -e", ...lines].join("\n"));
    }
    await expectClean("shellcheck", SCRIPTS, project.directory);
  });
});
