import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { afterEach, describe, expect, it, vi } from "vitest";
import { joinNode } from "../../../src/runtime/features/enrolment/join";
import { TOKEN_FILE, TokenFile } from "../../../src/runtime/features/enrolment/token-file";
import { loadSpec } from "../../../src/runtime/spec/load";
import { filesBelow, findLeaks } from "../../support/leaks";
import { succeeds } from "../../support/run";
import { offlineSpec, scratchDirectory, talosStackIn } from "../site-support";

const NODE = { name: "w-1", address: "127.0.0.3" };
const HOUR = 3_600_000;

async function project(settings = {}) {
  const directory = scratchDirectory({ "cluster.yaml": offlineSpec() });
  const tokens = new TokenFile(directory);
  const { token, record } = await tokens.create({ scope: "worker", creator: "test", lifetimeMs: HOUR, ...settings });
  const join = (more = {}) => joinNode(tokens, { token, node: NODE, ...more });
  /** The attempt must be refused for this reason, and leave every file as it was. */
  const expectRefusal = async (attempt: () => Promise<unknown>, reason: string) => {
    const before = filesBelow(directory);
    await expect(attempt()).rejects.toMatchObject({ exitCode: 2, message: expect.stringContaining(reason) });
    expect(filesBelow(directory)).toEqual(before);
  };
  return { directory, tokens, token, record, join, expectRefusal, nodes: () => loadSpec({ directory }).nodes };
}

afterEach(() => void vi.useRealTimers());

describe("a token", () => {
  it("is refused once it is used, also by a new process", async () => {
    const { directory, token, join, expectRefusal } = await project();
    await join();
    const again = { token, node: { name: "w-2", address: "127.0.0.4" } };
    await expectRefusal(() => joinNode(new TokenFile(directory), again), "was used at");
  });

  it("works from the file of an earlier release, and stays spent when git brings that file back", async () => {
    const { directory, join, expectRefusal } = await project();
    const former = `${directory}/enrolment-tokens.json`;
    renameSync(`${directory}/${TOKEN_FILE}`, former);
    const committed = readFileSync(former);
    await join();
    expect([existsSync(former), readFileSync(`${directory}/.talos-stack/.gitignore`, "utf8")]).toEqual([false, "*\n"]);
    writeFileSync(former, committed);
    await expectRefusal(() => join({ node: { name: "w-2", address: "127.0.0.4" } }), "was used at");
  });

  it("is refused once it is revoked", async () => {
    const { tokens, record, join, expectRefusal } = await project();
    await tokens.revoke(record.id);
    await expectRefusal(join, "was revoked");
  });

  it("is refused once it has expired, and after 24 hours whatever its record says", async () => {
    const { directory, record, join, expectRefusal } = await project();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.parse(record.expiresAt) });
    await expectRefusal(join, "has expired");
    const path = `${directory}/${TOKEN_FILE}`;
    writeFileSync(path, readFileSync(path, "utf8").replace(record.expiresAt, "2999-01-01T00:00:00.000Z"));
    vi.setSystemTime(Date.parse(record.createdAt) + 24 * HOUR);
    await expectRefusal(join, "has expired");
  });

  it("is refused for another role, stack or node than it was made for, and then still works", async () => {
    const { token, join, expectRefusal, nodes } = await project({
      stack: "dev",
      node: { name: "w-1", labels: { zone: "a" } },
    });
    await expectRefusal(() => join({ role: "controlplane" }), "has the scope worker");
    await expectRefusal(() => join({ stack: "prod" }), "is for the stack dev");
    await expectRefusal(() => join({ node: { ...NODE, name: "w-2" } }), "whose name is w-1");
    await expectRefusal(() => join({ node: { ...NODE, labels: { zone: "b" } } }), "whose label zone is a");
    await expectRefusal(
      () => join({ token: token.replace(/.$/, (last) => (last === "0" ? "1" : "0")) }),
      "not one of this project's",
    );
    await expectRefusal(() => join({ token: "" }), "is not a token");
    await join({ token: ` ${token}\r\n`, stack: "organization/lab/dev", node: { ...NODE, labels: { rack: "1" } } });
    expect(nodes()["w-1"]).toMatchObject({ role: "worker", labels: { zone: "a", rack: "1" } });
  });

  it.each([
    [{ name: "cp-1" }, "has a node cp-1 already"],
    [{ address: "127.0.0.2" }, "share the address"],
    [{ name: "w: {x}\n" }, "cannot be a node's name"],
    [{ labels: { zone: "a\nrole: controlplane" } }, "labels.zone cannot be"],
    [{ taints: { gpu: "true" } }, "taints.gpu cannot be"],
  ])("is not spent on the node %j", async (mistake, reason) => {
    const { join, expectRefusal } = await project();
    await expectRefusal(() => join({ node: { ...NODE, ...mistake } }), reason);
    await join();
  });

  it("is not spent when the node's config cannot be made, or the spec is edited meanwhile", async () => {
    const { directory, tokens, token, join } = await project();
    await expect(joinNode(tokens, { token, node: NODE }, () => Promise.reject(new Error("no config")))).rejects.toThrow(
      "no config",
    );
    const edit = async () => writeFileSync(`${directory}/cluster.yaml`, `# mine\n${offlineSpec()}`);
    await expect(joinNode(tokens, { token, node: NODE }, edit)).rejects.toThrow("edited meanwhile");
    await join();
    expect(readFileSync(`${directory}/cluster.yaml`, "utf8")).toMatch(/^# mine/);
  });

  it("is accepted from no file that is damaged, which is left as it is", async () => {
    const { directory, tokens, join, expectRefusal } = await project();
    writeFileSync(`${directory}/${TOKEN_FILE}`, "<<<<<<< HEAD");
    await expectRefusal(join, "is damaged");
    await expectRefusal(() => tokens.create({ scope: "worker", creator: "test", lifetimeMs: HOUR }), "is damaged");
  });
});

