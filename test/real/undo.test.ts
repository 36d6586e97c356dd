import { expect } from "vitest";
import YAML from "yaml";
import { succeeds } from "../support/run";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { scenario } from "./scenario";

const { bench, operator, project, step } = await scenario("undo", { controlPlane: "inside" });
const controlPlane = bench.machine(11);
const patch = (document: object) =>
  project.write({ "patches/all/edit.yaml": YAML.stringify({ apiVersion: "v1alpha1", ...document }) });

async function expectUndone(content: object, cause: RegExp) {
  const config = () => operator.talosctl(controlPlane, "get", "machineconfig", "v1alpha1", "-o", "jsonpath={.spec}");
  const before = await config();
  patch(content);
  const { code, output } = await project.tryUp();
  expect(code, output).not.toBe(0);
  expect(output).toMatch(cause);
  expect(output).toContain("has its former one back, and is as healthy as before");
  expect((await config()) === before).toBe(true);
  expect(await operator.kubectl("get", "--raw", "/readyz")).toBe("ok");
}

const swappiness = { kind: "SysctlConfig", params: { "vm.swappiness": "17" } };

step("brings up a control plane, and applies a change that restarts nothing", async () => {
  await operator.generate([
    `--control-plane=cp-1=${controlPlane.address}`,
    ...[`--talos-version=${talosVersions.newer}`, `--kubernetes-version=${kubernetesVersions.newer}`],
  ]);
  await operator.boot(controlPlane);
  await operator.up();
  await operator.useCredentials();
  await operator.readyNodes("cp-1");
  patch(swappiness);
  await operator.up();
  expect(await operator.talosctl(controlPlane, "read", "/proc/sys/vm/swappiness")).toBe("17");
});

step("takes back a kubelet flag that does not exist", () =>
  expectUndone({ kind: "KubeletConfig", extraArgs: { bogus: "true" } }, /kubelet.*unknown flag: --bogus/),
);

step("takes back an admission config that stops the API server", () => {
  const configuration = { defaults: { enforce: "strict" } };
  return expectUndone(
    { kind: "KubeAdmissionControlConfig", name: "PodSecurity", configuration },
    /kube-apiserver keeps crashing.*strict/,
  );
});

step("has nothing to repair once the edit is reverted", async () => {
  patch(swappiness);
  await operator.up();
  await succeeds(project.talosStack(["diff"]));
});
