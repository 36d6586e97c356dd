import { describe, expect, it } from "vitest";
import { wouldChange } from "../../../src/runtime/operations/gates/taken-over";
import { trySyncManifests } from "../../../src/runtime/operations/manifests";
import { upgradeKubernetes } from "../../../src/runtime/operations/upgrade-kubernetes";
import { addToManifestNote } from "../../../src/runtime/tools/kubernetes/manifest-note";
import { editConfig } from "../../simulator";
import { talosctlVersions, useTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { runningCluster } from "./running-cluster";

const INVENTORY = "talos-bootstrap-manifests-inventory";
const newest = talosctlVersions().toSorted((a, b) => b.minor - a.minor)[0]!;

describe.runIf(newest.minor >= 13)("what has left the manifests", () => {
  useTalosctl(newest);

  it("outlasts upgrade-k8s, and goes only with a phrase that names it alone", async () => {
    const c = await runningCluster({ talosVersion: newest.version }, { talosctl: newest });
    const annotations = { "config.k8s.io/owning-inventory": INVENTORY };
    const objects = {
      "_flux-system__Namespace": "/api/v1/namespaces/flux-system",
      "kube-system_cni_apps_DaemonSet": "/apis/apps/v1/namespaces/kube-system/daemonsets/cni",
      default_paint__ConfigMap: "/api/v1/namespaces/default/configmaps/paint",
      default_twin__ConfigMap: "/api/v1/namespaces/default/configmaps/twin",
      "kube-system_twin__ConfigMap": "/api/v1/namespaces/kube-system/configmaps/twin",
    };
    const create = (path: string, more = {}) =>
      c.sim.kubernetesRequest("POST", path.replace(/\/[^/]+$/, ""), {
        metadata: { name: path.split("/").at(-1), annotations },
        ...more,
      });
    for (const path of Object.values(objects)) await create(path);
    const keys = [...Object.keys(objects), "default_gone__ConfigMap"];
    const data = Object.fromEntries(keys.map((key) => [key, ""]));
    await create(`/api/v1/namespaces/kube-system/configmaps/${INVENTORY}`, { data });
    const contents = JSON.stringify({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "paint", namespace: "default" },
      data: { colour: "red" },
    });
    editConfig(c.sim.node("cp-1"), ([main]) => void (main.cluster.inlineManifests = [{ name: "paint", contents }]));
    const missing = async () => {
      const found = await Promise.all(Object.values(objects).map((path) => c.sim.kubernetesRequest("GET", path)));
      return Object.keys(objects).filter((_, index) => found[index]!.code === 404);
    };

    const version = c.sim.node("cp-1").config!.image("kubelet")!.split(":").at(-1)!;
    const upgrade = (confirm: string[]) =>
      upgradeKubernetes(c.cluster(), [targetOf(c.client("cp-1"))], version, policyOf({ confirm }));
    await upgrade([]);
    expect(await missing()).toEqual([]);
    expect(c.printed.join()).toContain(
      "still in Kubernetes: ConfigMap/default/twin, ConfigMap/kube-system/twin, DaemonSet/cni, Namespace/flux-system. ",
    );

    const phrases = ["ConfigMap/paint", "ConfigMap/twin", "ConfigMap/default/twin", "DaemonSet/cni"].map(
      (name) => `prune ${name}`,
    );
    await upgrade(phrases);
    expect(await missing()).toEqual(["kube-system_cni_apps_DaemonSet", "default_twin__ConfigMap"]);

    const paint = objects.default_paint__ConfigMap;
    const byFlux = { metadata: { managedFields: [{ manager: "kustomize-controller" }] }, data: { colour: "blue" } };
    await c.sim.kubernetesRequest("PATCH", paint, byFlux);
    await addToManifestNote(await c.cluster().kubernetes(), { paths: [], dropped: [] });
    const takenOver = /ConfigMap\/paint \(Flux\).*"overwrite manifests"/;
    await expect(upgrade([])).rejects.toThrow(takenOver);
    expect(await trySyncManifests(c.cluster())).toMatchObject({ reason: expect.stringMatching(takenOver) });
    expect((await c.sim.kubernetesRequest("GET", paint)).data).toEqual({ colour: "blue" });
    expect(await trySyncManifests(c.cluster(), undefined, policyOf({ confirm: ["overwrite manifests"] }).plan)).toBe(
      true,
    );
    expect((await c.sim.kubernetesRequest("GET", paint)).data).toEqual({ colour: "red" });
  });
});

it("sees no change in defaults, empty values or the labels of another tool", () => {
  const pod = (image: string, more = {}) => ({ spec: { containers: [{ image, ...more }] } });
  const live = { metadata: { name: "cni" }, ...pod("cni:1", { imagePullPolicy: "Always", cpu: "1" }) };
  expect(wouldChange(pod("cni:1", { tty: false, args: [], cpu: 1, env: null }), live)).toBe(false);
  expect(wouldChange(pod("cni:0"), live)).toBe(true);
  const secret = { data: { key: btoa("one") } };
  expect(["one", "two"].map((key) => wouldChange({ stringData: { key } }, secret))).toEqual([false, true]);
});