describe("the commands", () => {
  it("make a token that is shown once, spend it and list it", async () => {
    const cwd = scratchDirectory({ "cluster.yaml": offlineSpec() });
    const create = [
      "token",
      "create",
      "--scope",
      "control-plane",
      "--ttl",
      "24h",
      "--creator",
      "ops",
      "--stack",
      "dev",
      "--json",
    ];
    const { token, id, createdAt, expiresAt } = JSON.parse((await succeeds(talosStackIn(cwd, create))).stdout);
    expect(Date.parse(expiresAt) - Date.parse(createdAt)).toBe(24 * HOUR);
    const join = [
      "join",
      "cp-2",
      "--address=127.0.0.3",
      "--hostname=two",
      "--label=a=1.10",
      "--taint=b=c:NoSchedule",
      "--taint=d:NoExecute",
    ];
    const joined = await succeeds(talosStackIn(cwd, join, { env: { TALOS_STACK_TOKEN: token } }));
    expect(loadSpec({ directory: cwd }).nodes["cp-2"]).toMatchObject({
      role: "controlplane",
      hostname: "two",
      labels: { a: "1.10" },
      taints: { b: "c:NoSchedule", d: "NoExecute" },
    });
    const { stdout } = await succeeds(talosStackIn(cwd, ["token", "list"]));
    expect(stdout).toMatch(new RegExp(`${id} +controlplane +used +dev +ops .* cp-2`));
    expect(findLeaks([token.slice(13)], { ...filesBelow(cwd), stdout, joined: joined.output })).toEqual([]);
    expect(JSON.parse(readFileSync(`${cwd}/.talos-stack/dev/logs/steps.jsonl`, "utf8"))).toMatchObject({
      phase: "join",
      outcome: "success",
    });
  });

  it.each([
    ["token create --stack=dev --ttl 25h", "from 1s to 24h"],
    ["token create --scope admin", "Use worker or controlplane"],
    ["token revoke 00000000", "no token with this id"],
    ["join w-1 --address 127.0.0.3", "Set TALOS_STACK_TOKEN"],
    ["enroll", "--listen"],
    ["enroll --listen 8443", "not an address and a port"],
  ])("refuse %s", async (line, message) => {
    const result = await talosStackIn(scratchDirectory({ "cluster.yaml": offlineSpec() }), line.split(" "));
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});
