import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { dispatch } from "../../../src/runtime/steps/dispatch";
import { sha256OfFile } from "../../../src/runtime/support/files";
import { CHECKOUT, run, secretsIn } from "../../support";
import { useTalosctl } from "../../toolchain";
import { scratch } from "../scratch";
import { SAMPLE, sampleWith } from "../spec/sample";

const talosctl = useTalosctl();

/** With no Pulumi on PATH, since these commands need no stack. */
function talosStack(args, files = {}) {
  const cwd = scratch({ "Pulumi.yaml": "name: lab\n", "cluster.yaml": SAMPLE, ...files });
  const options = { cwd, env: { PATH: cwd, TALOS_STACK_TALOSCTL: talosctl.path } };
  return run(process.execPath, [join(CHECKOUT, "lib/runtime/cli/main.js"), ...args], options).then((result) => ({
    ...result,
    cwd,
  }));
}

it("validate passes a good project", async () => {
  expect(await talosStack(["validate"])).toMatchObject({
    code: 0,
    stdout: "cluster.yaml and its patches are valid for 2 nodes.\n",
  });
});

it("validate reports the spec's and the patches' problems together, and exits 2", async () => {
  const files = {
    "cluster.yaml": sampleWith(["name: lab", "nmae: lab"]),
    "patches/all/a.yaml": "machine:\n  sysctl: {}\n",
  };
  const { code, stdout, stderr } = await talosStack(["validate"], files);
  expect([code, stdout]).toEqual([2, ""]);
  expect(stderr).toMatch(
    /Found 3 problems[^]*cluster.yaml:2: Unknown key nmae.\s+Fix: Did you mean name\?[^]*patches\/all\/a.yaml:2: /,
  );
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(JSON.parse((await talosStack(["validate", "--json"], files)).stdout)).toMatchObject({
    valid: false,
    problems: { length: 3 },
  });
});

it("render prints a node's config as YAML, with every credential masked", async () => {
  const patch = "machine: { registries: { config: { r.example: { auth: { username: me, password: abc } } } } }";
  const { code, stdout, cwd } = await talosStack(["render", "cp-1"], { "patches/all/a.yaml": patch });
  const [main, ...others] = parseAllDocuments(stdout).map((document) => document.toJS());
  expect([code, secretsIn(stdout)]).toEqual([0, []]);
  expect(main.machine).toMatchObject({
    ca: { key: "[secret]" },
    registries: { config: { "r.example": { auth: { username: "me", password: "[secret]" } } } },
  });
  expect(others).toContainEqual(expect.objectContaining({ hostname: "cp-1" }));
  expect(existsSync(join(cwd, "-"))).toBe(false);
  expect(await talosStack(["render", "cp1"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Did you mean cp-1?"),
  });
});

it("doctor describes talosctl, and exits 2 for the tool that is missing", async () => {
  const { code, stdout } = await talosStack(["doctor", "--json"]);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    2,
    {
      talosctl: {
        path: talosctl.path,
        version: talosctl.version,
        sha256: await sha256OfFile(talosctl.path),
        architecture: expect.stringMatching(/64$/),
      },
      pulumi: { error: expect.stringContaining("not found on PATH") },
    },
  ]);
});

it("names the fault in a damaged talos-stack.json", async () => {
  const withSettings = (text) => talosStack(["validate"], { "talos-stack.json": text });
  expect(await withSettings('{"version": 1,')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is not valid JSON"),
  });
  expect((await withSettings('{"version": 1, "talosctl": {"strikt": true}}')).stderr).toContain("Did you mean strict?");
});

it("a Command refuses a request from a newer runtime, and never quotes one that it cannot read", async () => {
  await expect(dispatch("delete", '{"version":2,"operation":"node","stack":"dev"}', undefined)).rejects.toThrow(
    /newer talos-stack.*Nothing was done/,
  );
  await expect(dispatch("create", '{"key":"hunter2"', undefined)).rejects.toThrow(/^(?!.*hunter2).*started by Pulumi/);
});

it("--version prints the runtime's", async () => {
  const { version } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  expect(await talosStack(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n` });
});
