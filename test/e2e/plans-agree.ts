// A property of `plan --against`, for a test that has a real stack of cp-1 and w-1 whose files are committed.
import { rmSync } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, vi } from "vitest";
import YAML from "yaml";
import { planAgainst } from "../../src/runtime/features/against/plan-against";
import { planFromFiles } from "../../src/runtime/stack/plan/from-files";
import { resourcesOf } from "../../src/runtime/tools/pulumi/state";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { PASSPHRASE, sealed } from "../runtime/site-support";
import { type Project, succeeds } from "../support";
import { anyTalosctl } from "../toolchain";

const SECRET_PATCH = "patches/controlplane/secret.yaml.age";
const patched = (role: string, patch: object) => (spec) => ((spec.patches ??= {})[role] ??= []).push(patch);
const onWorker = (keys: object) => (spec) => Object.assign(spec.nodes["w-1"] ?? {}, keys);

/** Nothing contacts these addresses: both plans only read. */
const EDITS: Record<string, (spec: ReturnType<typeof YAML.parse>) => unknown> = {
  "a sysctl": patched("all", { machine: { sysctls: { "vm.swappiness": "7" } } }),
  "an environment variable": patched("worker", { machine: { env: { A: "b" } } }),
  "a label": onWorker({ labels: { rack: "a" } }),
  "a skip": onWorker({ skip: true }),
  "a reset on removal": onWorker({ onRemove: "reset" }),
  "a new address": onWorker({ address: "192.0.2.77" }),
  "a machine key": onWorker({ machine: "other" }),
  "a new worker": (spec) => (spec.nodes["w-9"] = { role: "worker", address: "192.0.2.99" }),
  "a removal": (spec) => delete spec.nodes["w-1"],
  "a rename": (spec) => spec.nodes["w-1"] && (spec.nodes["w-one"] = spec.nodes["w-1"]) && delete spec.nodes["w-1"],
  "a Talos upgrade": (spec) => (spec.talosVersion = spec.talosVersion.replace(/\d+$/, "98")),
  "a Kubernetes upgrade": (spec) => (spec.kubernetesVersion = spec.kubernetesVersion.replace(/\d+$/, "98")),
  "an extension": (spec) => (spec.image = { ...spec.image, extensions: ["siderolabs/iscsi-tools"] }),
  "other subnets": (spec) => (spec.podSubnets = ["10.200.0.0/16"]),
  "staged reboots": (spec) => (spec.rollout = { ...spec.rollout, reboot: "stage" }),
  "a timeout": (spec) => (spec.timeouts = { ...spec.timeouts, drain: "77s" }),
  "a release": (spec) => (spec.releases = [{ chart: "a", repository: "https://charts.invalid", version: "1.0.0" }]),
};

export async function expectPlansToAgree(project: Project, stack: string): Promise<void> {
  vi.stubEnv("TALOS_STACK_TALOSCTL", anyTalosctl().path);
  onTestFinished(() => void vi.unstubAllEnvs());
  const exported = await succeeds(project.pulumi(["stack", "export", "--stack", stack, "--show-secrets"]));
  const resources = resourcesOf(JSON.parse(project.workspace.expectSecrets(exported).stdout));
  const [file, source] = [`cluster.${stack}.yaml`, { stack, directory: project.directory }];
  const deployed = project.read(file);
  const secret = await sealed('machine: { sysctls: { fs.file-max: "9" } }');
  const restore = () => {
    project.write({ [file]: deployed });
    rmSync(project.path(SECRET_PATCH), { force: true });
  };

  const names = fc.shuffledSubarray(Object.keys(EDITS), { minLength: 1, maxLength: 4 });
  const agree = async (edits: string[], hasSecret: boolean) => {
    const spec = YAML.parse(deployed);
    for (const name of edits) EDITS[name](spec);
    project.write({ [file]: YAML.stringify(spec), ...(hasSecret && { [SECRET_PATCH]: secret }) });
    vi.stubEnv("TALOS_STACK_PASSPHRASE", "");
    const fromGit = await planAgainst("HEAD", source);
    vi.stubEnv("TALOS_STACK_PASSPHRASE", PASSPHRASE);
    const fromState = await planFromFiles(await Talosctl.open(project.directory), resources, source);

    const isUnknown = hasSecret && fromState.plan !== undefined;
    expect(fromGit.unknown).toEqual(isUnknown ? [expect.stringContaining(SECRET_PATCH)] : []);
    const known = ({ plan, problems }: typeof fromState) => ({
      ...plan,
      nodes: plan?.nodes.filter(({ name }) => !(isUnknown && name === "cp-1")),
      ...(isUnknown && { batches: undefined }),
      problems,
    });
    expect(known(fromGit)).toEqual(known(fromState));
  };
  const numRuns = Number(process.env.PLAN_RUNS ?? 10);
  await fc.assert(fc.asyncProperty(names, fc.boolean(), agree).afterEach(restore), { seed: 24, numRuns });
}
