// What job.sh does before it starts Pulumi. A script in Pulumi's place reports what it was given.
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { type Answers, resolveAnswers } from "../../src/project/answers";
import { writeBundle } from "../../src/runtime/features/airgap/write-bundle";
import { linkModules } from "../support/checkout";
import { commitAll, git } from "../support/git";
import { run } from "../support/run";
import { exampleProject, scratchFolder } from "./projects";

const PULUMI = `#!/bin/sh
env | grep -E '^(AWS|AZURE|GOOGLE|PULUMI_CONFIG_PASSPHRASE=|TALOS_GIT)' | sort
for file in $AZURE_FEDERATED_TOKEN_FILE $GOOGLE_APPLICATION_CREDENTIALS $RCLONE_CONFIG; do cat "$file"; done
echo "pulumi $1"
`;
const AZURE = "11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222";
const GOOGLE = "projects/1/locations/global/workloadIdentityPools/ci/providers/git";

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** `folder` is the project's place in a repository, which is its own remote. */
async function runner(answers: Partial<Answers>, folder = ".") {
  const root = path.join(scratchFolder(), "lab");
  if (folder !== ".") await git(path.dirname(root), "init", "--initial-branch=main", root);
  const project = await exampleProject(answers, path.join(root, folder));
  linkModules(project.directory);
  project.write({ ".talos-stack/.tools/pulumi/pulumi": PULUMI });
  chmodSync(path.join(project.directory, ".talos-stack/.tools/pulumi/pulumi"), 0o755);
  await commitAll(root);
  await git(root, "remote", "add", "origin", root);
  const up = (env = {}, stack = "prod") =>
    run("bash", ["sdks/talos-stack-ci/job.sh", "up", stack], {
      cwd: project.directory,
      env: { PATH: process.env.PATH, TALOS_PLAN: gzipSync("{}").toString("base64"), ...env },
    });
  return { root, project, up };
}

it.each([".", "infra/my lab"])(
  "deploys %s only with a plan, and no commit that a change to it has overtaken",
  async (folder) => {
    const { root, project, up } = await runner({ ci: "github" }, folder);
    const refusal = (text: string) => ({ code: 2, stdout: "", stderr: expect.stringContaining(text) });
    const deployed = { code: 0, stdout: "pulumi up\n" };
    expect(await up({ TALOS_PLAN: "" })).toMatchObject(refusal("no plan"));

    const old = await git(root, "rev-parse", "HEAD");
    const afterCommitting = async (file: string) => {
      await git(root, "checkout", "main");
      project.write({ [file]: "later" });
      await commitAll(root);
      await git(root, "checkout", "--detach", old);
      return up({ TALOS_GIT_TOKEN: "of-the-job" });
    };
    if (folder !== ".") expect(await afterCommitting("../other.md")).toMatchObject(deployed);
    expect(await afterCommitting("patches/all/a.yaml")).toMatchObject(refusal(`TALOS_DEPLOY_COMMIT to ${old}`));
    expect(await up({ TALOS_DEPLOY_COMMIT: old })).toMatchObject(deployed);
    await git(root, "remote", "set-url", "origin", path.join(root, "gone"));
    expect(await up()).toMatchObject(refusal("could not be fetched"));
  },
);

it("asks GitHub for the branch with the job's token", async () => {
  const { root, up } = await runner({ ci: "github" });
  const seen: (string | undefined)[] = [];
  const host = await serve(({ headers }, response) => {
    seen.push(headers.authorization);
    response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  });
  await git(root, "remote", "set-url", "origin", `${host}/lab`);
  expect((await up({ TALOS_GIT_TOKEN: "of-the-job" })).output).not.toContain("of-the-job");
  expect(seen).toContain(`Basic ${btoa("x-access-token:of-the-job")}`);
});

it("gives stacks whose names differ only in a mark their own passphrases, and rclone its config", async () => {
  const { up } = await runner({ ci: "gitlab", backend: "file:///state", stacks: ["a.b", "a-b", "c-d"] });
  const env = {
    ...{ PULUMI_CONFIG_PASSPHRASE_A_DOT_B: "1", PULUMI_CONFIG_PASSPHRASE_A_DASH_B: "2" },
    ...{ PULUMI_CONFIG_PASSPHRASE_C_D: "3", TALOS_RCLONE_CONFIG: "[s3]" },
  };
  for (const [index, stack] of ["a.b", "a-b", "c-d"].entries())
    expect((await up(env, stack)).stdout).toBe(`PULUMI_CONFIG_PASSPHRASE=${index + 1}\n[s3]\npulumi up\n`);
});

