import { expect } from "vitest";
import YAML from "yaml";
import { succeeds } from "../support/run";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { scenario } from "./scenario";

const { bench, operator, project, step } = await scenario("undo", { controlPlane: "inside" });
const controlPlane = bench.machine(11);
const patch = (document: object) =>
  project.write({ "patches/controlplane/edit.yaml": YAML.stringify({ apiVersion: "v1alpha1", ...document }) });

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

const podSecurity = (defaults: object) => ({
  apiVersion: "v1alpha1",
  kind: "KubeAdmissionControlConfig",
  name: "PodSecurity",
  configuration: { defaults },
});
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

step("waits for the new API server after a change that restarts it", async () => {
  project.write({ "patches/controlplane/warn.yaml": YAML.stringify(podSecurity({ warn: "baseline" })) });
  const containers = async () =>
    (await operator.talosctl(controlPlane, "containers", "--namespace=cri")).match(
      /kube-apiserver:\w{12}(?=.*RUNNING)/g,
    );
  const before = await containers();
  await operator.up();
  expect(await containers()).toEqual([expect.not.stringContaining(before![0])]);
  expect(await operator.kubectl("get", "--raw", "/readyz")).toBe("ok");
});

step("takes back a kubelet flag that does not exist", () =>
  expectUndone({ kind: "KubeletConfig", extraArgs: { bogus: "true" } }, /kubelet.*unknown flag: --bogus/),
);

step("takes back an admission config that stops the API server", () =>
  expectUndone(podSecurity({ enforce: "strict" }), /kube-apiserver keeps crashing.*PodSecurity configuration error/),
);

step("has nothing to repair once the edit is reverted", async () => {
  patch(swappiness);
  await operator.up();
  await succeeds(project.talosStack(["diff"]));
});
