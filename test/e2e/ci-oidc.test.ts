import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { succeeds, workspaceForTest } from "../support";

const jwtPart = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");
const ID_TOKEN = `${jwtPart({ alg: "RS256", typ: "JWT" })}.${jwtPart({ aud: "urn:pulumi:org:acme" })}.c2lnbmF0dXJl`;
const ACCESS_TOKEN = "the-exchanged-access-token";

it.each([
  ["its ID token", ["--organization", "acme"], { PULUMI_OIDC_TOKEN: ID_TOKEN }],
  ["an access token", ["--stack", "acme/prod"], { PULUMI_ACCESS_TOKEN: ACCESS_TOKEN }],
])("signs a job in to a Pulumi service with %s, and leaves no token on the runner", async (_, more, env) => {
  const requests: { url?: string; authorization?: string; body: string }[] = [];
  const answers: Record<string, object> = {
    "/api/oauth/token": { access_token: ACCESS_TOKEN, token_type: "token", expires_in: 21600 },
    "/api/user": { githubLogin: "acme", organizations: [{ githubLogin: "acme" }] },
  };
  const service = createServer(async (request, response) => {
    requests.push({ url: request.url, authorization: request.headers.authorization, body: await text(request) });
    const answer = answers[request.url!];
    response.writeHead(answer ? 200 : 404).end(JSON.stringify(answer ?? { code: 404, message: "not found" }));
  });
  await once(service.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void service.close());
  const backend = `http://127.0.0.1:${(service.address() as AddressInfo).port}`;

  const workspace = workspaceForTest();
  const flags = ["--ci", "gitlab", "--backend", backend, ...more];
  await succeeds(workspace.generator(["lab", "--yes", "--no-install", ...flags]));
  // This service has no stacks, so the job ends when it asks for its own.
  const { output } = await workspace.run("bash", ["lab/sdks/talos-stack-ci/job.sh", "backup", "prod"], { env });

  if ("PULUMI_OIDC_TOKEN" in env)
    expect(requests.find(({ url }) => url === "/api/oauth/token")?.body, output).toContain(ID_TOKEN);
  expect(requests).toContainEqual({
    url: "/api/stacks/acme/lab/prod",
    authorization: `token ${ACCESS_TOKEN}`,
    body: "",
  });
  expect(workspace.leaks([ID_TOKEN, ACCESS_TOKEN])).toEqual([]);
});

it("has Pulumi sign in to an S3 bucket with a GitHub job's ID token", async () => {
  const role = "arn:aws:iam::123456789012:role/talos";
  const credentials = `<AccessKeyId>OFTHEROLE</AccessKeyId><SecretAccessKey>${ACCESS_TOKEN}</SecretAccessKey><SessionToken>a</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>`;
  const seen = { audience: "", exchange: {}, signature: "" };
  // One server is GitHub, STS and a bucket that refuses, so the job ends at its first read.
  const cloud = createServer(async (request, response) => {
    const url = new URL(request.url!, "http://127.0.0.1");
    if (url.pathname === "/id-token") {
      seen.audience = url.searchParams.get("audience")!;
      response.end(JSON.stringify({ value: ID_TOKEN }));
    } else if (request.method === "POST") {
      seen.exchange = Object.fromEntries(new URLSearchParams(await text(request)));
      const result = `<AssumeRoleWithWebIdentityResult><Credentials>${credentials}</Credentials></AssumeRoleWithWebIdentityResult>`;
      response.end(`<AssumeRoleWithWebIdentityResponse>${result}</AssumeRoleWithWebIdentityResponse>`);
    } else {
      seen.signature = request.headers.authorization!;
      response.writeHead(403).end();
    }
  });
  await once(cloud.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void cloud.close());
  const url = `http://127.0.0.1:${(cloud.address() as AddressInfo).port}`;

  const workspace = workspaceForTest();
  const backend = `s3://state?region=us-east-1&use_path_style=true&endpoint=${url}`;
  const flags = ["--ci", "github", "--backend", backend, "--backend-role", role];
  await succeeds(workspace.generator(["lab", "--yes", "--no-install", ...flags]));
  const ownSettings = Object.keys(workspace.env).filter((name) => name.startsWith("AWS_"));
  const { output } = await workspace.run("bash", ["lab/sdks/talos-stack-ci/job.sh", "backup", "prod"], {
    env: {
      ...Object.fromEntries(ownSettings.map((name) => [name, undefined])),
      ...{ HOME: workspace.path("tmp"), AWS_ENDPOINT_URL: url, AWS_EC2_METADATA_DISABLED: "true" },
      ...{ ACTIONS_ID_TOKEN_REQUEST_URL: `${url}/id-token?api=2`, ACTIONS_ID_TOKEN_REQUEST_TOKEN: "of-the-job" },
    },
  });

  expect(seen, output).toMatchObject({
    audience: "sts.amazonaws.com",
    exchange: { RoleArn: role, WebIdentityToken: ID_TOKEN },
    signature: expect.stringContaining("Credential=OFTHEROLE/"),
  });
  expect(workspace.leaks([ID_TOKEN, ACCESS_TOKEN])).toEqual([]);
});
