// What the code of a pull request can reach, read off the generated pipelines.
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { type Answers, resolveAnswers } from "../../src/project/answers";
import { ciFiles } from "../../src/project/ci-files";
import { ciSetupNotes } from "../../src/project/ci-setup-notes";
import { layoutOf } from "../../src/project/layout";
import { isRun } from "../support/github-workflow";
import { gitlabJobs, ruleFor } from "../support/gitlab-pipeline";
import { scratchFolder } from "./projects";

const INSIDE = "inside-lan";
const ROLE = "arn:aws:iam::123456789012:role/talos";
const LOGINS: Partial<Answers>[] = [
  {},
  { organization: "acme" },
  { backend: "s3://state?region=a" },
  { backend: "s3://state?region=a", backendRole: ROLE },
];
const PROJECTS: Partial<Answers>[] = [
  { platform: "hcloud", ciSecrets: ["SOPS_AGE_KEY"] },
  { platform: "proxmox", stacks: ["a", "b"] },
  { origin: "migrated" },
];
const EVERY = LOGINS.flatMap((login) => PROJECTS.map((project) => ({ ...login, ...project })));

function pipelinesOf(given: Partial<Answers>) {
  const answers = resolveAnswers({ runners: [INSIDE], ...given });
  const files = ciFiles(answers, layoutOf(scratchFolder(), answers));
  return files.filter(({ path }) => path.endsWith(".yml")).map(({ path, content }) => [path, String(content)]);
}

/** By job, what it can reach. A pull request starts every event but these, and a push unless that names the branch. */
function reachOnGithub(answers: Partial<Answers>, from = "acme/lab") {
  const github = { repository: "acme/lab", event: { pull_request: { head: { repo: { full_name: from } } } } };
  const jobs = pipelinesOf({ ...answers, ci: "github" }).flatMap(([, text]) => {
    const { on, jobs, ...shared } = YAML.parse(text);
    const isOurs = (event: string) =>
      ["schedule", "workflow_dispatch"].includes(event) || (event === "push" && String(on.push.branches) === "main");
    if (Object.keys(on).every(isOurs)) return [];
    expect(Object.keys(on)).toEqual(["pull_request"]);
    return Object.keys(jobs).flatMap((id) => (isRun(jobs[id].if, true, { github }) ? [[id, jobs[id], shared]] : []));
  });
  const reach = (job, shared) => {
    const text = JSON.stringify([job, shared]);
    const permissions = job.permissions ?? shared.permissions ?? "write-all";
    return [
      /secrets|github\.token/.test(text) && "a secret",
      job.environment && "an environment",
      /write/.test(JSON.stringify(permissions)) && "an ID token",
      job["runs-on"] !== "ubuntu-latest" && "the inside runner",
      job.steps.some((step) => step.uses?.includes("checkout") && step.with?.["persist-credentials"] !== false) &&
        "the job's token",
    ].filter(Boolean);
  };
  return Object.fromEntries(jobs.map(([id, job, shared]) => [id, reach(job, shared)]));
}

/** GitLab keeps protected variables from these pipelines by itself. An unprotected one may have an environment. */
function reachOnGitlab(answers: Partial<Answers>, from = "1") {
  const pipelines = [
    {
      CI_PIPELINE_SOURCE: "merge_request_event",
      CI_MERGE_REQUEST_SOURCE_PROJECT_ID: from,
      CI_MERGE_REQUEST_PROJECT_ID: "1",
    },
    { CI_PIPELINE_SOURCE: "push", CI_COMMIT_BRANCH: "topic" },
  ];
  const [, text] = pipelinesOf({ ...answers, ci: "gitlab" }).find(([path]) => path === ".gitlab-ci.yml")!;
  const started = Object.entries(gitlabJobs(text)).filter(([, job]) => pipelines.some((given) => ruleFor(job, given)));
  const reach = (job) =>
    [
      job.secrets && "a secret",
      job.environment && "an environment",
      job.id_tokens && "an ID token",
      (job.tags ?? job.inherit?.default !== false) && "the inside runner",
      job.trigger && "another pipeline",
    ].filter(Boolean);
  return Object.fromEntries(started.map(([name, job]) => [name.replace("talos-", ""), reach(job)]));
}

describe.each([
  ["GitHub", reachOnGithub, ["a secret", "an environment", "an ID token", "the inside runner"]],
  ["GitLab", reachOnGitlab, ["an environment", "an ID token", "the inside runner"]],
])("a pull request on %s", (_, reachOf, everything) => {
  it("starts only the check, also from a fork, which reaches no secret, ID token or inside runner", () => {
    for (const answers of EVERY)
      expect([reachOf(answers), reachOf(answers, "a fork")]).toEqual([{ check: [] }, { check: [] }]);
  });

  it("reaches them all with --pull-requests preview, unless it is from a fork", () => {
    const answers = { organization: "acme", pullRequests: "preview" } as const;
    expect(reachOf(answers)).toEqual({ check: [], preview: everything });
    expect(reachOf(answers, "a fork")).toEqual({ check: [] });
  });
});

it("tells where the secrets go, and what stays open on a plan without environments", () => {
  const notesOf = (answers: Partial<Answers>) => ciSetupNotes(resolveAnswers(answers)).join("\n");
  expect(notesOf({ ci: "github", stacks: ["a", "b"], runners: [INSIDE] })).toMatch(
    /make a-secrets, b-secrets and let only main deploy[^]*not in the repository's own[^]*PULUMI_ACCESS_TOKEN[^]*without environments[^]*runner group/,
  );
  expect(notesOf({ ci: "gitlab", backend: "s3://a", backendRole: ROLE })).toMatch(
    /as protected and masked[^]*trust only this project's ID tokens for the branch main/,
  );
});
