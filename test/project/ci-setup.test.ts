import { chmodSync, existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { CI_TOOLS } from "../../src/project/ci-files";
import { sha256 } from "../../src/runtime/support/json";
import { linkModules } from "../support/checkout";
import { run, succeeds } from "../support/run";
import { startTalosctlMirror } from "../support/talosctl-mirror";
import { exampleProject } from "./projects";

const TALOSCTL = ".talos-stack/.tools/bin/talosctl";

/** A Linux runner whose machine type is up to the test. */
async function runner(answers = {}) {
  const project = await exampleProject({ ci: "github", ...answers });
  const mirror = await startTalosctlMirror("v1.14.1", { "linux-amd64": "for amd64", "linux-arm64": "for arm64" });
  onTestFinished(mirror.stop);
  project.write({
    "bin/uname": '#!/bin/sh\n[ "$1" = -m ] && echo "$MACHINE" || echo Linux',
    "bin/npm": '#!/bin/sh\necho "npm $*"',
    "bin/pulumi": `#!/bin/sh\necho "\${OWN_PULUMI:-${CI_TOOLS.pulumi}}"`,
    "bin/helm": "#!/bin/sh\necho v3.13.0+g1234567",
  });
  linkModules(project.directory);
  for (const name of ["uname", "npm", "pulumi", "helm"]) chmodSync(path.join(project.directory, "bin", name), 0o755);
  const env = {
    PATH: `${project.directory}/bin:${process.env.PATH}`,
    TALOSCTL_MIRROR: mirror.url,
    PULUMI_MIRROR: mirror.url,
    HELM_MIRROR: mirror.url,
    TALOS_RCLONE_MIRROR: mirror.url,
  };
  const setUp = (MACHINE = "x86_64", more = {}, ...args: string[]) =>
    run("bash", ["sdks/talos-stack-ci/setup.sh", ...args], {
      cwd: project.directory,
      env: { ...env, MACHINE, ...more },
    });
  /** Offers an archive that holds `file`, with a list of checksums beside it. */
  const publish = async (folder: string, archive: string, list: string, file: string) => {
    project.write({ [`../${file}`]: archive });
    const cwd = path.dirname(project.directory);
    await succeeds(run("tar", ["-czf", archive, path.dirname(file)], { cwd }));
    const bytes = readFileSync(path.join(cwd, archive));
    mirror.files.set(folder + archive, bytes).set(folder + list, `${sha256(bytes)}  ${archive}\n`);
  };
  return { project, mirror, setUp, publish };
}

it("installs the pinned talosctl for the runner's architecture, and then the dependencies", async () => {
  const { project, setUp } = await runner();
  expect((await setUp()).stdout).toContain("npm ci --ignore-scripts");
  expect(project.read(TALOSCTL)).toBe("for amd64");
  expect(await setUp("aarch64")).toMatchObject({ code: 0 });
  expect(project.read(TALOSCTL)).toBe("for arm64");
  expect(await setUp("riscv64")).toMatchObject({ code: 1, stderr: expect.stringContaining("amd64 or arm64") });
});

it("lets a migrated program's dependencies run their install scripts, and looks for no spec", async () => {
  const { project, setUp } = await runner({ origin: "migrated" });
  project.remove("cluster.yaml");
  expect(await setUp()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^npm ci$/m) });
});

it("refuses a download that differs from the release's checksum, or from the pinned one", async () => {
  const { project, mirror, setUp } = await runner();
  mirror.files.set("talosctl-linux-amd64", "tampered");
  expect(await setUp()).toMatchObject({ code: 1, stderr: expect.stringContaining("sha256sum.txt says") });

  mirror.files.set("sha256sum.txt", `${sha256("tampered")}  talosctl-linux-amd64\n`);
  project.editJson("talos-stack.json", ({ talosctl }) => (talosctl.sha256["linux-amd64"] = sha256("for amd64")));
  expect(await setUp()).toMatchObject({ code: 1, stderr: expect.stringContaining("talos-stack.json says") });
  expect(existsSync(path.join(project.directory, TALOSCTL))).toBe(false);
});

it("says what to set when no version is pinned", async () => {
  const { project, setUp } = await runner();
  project.editJson("talos-stack.json", (settings) => delete settings.talosctl);
  expect(await setUp()).toMatchObject({ code: 1, stderr: expect.stringContaining("Set talosctl.version") });
});

it("installs the pinned Pulumi on a runner that has another, and checks it against a pinned checksum", async () => {
  const { project, setUp, publish } = await runner();
  const archive = `pulumi-${CI_TOOLS.pulumi}-linux-x64.tar.gz`;
  await publish(`/${CI_TOOLS.pulumi}/`, archive, `pulumi-${CI_TOOLS.pulumi.slice(1)}-checksums.txt`, "pulumi/pulumi");
  expect(await setUp("x86_64", { OWN_PULUMI: "v3.100.0" })).toMatchObject({ code: 0 });
  expect(project.read(".talos-stack/.tools/pulumi/pulumi")).toBe(archive);

  project.editJson(
    "talos-stack.json",
    (settings) => (settings.pulumi = { sha256: { "linux-amd64": sha256("other") } }),
  );
  expect(await setUp()).toMatchObject({ code: 1, stderr: expect.stringContaining("talos-stack.json says") });
  expect(existsSync(path.join(project.directory, ".talos-stack/.tools/pulumi"))).toBe(false);
});

it("installs the pinned helm once the spec has a release, and takes another pin", async () => {
  const { project, setUp, publish } = await runner();
  const archive = `helm-${CI_TOOLS.helm}-linux-arm64.tar.gz`;
  project.write({ "cluster.yaml": `${project.read("cluster.yaml")}releases: [{ chart: ./chart }]\n` });
  await publish("/", archive, `${archive}.sha256sum`, "linux-arm64/helm");
  expect(await setUp("aarch64")).toMatchObject({ code: 0 });
  expect(project.read(".talos-stack/.tools/helm/helm")).toBe(archive);

  project.editJson("talos-stack.json", (settings) => (settings.helm = { version: "3.13.0" }));
  expect((await setUp()).stdout).toContain("Using the runner's own helm v3.13.0");
  project.editJson("talos-stack.json", ({ helm }) => (helm.version = "v3.99.0"));
  expect(await setUp()).toMatchObject({ code: 1, stderr: expect.stringContaining("Check the version") });
});

it("installs no Pulumi for a pull request's check", async () => {
  const { setUp } = await runner();
  expect(await setUp("x86_64", { OWN_PULUMI: "v3.100.0" }, "check")).toMatchObject({ code: 0 });
});

it("installs the pinned rclone for a destination, and goes on without one that cannot be had", async () => {
  const { project, mirror, setUp } = await runner();
  project.write({ "bin/unzip": '#!/bin/sh\necho "$4" >"$6/rclone"' });
  chmodSync(path.join(project.directory, "bin/unzip"), 0o755);
  project.editJson("talos-stack.json", (settings) => {
    settings.backup.destination = "s3:backups";
    settings.rclone = { sha256: { "linux-amd64": sha256("a zip") } };
  });
  expect(await setUp()).toMatchObject({ code: 0, stderr: expect.stringContaining("rclone is not installed") });
  const folder = `rclone-${CI_TOOLS.rclone}-linux-amd64`;
  mirror.files.set(`/${CI_TOOLS.rclone}/${folder}.zip`, "a zip");
  expect(await setUp()).toMatchObject({ code: 0, stderr: "" });
  expect(project.read(".talos-stack/.tools/bin/rclone")).toBe(`${folder}/rclone\n`);
});