it("refuses a bucket with no region for CI, and keeps updating a project that has one already", async () => {
  const advice = /names no region[^]*s3:\/\/state\?region=/;
  await expect(exampleProject({ ci: "github", backend: "s3://state" })).rejects.toThrow(advice);
  const project = await exampleProject({ backend: "s3://state" });
  await expect(project.update({ ci: "gitlab" })).rejects.toThrow(advice);
  await project.update({ ci: "gitlab", ciSecrets: ["AWS_REGION"] });
  await project.update({ ciSecrets: [] });
});

it("hands GitHub's ID token to Azure's SDK, asks for no key, and leaves no token behind", async () => {
  const { project, up } = await runner({ ci: "github", backend: "azblob://state", backendRole: AZURE });
  const issuer = await serve(({ url, headers }, response) =>
    response.end(JSON.stringify({ value: `${headers.authorization} ${decodeURIComponent(url!)}\n` })),
  );
  const env = { ACTIONS_ID_TOKEN_REQUEST_URL: `${issuer}/?api=2`, ACTIONS_ID_TOKEN_REQUEST_TOKEN: "of-the-job" };
  const { output } = await up(env);
  expect(output).toMatch(/^AZURE_CLIENT_ID=2222.*\nAZURE_FEDERATED_TOKEN_FILE=.*\nAZURE_TENANT_ID=1111[-1]*\n/);
  expect(output).toContain("Bearer of-the-job /?api=2&audience=api://AzureADTokenExchange\npulumi up");
  expect(existsSync(/TOKEN_FILE=(.*)/.exec(output)![1])).toBe(false);
  expect(project.read(".github/workflows/talos-deploy.yml")).not.toContain("AZURE_STORAGE_KEY");
  expect(await up()).toMatchObject({ code: 2, stderr: expect.stringContaining("id-token: write") });
});

it("describes GitLab's ID token to Google's SDK", async () => {
  const { project, up } = await runner({ ci: "gitlab", backend: "gs://state", backendRole: GOOGLE });
  const { id_tokens } = YAML.parse(project.read(".gitlab-ci.yml"))[".talos"];
  expect(id_tokens).toEqual({ BUCKET_ID_TOKEN: { aud: `https://iam.googleapis.com/${GOOGLE}` } });
  expect(JSON.parse((await up({ BUCKET_ID_TOKEN: "token" })).stdout.split("\n")[1])).toMatchObject({
    type: "external_account",
    audience: `//iam.googleapis.com/${GOOGLE}`,
    credential_source: { file: expect.stringMatching(/\/token$/) },
  });
});

it.each([
  [undefined, AZURE, /needs an s3:/],
  ["s3://state", GOOGLE, /a role's ARN/],
  ["s3://state", "arn:aws:iam::123456789012:role/$(id)", /a role's ARN/],
])("refuses, for the backend %s, the role %s", (backend, backendRole, advice) => {
  expect(() => resolveAnswers({ backend, backendRole })).toThrow(advice);
});

it("fetches a missing air-gap bundle once, and keeps none that is damaged", async () => {
  const { project, up } = await runner({ ci: "github" });
  const airgap = { bundle: "bundles/site.bundle.tar", registry: "http://127.0.9.5:5000", timeServers: [] };
  project.write({ "cluster.yaml": project.read("cluster.yaml") + YAML.stringify({ airgap }) });
  const source = path.join(project.directory, "../source.tar");
  await writeBundle(source, { talosVersion: "", platforms: [], systemImages: [], images: [], charts: [] }, new Map());
  const [whole, asked] = [readFileSync(source), [] as string[]];
  const store = await serve(({ url }, response) => {
    asked.push(url!);
    response.end(url!.startsWith("/cut") ? whole.subarray(0, 700) : whole);
  });

  expect(await up()).toMatchObject({ code: 2, stderr: expect.stringContaining("Set the CI secret TALOS_BUNDLE_URL") });
  const cut = await up({ TALOS_BUNDLE_URL: `${store}/cut?sig=secret-part` });
  expect([cut.code, /secret-part|pulumi up/.test(cut.output)]).toEqual([2, false]);
  for (let job = 0; job < 2; job++)
    expect((await up({ TALOS_BUNDLE_URL: `${store}/site/` })).output).toContain("pulumi up");
  expect(asked).toEqual(["/cut?sig=secret-part", "/site/site.bundle.tar"]);
});
