import { expect, it } from "vitest";
import { providersTiedTo } from "../../src/runtime/stack/kubernetes-providers";
import { checkEdits } from "../../src/runtime/stack/plan/edit-checks";
import { MachineConfig } from "../../src/runtime/talos/machine-config";
import { providerInUse } from "../support/kubernetes-provider";

const OLD = "https://10.0.0.1:6443";
const kubeconfig = `clusters: [{ cluster: { server: "${OLD}" } }]`;
const valuesOf = ({ inputs }) => inputs;

it("finds only the providers whose objects a new kubeconfig would delete", () => {
  const resources = [
    ...providerInUse("tied", { kubeconfig }),
    ...providerInUse("pinned", { kubeconfig, clusterIdentifier: "lab" }),
    ...providerInUse("ignoring", { kubeconfig }, { ignoreChanges: ["kubeconfig"] }),
    ...providerInUse("elsewhere", { kubeconfig: kubeconfig.replace("10.0.0.1", "10.9.9.9") }),
    ...providerInUse("ambient", {}),
    providerInUse("unused", { kubeconfig })[0],
  ];
  expect(providersTiedTo(OLD, resources, valuesOf)).toEqual(["tied"]);
});

it.each([
  ["https://10.0.0.9:6443", [], [expect.stringMatching(/replace the Kubernetes provider k8s, and delete/)]],
  ["https://10.0.0.9:6443", ["replace provider k8s"], []],
  [OLD, [], []],
])("judges the endpoint %s with the phrases %j", (endpoint, confirm, messages) => {
  const [before, after] = [OLD, endpoint].map(
    (url) =>
      new MachineConfig(
        `{ version: v1alpha1, machine: { type: controlplane }, cluster: { controlPlane: { endpoint: "${url}" } } }`,
      ),
  );
  const resources = providerInUse("k8s", { kubeconfig });
  const stack = { resources, state: new Map(resources.map(({ urn, outputs }) => [urn, outputs])) };
  const context = { confirm, place: "the spec", reinstall: "", mask: (text) => text, isRunning: true, stack };
  const { problems } = checkEdits(new Map([["cp-1", { before, after, changes: [] }]]), context);
  expect(problems.map(({ message }) => message)).toEqual(messages);
});
