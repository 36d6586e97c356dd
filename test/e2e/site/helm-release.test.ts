// The release Command's program by itself, with the real helm and the real kube-apiserver.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { writeBundle } from "../../../src/runtime/features/airgap/write-bundle";
import { encodeRequest } from "../../../src/runtime/formats/request";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { releaseSchema } from "../../../src/runtime/spec/releases/schema";
import { PASSPHRASE, sealed } from "../../runtime/site-support";
import { provision, type Simulator, startSimulator, waitUntil } from "../../simulator";
import { CHECKOUT, succeeds, Workspace, writeFiles } from "../../support";
import { kubectlWith } from "../../support/kubectl";
import { hasTools } from "../../toolchain";
import { addStuckPod, chartFiles, chartRepository, demoRelease, runDeployments, useHelm } from "./charts";
import { startRegistry } from "./registry";

const MARKER = `marker-${randomBytes(12).toString("hex")}`;
/** For waits that are meant to run out. Rollbacks have to fit into it too. */
const timeout = "20s";

describe.runIf(hasTools("etcd", "kube-apiserver", "helm", "kubectl", "registry"))("a Helm release", () => {
  let workspace: Workspace;
  let simulator: Simulator;
  let repository: Awaited<ReturnType<typeof chartRepository>>;
  let access: object;
  let kubeconfig: string;
  let stopDeployments: () => Promise<void>;
  let secretValues: object;

  beforeAll(async () => {
    workspace = new Workspace();
    workspace.env.TALOS_STACK_PASSPHRASE = PASSPHRASE;
    // An operator's own settings must not lead helm to another cluster.
    Object.assign(workspace.env, { HELM_NAMESPACE: "elsewhere", HELM_KUBECONTEXT: "production" });
    simulator = await startSimulator({ kubernetes: "real" });
    const cluster = await provision(simulator);
    kubeconfig = cluster.kubeconfig;
    access = {
      stack: "dev",
      clusterId: "id",
      endpoint: simulator.endpoint,
      kubernetesCa: YAML.parse(cluster.secrets).certs.k8s,
    };
    repository = await chartRepository(workspace, ["1.0.0", "1.10.0", "1.9.0"]);
    stopDeployments = runDeployments(simulator);
    secretValues = {
      source: "secret.yaml.age",
      text: await sealed(`password: ${MARKER}`),
      secret: true,
      encrypted: true,
    };
  });

  afterAll(async () => {
    await stopDeployments();
    repository.stop();
    await simulator.stop();
    const leaks = workspace.leaks([MARKER, PASSPHRASE]);
    await workspace.remove();
    expect(leaks).toEqual([]);
  });

  /** Runs like the provider: the first success is a create, and later runs are updates that see its stdout. */
  function command(namespace: string, common: object = {}) {
    let previous: string | undefined;
    const start = (release: object = {}, more: object = {}) => {
      const spec = { chart: "demo", repository: repository.url, version: "1.0.0", namespace, ...common, ...release };
      const plan = planRelease(releaseSchema.parse(spec), workspace.root);
      const stdin = encodeRequest({
        operation: "release",
        stack: "dev",
        ...access,
        release: plan,
        probes: [],
        ...more,
      });
      const args = [`${CHECKOUT}/lib/runtime/run.js`, previous ? "update" : "create"];
      return workspace.start(process.execPath, args, { stdin, env: { PULUMI_COMMAND_STDOUT: previous } });
    };
    const attempt = async (release?: object, more?: object) => {
      const result = await start(release, more).done;
      if (result.code === 0) previous = result.stdout;
      return result;
    };
    const state = () => demoRelease(simulator, namespace);
    return { start, attempt, state, deploy: (release?: object, more?: object) => succeeds(attempt(release, more)) };
  }

  const failure = (pattern: RegExp) => ({ code: 1, stderr: expect.stringMatching(pattern) });

  it.concurrent("is installed, left alone while nothing changes, upgraded, and never downgraded", async () => {
    const label = { "pod-security.kubernetes.io/enforce": "privileged" };
    const { deploy, attempt, state } = command("life", { namespaceLabels: label });
    await deploy({ values: [{ greeting: "first", image: "app:1" }, "greeting: hi", secretValues] });
    expect(await state()).toEqual({ chart: "1.0.0", greeting: "hi", password: MARKER, history: ["1 deployed"] });
    expect((await simulator.kubernetesRequest("GET", "/api/v1/namespaces/life")).metadata.labels).toMatchObject(label);

    const again = { ...secretValues, text: await sealed(`# encrypted again\npassword: ${MARKER}`) };
    await deploy({ values: [{ greeting: "first", image: "app:1" }, "greeting: 'hi'", again], timeout: "9m" });
    expect((await state()).history).toEqual(["1 deployed"]);

    await deploy({ version: "1.10.0" });
    const upgraded = { chart: "1.10.0", greeting: "hello", password: "none", history: ["1 superseded", "2 deployed"] };
    expect(await state()).toEqual(upgraded);
    expect(await attempt({ version: "1.9.0" })).toMatchObject(
      failure(/runs demo 1.10.0, and 1.9.0 would be a downgrade/),
    );
    expect(await state()).toEqual(upgraded);
  });

  it.concurrent("is removed after a failed install, and rolled back after a failed upgrade", async () => {
    const { deploy, attempt, state } = command("failing");
    const values = [{ invalid: true }, secretValues];
    expect(await attempt({ values })).toMatchObject(failure(/Not_A_Name-\[secret\][^]*install was removed again/));
    expect(await state()).toEqual({ history: [] });

    await deploy();
    expect(await attempt({ version: "1.9.0", values })).toMatchObject(failure(/rolled back to revision 1/));
    expect(await state()).toMatchObject({
      chart: "1.0.0",
      password: "none",
      history: { 1: "2 failed", 2: "3 deployed" },
    });
  });

  it.concurrent("keeps a failed upgrade when told to, and goes only forward from there", async () => {
    const { deploy, attempt, state } = command("keeping", { onFailure: "keep" });
    await deploy();
    expect(await attempt({ version: "1.9.0", values: { invalid: true } })).toMatchObject(
      failure(/stays at revision 2/),
    );
    expect(await attempt({ values: { greeting: "hi" } })).toMatchObject(failure(/1.0.0 would be a downgrade/));
    expect(await state()).toMatchObject({ chart: "1.9.0", history: ["1 deployed", "2 failed"] });
    await deploy({ version: "1.9.0" });
    expect((await state()).history.at(-1)).toBe("3 deployed");
  });

  it.concurrent("overrides a field that was edited by hand, in an upgrade and in a rollback", async () => {
    const { deploy, attempt, state } = command("edited");
    const patch = JSON.stringify({ data: { greeting: "by hand" } });
    const edit = () => kubectlWith(kubeconfig, ["patch", "configmap", "demo", "--namespace=edited", "--patch", patch]);
    await deploy();
    await edit();
    await deploy({ version: "1.9.0" });
    expect(await state()).toMatchObject({ chart: "1.9.0", greeting: "hello" });

    // The upgrade agrees with the edit before it fails, so it is the rollback that meets the conflict.
    await edit();
    expect(await attempt({ version: "1.10.0", values: { invalid: true, greeting: "by hand" } })).toMatchObject(
      failure(/rolled back to revision 2/),
    );
    expect(await state()).toMatchObject({ chart: "1.9.0", greeting: "hello" });
  });

  it.concurrent("upgrades and rolls back a release that was applied on the client, as Helm 3 does", async () => {
    const { deploy, attempt, state } = command("client-side");
    writeFiles(workspace.root, { "client-side.kubeconfig": kubeconfig });
    const target = [
      "--kubeconfig=client-side.kubeconfig",
      "--kube-context=",
      "--namespace=client-side",
      "--create-namespace",
    ];
    const helm = useHelm(workspace);
    const isHelm3 = (await helm("version", "--short")).stdout.startsWith("v3");
    await helm("install", "demo", "charts/1.0.0", ...target, ...(isHelm3 ? [] : ["--server-side=false"]));
    await deploy({ version: "1.9.0" });
    expect(await attempt({ version: "1.10.0", values: { invalid: true } })).toMatchObject(
      failure(/rolled back to revision 2/),
    );
    expect(await state()).toMatchObject({ chart: "1.9.0" });
  });

  it.concurrent("is rolled back when its pods cannot pull their image, which the error names", async () => {
    const { deploy, attempt, state } = command("pulling");
    await deploy({ values: { image: "app:1" } });
    const result = await attempt({ version: "1.9.0", values: { image: "absent:2" }, timeout });
    expect(result).toMatchObject(failure(/cannot pull absent:2[^]*rolled back to revision 1/));
    expect((await state()).chart).toBe("1.0.0");
  });

  it.concurrent("is rolled back when a probe of its own fails", async () => {
    const { deploy, attempt, state } = command("probed");
    await deploy({ values: { image: "app:1" }, probes: [{ deployment: "probed/demo" }] });
    const result = await attempt({ version: "1.9.0", probes: [{ deployment: "probed/demo" }], timeout });
    expect(result).toMatchObject(failure(/Deployment probed\/demo: it does not exist[^]*rolled back/));
    expect((await state()).chart).toBe("1.0.0");
  });

  it.concurrent(
    "is rolled back when it breaks a probe of the spec, but waits for none of a later release",
    async (test) => {
      const { deploy, attempt, state } = command("serving");
      const app = http.createServer(async (_, response) =>
        response.writeHead((await state()).greeting === "bad" ? 500 : 200).end(),
      );
      await once(app.listen(0, "127.0.0.1"), "listening");
      test.onTestFinished(() => app.close().closeAllConnections());
      const probes = [{ deployment: "later/app" }, { url: `http://127.0.0.1:${(app.address() as AddressInfo).port}` }];
      await deploy({}, { probes });
      expect(await attempt({ values: { greeting: "bad" }, timeout }, { probes })).toMatchObject(
        failure(/answers 500[^]*rolled back/),
      );
      expect((await state()).greeting).toBe("hello");
    },
  );

  it.concurrent.for(["install", "upgrade"])("is put right, not uninstalled, after a kill in an %s", async (stage) => {
    const { deploy, start, state } = command(stage);
    if (stage === "upgrade") await deploy({ values: { image: "app:1" } });
    // After a killed upgrade, the version to compare with is still the last good one.
    const version = stage === "upgrade" ? "1.10.0" : "1.0.0";
    const killed = start({ version, values: { image: "absent:2" } });
    await killed.until(waitUntil("helm is at work", async () => (await state()).chart === version, 300_000, 300));
    await killed.kill();
    const uid = async () =>
      (await simulator.kubernetesRequest("GET", `/api/v1/namespaces/${stage}/configmaps/demo`)).metadata.uid;
    const before = await uid();
    const { stderr } = await deploy({ version: "1.9.0", values: { image: "app:1" }, timeout });
    expect(stderr).toContain(`warning: ${stage}/demo was left pending-${stage}`);
    expect((await state()).chart).toBe("1.9.0");
    expect(await uid()).toBe(before);
  });

  it.concurrent(
    "takes over one that was installed by hand, unless it would lose values or is another chart",
    async () => {
      const byHand = [
        "install",
        "demo",
        "charts/1.0.0",
        "-n",
        "adopted",
        "--create-namespace",
        "--set",
        "greeting=mine",
      ];
      writeFiles(workspace.root, { "by-hand": kubeconfig, ...chartFiles("other", "2.0.0", "other") });
      await useHelm(workspace)(
        ...byHand,
        "--kubeconfig=by-hand",
        `--kube-context=${YAML.parse(kubeconfig)["current-context"]}`,
      );
      const { deploy, attempt, state } = command("adopted");
      expect(await attempt()).toMatchObject(failure(/values that the spec would drop/));
      const other = { chart: "./other", name: "demo", repository: undefined, version: undefined, values: {} };
      expect(await attempt(other)).toMatchObject(failure(/is of the chart demo, not other/));
      expect((await state()).history).toEqual(["1 deployed"]);
      await deploy({ version: "1.9.0", values: { greeting: "mine" } });
      expect(await state()).toMatchObject({ chart: "1.9.0", greeting: "mine" });
    },
  );

  it("comes from an OCI registry", async () => {
    const registry = await startRegistry(workspace);
    onTestFinished(async () => void (await registry.stop()));
    await useHelm(workspace)("push", "repository/demo-1.9.0.tgz", `oci://${registry.host}/charts`, "--plain-http");
    const { deploy, attempt, state } = command("oci", {
      chart: `oci://${registry.host}/charts/demo`,
      repository: undefined,
      plainHttp: true,
    });
    expect(await attempt({ version: "3.0.0" })).toMatchObject(failure(/demo 3.0.0 could not be fetched/));
    await deploy({ version: "1.9.0" });
    expect((await state()).chart).toBe("1.9.0");
  });

  it("comes from a bundle, and is rolled back for an image that turns out to be missing there", async () => {
    const charts = [{ name: "demo", version: "1.0.0", source: "bundle:demo 1.0.0", path: "charts/demo.tgz" }];
    const files = new Map(
      ["charts/demo.tgz", "images/manifests/docker.io/library/app/reference/1"].map((name) => [
        name,
        `${repository.directory}/demo-1.0.0.tgz`,
      ]),
    );
    await writeBundle(
      workspace.path("site.tar"),
      { talosVersion: "", platforms: [], systemImages: [], images: [], charts },
      files,
    );
    const { deploy, attempt, start, state } = command("bundled", { chart: "bundle:demo", repository: undefined });
    const bundle = { bundle: "site.tar" };
    await deploy({ values: { image: "app:1" } }, bundle);
    expect(await attempt({ values: { image: "app:2", greeting: "new" } }, bundle)).toMatchObject(
      failure(/lacks an image:\s+docker.io\/library\/app:2[^]*rolled back/),
    );

    // As an operator would, the release starts a pod that its manifests do not name.
    const probe = { deployment: "bundled/operated" };
    const running = start({ values: { image: "app:1", greeting: "new" }, probes: [probe] }, bundle);
    await running.printed(/waiting for Deployment bundled\/operated/);
    await addStuckPod(simulator, "bundled", "sidecar", "sidecar:7");
    await simulator.setWorkload({ kind: "Deployment", namespace: "bundled", name: "operated", replicas: 1, ready: 1 });
    expect(await running.done).toMatchObject(failure(/lacks an image:\s+docker.io\/library\/sidecar:7[^]*rolled back/));
    expect((await state()).greeting).toBe("hello");
  });
});
