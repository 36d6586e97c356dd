import { chmodSync } from "node:fs";
import { afterEach, describe, expect, it, vi } from "vitest";
import { newSpecText } from "../../../src/project/new-spec";
import { probesOfManifests } from "../../../src/runtime/features/helm/release-gate";
import { loadSpec, readSpec } from "../../../src/runtime/spec/load";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { findHelm } from "../../../src/runtime/tools/helm";
import { offlineSpec, scratchDirectory } from "../site-support";

const REMOTE = { chart: "app", repository: "https://charts.invalid", version: "1.2.3" };
const CHART = { "chart/Chart.yaml": "name: app\n", "chart/templates/a.yaml": "a: 1\n" };

function plans(spec: string, files = {}) {
  const directory = scratchDirectory({ "cluster.yaml": spec, ...files });
  return loadSpec({ directory }).releases.map((release) => planRelease(release, directory));
}

describe("a release in the spec", () => {
  it("takes its name from the chart, and the namespace default", () => {
    const releases = [
      REMOTE,
      { chart: "oci://oci.invalid:5000/a/b", version: "v1.0.0" },
      { chart: "./chart/" },
      { chart: "./my-app-1.0.0-rc.1.tgz" },
    ];
    const planned = plans(offlineSpec({ releases }), { ...CHART, "my-app-1.0.0-rc.1.tgz": "" });
    expect(planned.map(({ namespace, name, chart }) => `${chart.kind} ${namespace}/${name}`)).toEqual([
      "repository default/app",
      "oci default/b",
      "path default/chart",
      "path default/my-app",
    ]);
  });

  it("stores a mode only when it is once", () => {
    const releases = [{}, { mode: "always" }, { mode: "once" }].map((more, at) => ({
      ...REMOTE,
      name: `r${at}`,
      ...more,
    }));
    expect(plans(offlineSpec({ releases })).map((plan) => "mode" in plan && plan.mode)).toEqual([false, false, "once"]);
  });

  it("stores onFailure only when it is keep", () => {
    const releases = [undefined, "undo", "keep"].map((onFailure, at) => ({ ...REMOTE, name: `r${at}`, onFailure }));
    const stored = plans(offlineSpec({ releases })).map((plan) => "onFailure" in plan && plan.onFailure);
    expect(stored).toEqual([false, false, "keep"]);
  });

  it("hands helm its values as they were typed, in order", () => {
    const releases =
      'releases:\n  - chart: ./chart\n    values:\n      - { tag: "1.10", port: 80, on: yes }\n      - more.yaml\n';
    const [{ values }] = plans(offlineSpec() + releases, { ...CHART, "more.yaml": "\uFEFFa: 0644\r\n" }) as [
      ReturnType<typeof planRelease>,
    ];
    expect(values!.map(({ text }) => text)).toEqual(['{ tag: "1.10", port: 80, on: yes }', "a: 0644\n"]);
  });

  it("changes with its chart's files, but not with line ends, stray files or its place in the spec", () => {
    const spec = offlineSpec({ releases: [{ chart: "./chart", values: { a: 1 } }] });
    const original = plans(spec, CHART);
    expect(plans(`# more\n${spec}`, { ...CHART, "chart/Chart.yaml": "name: app\r\n", "chart/.DS_Store": "" })).toEqual(
      original,
    );
    expect(plans(spec, { ...CHART, "chart/templates/a.yaml": "a: 2\n" })).not.toEqual(original);
  });

  it("has all its mistakes reported at once, each with its line", () => {
    const releases = [
      { ...REMOTE, namespace: "My_Apps" },
      { ...REMOTE, version: "^1.2" },
      { chart: "one", version: "1.0.0" },
      { chart: "oci://oci.invalid/two" },
      { chart: "./absent" },
      { chart: "bundle:three" },
      { ...REMOTE, chart: "Four_" },
      { ...REMOTE, values: "values/absent.yaml" },
      { ...REMOTE, values: "values/app" },
      { ...REMOTE, namespce: "a" },
      { ...REMOTE, chart: "--post-renderer=x" },
    ];
    const { problems } = readSpec({ directory: scratchDirectory({ "cluster.yaml": offlineSpec({ releases }) }) });
    const expected = [
      /namespace cannot be "My_Apps"/,
      /version cannot be "\^1.2"/,
      /one has no repository/,
      /two has no version/,
      /no chart at .\/absent/,
      /three needs a bundle/,
      /Four_ cannot be a release's name/,
      /values\/absent.yaml does not exist/,
      /two releases default\/app/,
      /values\/app does not exist/,
      /Unknown key releases\[9\].namespce/,
      /chart cannot be "--post/,
    ];
    expect(problems).toEqual(
      expected.map((pattern) =>
        expect.objectContaining({ line: expect.any(Number), message: expect.stringMatching(pattern) }),
      ),
    );
  });
});

describe("cni: cilium", () => {
  it("is generated with a release that has the values Talos needs", () => {
    const [cilium] = plans(newSpecText({ name: "lab", cni: "cilium" }, { platform: "metal" }));
    expect(cilium).toMatchObject({ name: "cilium", namespace: "kube-system" });
    const { text } = cilium!.values![0]!;
    expect(text).toMatch(/^kubeProxyReplacement: true\nk8sServiceHost: localhost\nk8sServicePort: 7445$/m);
    expect(text).not.toContain("SYS_MODULE");
  });

  it("may stay without that release, once it is handed over", () => {
    expect(plans(offlineSpec({ cni: "cilium" }))).toEqual([]);
  });
});

it("tells which of the spec's probes are about a release's own workloads", () => {
  const probes = [
    { deployment: "apps/web" },
    { daemonSet: "other/agent" },
    { deployment: "apps/later" },
    { daemonSet: "apps/web" },
  ];
  const manifests =
    "---\n---\nkind: Deployment\nmetadata: {name: web}\n---\nkind: DaemonSet\nmetadata: {name: agent, namespace: other}";
  expect(probesOfManifests(probes, manifests, "apps")).toEqual(probes.slice(0, 2));
});

describe("the operator's helm", () => {
  afterEach(() => void vi.unstubAllEnvs());

  it.each([
    [undefined, 0o755, "was not found on PATH"],
    ["echo v3.18.0", 0o644, "is not executable"],
    ["echo v3.9.4+gdbc6d8e", 0o755, "v3.13.0 or later is needed"],
    ["echo hello", 0o755, "does not answer like helm"],
  ])("is refused as %j with mode %i", async (script, mode, message) => {
    const directory = scratchDirectory(script ? { helm: `#!/bin/sh\n${script}\n` } : {});
    if (script) chmodSync(`${directory}/helm`, mode);
    vi.stubEnv("PATH", directory).stubEnv("TALOS_STACK_HELM", "");
    await expect(findHelm()).rejects.toMatchObject({ exitCode: 2, message: expect.stringContaining(message) });
  });
});
