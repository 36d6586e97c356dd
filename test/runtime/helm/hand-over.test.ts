import { expect, it } from "vitest";
import { KubernetesApi } from "../../../src/runtime/tools/kubernetes/api";
import { releaseOwners, releasesOfArgo, releasesOfFlux } from "../../../src/runtime/tools/kubernetes/gitops";

const metadata = { name: "web", namespace: "gitops" };

it.each([
  ["its own name and namespace", {}, ["gitops/web"]],
  ["empty keys", { releaseName: "", targetNamespace: "", storageNamespace: "" }, ["gitops/web"]],
  ["a release name", { releaseName: "shop", suspend: true }, ["gitops/shop"]],
  ["a target, which prefixes the name", { targetNamespace: "apps" }, ["apps/apps-web", "gitops/apps-web"]],
  ["all three keys", { releaseName: "web", targetNamespace: "apps", storageNamespace: "apps" }, ["apps/web"]],
  ["another cluster", { kubeConfig: { secretRef: { name: "edge" } } }, []],
])("knows the release of a HelmRelease with %s", (_title, spec, ids) => {
  expect(releasesOfFlux({ metadata, spec })).toEqual(ids);
});

it("shortens a long name as Flux does", () => {
  const nameOf = (name: string) => releasesOfFlux({ metadata: { name, namespace: "a" } });
  expect(nameOf("x".repeat(53))).toEqual([`a/${"x".repeat(53)}`]);
  // From sha256sum.
  expect(nameOf("x".repeat(54))).toEqual([`a/${"x".repeat(40)}-45f316e10b2c`]);
});

const destination = { server: "https://kubernetes.default.svc", namespace: "apps" };

it.each([
  ["a chart", { source: { chart: "nginx" } }, {}, ["apps/web"]],
  ["a release name", { source: { path: "web", helm: { releaseName: "shop" } } }, {}, ["apps/shop"]],
  ["a chart in git", { source: { path: "web" } }, { sourceType: "Helm" }, ["apps/web"]],
  ["plain manifests", { source: { path: "web" } }, { sourceType: "Directory" }, []],
  [
    "several sources",
    { source: { chart: "ignored" }, sources: [{ ref: "values" }, { chart: "a", helm: { releaseName: "shop" } }] },
    { sourceTypes: ["Directory", "Helm"] },
    ["apps/shop"],
  ],
  ["Helm's own namespace", { source: { chart: "a", helm: { namespace: "other" } } }, {}, ["other/web"]],
  [
    "the cluster by name",
    { source: { chart: "a" }, destination: { name: "in-cluster", namespace: "b" } },
    {},
    ["b/web"],
  ],
  ["another cluster", { source: { chart: "a" }, destination: { name: "edge", namespace: "apps" } }, {}, []],
])("knows the releases of an Application with %s", (_title, spec, status, ids) => {
  expect(releasesOfArgo({ metadata, spec: { destination, ...spec }, status })).toEqual(ids);
});

it.each(["/apis", "/apis/argoproj.io/v1", "/apis/argoproj.io/v1/applications"])(
  "does not take a failed read of %s for a release without an owner",
  async (failing) => {
    const answers = {
      "/apis": { groups: [{ name: "argoproj.io", preferredVersion: { version: "v1" } }] },
      "/apis/argoproj.io/v1": { resources: [{ name: "applications" }] },
      "/apis/argoproj.io/v1/applications": { items: [] },
    };
    const api = new KubernetesApi("https://unused.invalid", { ca: "", crt: "", key: "" });
    api.call = async (_method, path) => ({ status: 200, data: answers[path.split("?")[0]], message: "" });
    expect(await releaseOwners(api)).toEqual(new Map());
    answers[failing] = {};
    await expect(releaseOwners(api)).rejects.toThrow(`GET ${failing} gave no list`);
  },
);
