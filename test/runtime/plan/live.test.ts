import { expect, it } from "vitest";
import { parse } from "yaml";
import { planLive } from "../../../src/runtime/features/plan-live";
import { nodeAction } from "../../../src/runtime/stack/plan/plan";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { DAY_MS } from "../../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../../src/runtime/talos/pki/credentials";
import { useTalosctl } from "../../toolchain";
import { runningCluster } from "../operations/running-cluster";

useTalosctl();

const spec = { confirm: [], rollout: {} } as never;

async function liveCluster(options) {
  const { sim, secrets, client, journal, directory } = await runningCluster(options);
  const credentials = issueTalosAdmin(parse(secrets).certs.os, DAY_MS);
  const stored = sim.nodes.map(({ name, identity }) => ({
    role: name.startsWith("cp-") ? "controlplane" : "worker",
    route: client(name).route,
    identity: { id: identity.nodeId, uuid: identity.uuid },
  }));
  const ask = (actions, known = stored) => {
    const nodes = [...new Set([...stored.map(({ route }) => route.name), ...sim.nodes.map(({ name }) => name)])].map(
      (name) => ({ name, route: stored.find(({ route }) => route.name === name)?.route ?? client(name).route }),
    );
    const cluster = known.length > 0 ? ({ credentials, nodes: known } as never) : undefined;
    const plan = { stack: "dev", nodes: actions, releases: [], settings: [] };
    return planLive(client("cp-1").talosctl, plan, { place: { stack: "dev", directory }, cluster, spec, nodes });
  };
  return { sim, journal, stored, ask };
}

it("tells a machine that rejoins from one that is erased, names what would stop the update, and changes nothing", async () => {
  const { sim, journal, stored, ask } = await liveCluster({ controlPlanes: 1, workers: 3 });
  await Promise.all(["blank", "reset"].map((name) => sim.addNode(name)));
  sim.node("w-2").powerOff();
  sim.node("w-3").powerOff();
  const [install, reboots] = [{ install: { disk: "/dev/sda" } }, { apply: "reboot", reboot: true } as const];
  const actions = [
    nodeAction("cp-1", { talos: { to: sim.talosVersion }, reboot: true }),
    ...["w-1", "blank"].map((name) => nodeAction(name, install)),
    ...["w-2", "reset"].map((name) => nodeAction(name, reboots)),
    nodeAction("w-3", { remove: true, wipe: true }),
  ];
  const { plan, findings } = await ask(
    actions,
    stored.filter(({ route }) => route.name !== "w-1"),
  );
  expect(formatPlan(plan).match(/.*(ERASES|rejoins|already|through the others).*/g)).toEqual([
    expect.stringMatching(/cp-1 +runs Talos \S+ already/),
    expect.stringMatching(/w-1 +still has this cluster's config: rejoins/),
    expect.stringMatching(/blank +install: ERASES/),
    expect.stringContaining("removed through the others"),
  ]);
  expect(findings).toEqual([
    expect.stringMatching(/^w-2 .* does not answer/),
    expect.stringMatching(/^reset .* maintenance/),
  ]);
  const first = await ask(actions.slice(1, 3), []);
  expect(first.findings).toEqual([expect.stringMatching(/^w-1 .* belongs to another cluster/)]);
  expect(journal.changes()).toEqual([]);
});

it("names a machine at another's address, and a control plane that etcd cannot spare", async () => {
  const { sim, ask } = await liveCluster({ controlPlanes: 2, workers: 2 });
  await sim.swapAddresses("w-1", "w-2");
  const { findings } = await ask([
    nodeAction("cp-2", { reboot: true }),
    nodeAction("w-1", { remove: true, wipe: true }),
  ]);
  expect(findings).toEqual([
    expect.stringContaining("would lose its quorum"),
    expect.stringContaining("is w-2, not w-1"),
  ]);
});
