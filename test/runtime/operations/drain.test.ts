import { describe, expect, it } from "vitest";
import { drainNode, requireDrainable } from "../../../src/runtime/operations/drain";
import { covers, holdsForGood } from "../../../src/runtime/tools/kubernetes/budgets";
import { Eviction } from "../../../src/runtime/tools/kubernetes/eviction";
import { useTalosctl } from "../../toolchain";
import { runningCluster } from "./running-cluster";

const routesOf = (clients) => clients.map(({ route }) => route);

const ready = (status: string) => ({ conditions: [{ type: "Ready", status }] });
const pod = (name: string, owner?: string, labels = {}, more = {}) => ({
  metadata: {
    name,
    namespace: "db",
    uid: name,
    labels,
    ownerReferences: owner ? [{ kind: owner, name: "pg" }] : [],
    ...more,
  },
  spec: { nodeName: "w-2" },
  status: ready("True"),
});
const budget = (selector: object | null, status = { expectedPods: 1, desiredHealthy: 1 }) => ({
  metadata: { name: "pg", namespace: "db" },
  spec: { selector },
  status,
});

describe("a drain", () => {
  useTalosctl();

  it("is refused before any cordon for a budget that never allows it, unless that is listed", async () => {
    const c = await runningCluster({ workers: 2 });
    const [pods, budgets] = ["/api/v1/namespaces/db/pods", "/apis/policy/v1/namespaces/db/poddisruptionbudgets"];
    const selector = { matchLabels: { app: "pg" } };
    await c.sim.kubernetesRequest("POST", pods, pod("pg-0", "StatefulSet", selector.matchLabels));
    await c.sim.kubernetesRequest("POST", pods, pod("debug"));
    await c.sim.kubernetesRequest("POST", budgets, budget(selector));
    const workers = ["w-1", "w-2"].map((name) => c.client(name));
    const named =
      /db\/pg-0 cannot be evicted from w-2: the disruption budget db\/pg never[^]*add db\/pg to rollout.ignoreBudgets/;
    await expect(requireDrainable(c.cluster(), routesOf(workers))).rejects.toThrow(named);
    await expect(drainNode(c.cluster(), workers[1]!)).rejects.toThrow(named);
    expect(c.journal.changes()).toEqual([]);
    await requireDrainable(c.cluster(), routesOf([c.client("cp-1"), workers[0]]));

    const listed = (timeouts = {}) => c.cluster(timeouts, { ignoreBudgets: ["db/pg"] });
    await requireDrainable(listed(), routesOf(workers));
    await c.sim.kubernetesRequest("PATCH", `${budgets}/pg`, { status: { expectedPods: 2 } });
    await expect(drainNode(listed({ drain: 1 }), workers[1]!)).rejects.toThrow(
      /db\/pg-0 cannot be evicted \(Cannot evict/,
    );
    await c.sim.kubernetesRequest("PATCH", `${budgets}/pg`, { status: { expectedPods: 1 } });
    await drainNode(listed(), workers[1]!);
    expect((await c.sim.kubernetesRequest("GET", pods)).items).toEqual([]);
    expect(c.printed.join("\n")).toMatch(/no controller.*: db\/debug\.[^]*db\/pg-0 was stopped despite/);
  });
});

describe("an eviction", () => {
  /** One attempt for each list of pods that the Node has. Gives why each did not end. */
  async function attempts(nodeIsReady: string, ...lists: object[][]) {
    const evicted: string[] = [];
    const eviction = new Eviction([], () => {});
    const outcomes: string[] = [];
    for (const pods of lists) {
      const api = { list: async () => pods, call: async (_, path) => (evicted.push(path), { status: 201 }) };
      const node = { metadata: { name: "w-2" }, status: ready(nodeIsReady) };
      outcomes.push(
        await eviction.attempt(api as never, node).then(
          () => "done",
          ({ message }) => message,
        ),
      );
    }
    return { outcomes, evictions: evicted.length };
  }
  const stopping = (inMs: number) => [
    pod("a", "ReplicaSet", {}, { deletionTimestamp: new Date(Date.now() + inMs).toISOString() }),
  ];

  it("does not wait for a pod that tolerates the cordon and comes back, even under its old name", async () => {
    const [first, again] = ["1", "2"].map((uid) => [pod("a", "StatefulSet", {}, { uid })]);
    expect(await attempts("True", first!, again!)).toEqual({ outcomes: ["db/a is stopping", "done"], evictions: 1 });
  });

  it.each([
    ["True", -60_000, "db/a is stopping"],
    ["False", 60_000, "db/a is stopping"],
    ["False", -60_000, "done"],
    ["Unknown", 60_000, "done"],
  ])("on a Node whose Ready is %s, with a grace period that ends in %d ms: %s", async (status, inMs, outcome) => {
    expect((await attempts(status, stopping(inMs))).outcomes).toEqual([outcome]);
  });
});

describe("a disruption budget", () => {
  it("selects pods as Kubernetes does", () => {
    const expression = (operator: string, key = "app") => ({ matchExpressions: [{ key, operator, values: ["pg"] }] });
    const takes = (selector) => covers(budget(selector), pod("a", undefined, { app: "pg" }));
    const taking = [
      {},
      expression("In"),
      expression("Exists"),
      expression("NotIn", "x"),
      expression("DoesNotExist", "x"),
    ];
    const leaving = [null, { matchLabels: { app: "x" } }, expression("NotIn"), expression("Exists", "constructor")];
    expect([taking.every(takes), leaving.some(takes)]).toEqual([true, false]);
  });

  it("is left to an operator that can move its primary or lift it", () => {
    const ofPrimary = budget({ matchLabels: { role: "primary" } });
    const [primary, replica] = [pod("pg-1", "Cluster", { role: "primary" }), pod("pg-2", "Cluster")];
    const manager = pod("manager", "InstanceManager", { role: "primary" });
    expect([
      holdsForGood(ofPrimary, primary, [primary]),
      holdsForGood(ofPrimary, primary, [primary, replica]),
      holdsForGood(ofPrimary, manager, [manager]),
    ]).toEqual([true, false, false]);
  });
});
