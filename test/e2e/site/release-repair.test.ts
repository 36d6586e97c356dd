// With the real helm and the real kube-apiserver, since both decide what a release's records look like.
import { rmSync } from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import YAML from "yaml";
import { applyRelease } from "../../../src/runtime/features/helm/apply-release";
import { handOverCheck, releaseDrift, repairDescription } from "../../../src/runtime/features/inspect/releases";
import { kubernetesAccess } from "../../../src/runtime/formats/cluster/releases";
import { openSession } from "../../../src/runtime/operations/session";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { releaseSchema } from "../../../src/runtime/spec/releases/schema";
import { provision, simulate } from "../../simulator";
import { workspaceForTest, writeFiles } from "../../support";
import { hasTools, useTalosctl } from "../../toolchain";
import { chartFiles, demoRelease, useHelm } from "./charts";
import { ARGO, defineKind } from "./gitops";

describe.runIf(hasTools("etcd", "kube-apiserver", "helm"))("a release that was changed by hand", () => {
  useTalosctl();

  it("is drift until it is rolled back or repaired, never gets an edited chart, and can be handed over", async () => {
    const workspace = workspaceForTest();
    const simulator = await simulate({ kubernetes: "real" });
    const { secrets, kubeconfig } = await provision(simulator);
    const helm = useHelm(workspace);
    const byHand = (...args: string[]) => helm(...args, "--namespace=apps", "--kubeconfig=by-hand");
    writeFiles(workspace.root, { ...chartFiles("chart", "1.0.0"), "by-hand": kubeconfig });
    for (const [name, value] of Object.entries(workspace.env)) if (name.includes("HELM")) vi.stubEnv(name, value);
    const before = process.cwd();
    process.chdir(workspace.root);
    onTestFinished(() => {
      process.chdir(before);
      vi.unstubAllEnvs();
    });

    const spec = { chart: "./chart", name: "demo", namespace: "apps", values: { greeting: "hi" } };
    const request = {
      ...{ operation: "release", stack: "dev", clusterId: "id", endpoint: simulator.endpoint, probes: [] },
      kubernetesCa: YAML.parse(secrets).certs.k8s,
      release: planRelease(releaseSchema.parse(spec), workspace.root),
    };
    const session = await openSession({ stack: "dev", print: () => {} });
    const record = await applyRelease(request, session, {});
    const drift = () => releaseDrift(kubernetesAccess(request).api, { request, record });
    const repair = () => applyRelease(request, session, { restores: record, description: repairDescription(record) });
    expect(await drift()).toBeUndefined();

    await byHand("upgrade", "demo", "./chart", "--set=greeting=typed");
    expect(await drift()).toMatch(/^is at revision 2, which the stack did not make/);
    await byHand("rollback", "demo", "1");
    expect(await drift()).toBeUndefined();

    await expect(byHand("upgrade", "demo", "./chart", "--set=invalid=true")).rejects.toThrow();
    expect(await drift()).toBe("is failed at revision 4");
    await repair();
    expect(await drift()).toBeUndefined();

    await byHand("uninstall", "demo");
    expect(await drift()).toBe("is not installed");
    writeFiles(workspace.root, { "chart/README.md": "An edit that no up has applied." });
    await expect(repair()).rejects.toThrow("is not the one that the last up deployed");
    rmSync(workspace.path("chart/README.md"));
    await repair();
    expect(await demoRelease(simulator, "apps")).toMatchObject({ greeting: "hi", history: ["1 deployed"] });
    expect(await drift()).toBeUndefined();

    const { api } = kubernetesAccess(request);
    const edited = (more: object) => ({
      ...request,
      release: planRelease(releaseSchema.parse({ ...spec, values: { greeting: "edited" }, ...more }), workspace.root),
    });
    const untouched = { greeting: "hi", history: ["1 deployed"] };
    await defineKind(simulator, { ...ARGO, kind: "Workflow" });
    expect(await handOverCheck(api)({ request, record })).toBeUndefined();
    const applications = await defineKind(simulator, ARGO);
    await applications.create("demo", {
      source: { chart: "demo" },
      destination: { name: "in-cluster", namespace: "apps" },
    });
    expect(await handOverCheck(api)({ request, record })).toContain("managed by Argo CD's Application default/demo");
    const leftAlone = await applyRelease(edited({}), session, { previous: record });
    expect(await demoRelease(simulator, "apps")).toMatchObject(untouched);

    // Without its owner, the edit that was left out is owed.
    await applications.remove("demo");
    const applied = { request: edited({}), record: leftAlone };
    expect(await handOverCheck(api)(applied)).toBeUndefined();
    expect(await releaseDrift(api, applied)).toContain("the last up left it alone");
    await applyRelease(applied.request, session, { restores: leftAlone, description: repairDescription(leftAlone) });
    expect((await demoRelease(simulator, "apps")).greeting).toBe("edited");
    expect(await releaseDrift(api, applied)).toBeUndefined();

    const once = (greeting: string) => edited({ mode: "once", values: { greeting } });
    await applyRelease(once("over one that is there"), session, {});
    expect((await demoRelease(simulator, "apps")).greeting).toBe("edited");
    await byHand("uninstall", "demo");
    const first = await applyRelease(once("hi"), session, {});
    await applyRelease(once("later"), session, { previous: first });
    expect(await demoRelease(simulator, "apps")).toMatchObject(untouched);
    await simulator.kubernetesRequest("DELETE", "/api/v1/namespaces/apps/secrets/sh.helm.release.v1.demo.v1");
    await applyRelease(once("without Helm's records"), session, { previous: first });
    expect(await demoRelease(simulator, "apps")).toMatchObject({ greeting: "hi", history: [] });
    expect(await handOverCheck(api)({ request: once("hi"), record: first })).toContain("has mode: once");
  });
});
