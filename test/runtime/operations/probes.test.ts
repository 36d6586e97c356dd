import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { probeAccess, waitForProbes } from "../../../src/runtime/operations/probes";
import { migratedGatesOf, probeFindings } from "../../../src/runtime/spec/probe-checks";
import { lookAtProbes } from "../../../src/runtime/tools/kubernetes/probes";
import { useTalosctl } from "../../toolchain";
import { Lab } from "../gates/lab";
import { cephCluster, database } from "../gates/storage-objects";

describe("a probe", () => {
  useTalosctl();
  const lab = new Lab({});
  const look = async (probe) => (await lookAtProbes(probeAccess(lab.cluster(), "w-7"), [probe]))[0];
  const create = ({ path, object }) => lab.sim.kubernetesRequest("POST", path, object);

  it("on a resource needs a match, and every match to pass", async () => {
    const ceph = { resource: "ceph.rook.io/v1/CephCluster", expr: 'status.ceph.health == "HEALTH_OK"' };
    expect(await look(ceph)).toBe("the cluster has no ceph.rook.io/v1/CephCluster");
    await create(cephCluster({}));
    const { path, object } = cephCluster({ MON_DOWN: "1/3" });
    await create({ path, object: { ...object, metadata: { name: "second", labels: { tier: "cold" } } } });
    expect(await look(ceph)).toMatch(/is not true of rook-ceph\/second/);
    expect(await look({ ...ceph, namespace: "rook-ceph", name: "rook-ceph" })).toBeUndefined();
    expect(await look({ ...ceph, labels: { tier: "hot" } })).toBe("there is none");
    expect(await look({ ...ceph, expr: "status.absent.field == 1" })).toMatch(
      /its expression fails on rook-ceph\/rook-ceph/,
    );
  });

  it("on a resource counts in integers, and sees core kinds", async () => {
    await create(database(3, 2));
    const expr = "status.readyInstances >= object.spec.instances - 1 && status.readyInstances == 2";
    expect(await look({ resource: "postgresql.cnpg.io/v1/Cluster", expr })).toBeUndefined();
    expect(
      await look({ resource: "v1/Node", expr: 'status.conditions.exists(c, c.type == "Ready" && c.status == "True")' }),
    ).toBeUndefined();
  });

  it("on a StatefulSet wants all replicas, and new revisions only where its strategy brings them", async () => {
    const path = "/apis/apps/v1/namespaces/db/statefulsets";
    const status = { observedGeneration: 1, updatedReplicas: 1, availableReplicas: 2 };
    await create({ path, object: { metadata: { name: "pg" }, spec: { replicas: 2 }, status } });
    expect(await look({ statefulSet: "db/pg" })).toBe("of 2 pods, 1 are up to date and 2 available");
    await lab.sim.kubernetesRequest("PATCH", `${path}/pg`, { spec: { updateStrategy: { type: "OnDelete" } } });
    expect(await look({ statefulSet: "db/pg" })).toBeUndefined();
  });

  it("runs a command with no shell, with the node's name and a kubeconfig that lasts an hour", async () => {
    const script = 'cat "$KUBECONFIG" > copy; echo "$TALOS_STACK_NODE $0" >&2; exit 3';
    expect(await look({ command: ["sh", "-c", script, "$(a b);"] })).toBe("it ended with 3: w-7 $(a b);");
    const { user } = parse(readFileSync("copy", "utf8")).users[0];
    const { validTo } = new X509Certificate(Buffer.from(user["client-certificate-data"], "base64"));
    expect(Date.parse(validTo) - Date.now()).toBeLessThanOrEqual(3_600_000);
    expect(await look({ command: ["sh", "-c", 'grep key-data "$KUBECONFIG"; exit 1'] })).toMatch(/key-data: \[\w+\]/);
    expect(await look({ command: ["./missing.sh"] })).toMatch(/cannot be started/);
  });

  it("has its own timeout", async () => {
    const cluster = lab.cluster(undefined, { probes: [{ deployment: "shop/web", timeout: "1s" }] });
    await expect(waitForProbes(cluster)).rejects.toThrow(/Gave up after 1s of waiting for Deployment shop\/web/);
  });
});

it("refuses an expression that can never pass, wherever it stands", async () => {
  const probes = (expr: string) => [{ resource: "v1/Node", expr }];
  const spec = {
    probes: probes("status.a == "),
    pools: { p: { probes: probes("1 + 1") } },
    releases: [{ probes: probes("self.a") }],
  };
  expect((await probeFindings(spec as never)).map(({ path }) => path.join("."))).toEqual([
    "probes.0.expr",
    "pools.p.probes.0.expr",
    "releases.0.probes.0.expr",
  ]);
});

it("reads a migrated program's probes as a spec's", () => {
  expect(migratedGatesOf({ probes: [{ statefulSet: " db/pg " }] } as never).probes).toEqual([{ statefulSet: "db/pg" }]);
  expect(() => migratedGatesOf({ probes: [{ resource: "v1/Node" }] } as never)).toThrow(
    /talos-stack\.json[^]*needs expr/,
  );
});
