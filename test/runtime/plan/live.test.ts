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

it("tells a machine that rejoins from one that is erased, names what would stop the update, and changes nothing", async () => {
  const { sim, secrets, client, journal } = await runningCluster({ controlPlanes: 1, workers: 3 });
  await Promise.all(["blank", "reset"].map((name) => sim.addNode(name)));
  sim.node("w-2").powerOff();
  sim.node("w-3").powerOff();
  const nodes = sim.nodes.map(({ name }) => ({ name, route: client(name).route }));
  const stored = nodes.filter(({ name }) => !["w-1", "blank"].includes(name));
  const cluster = { credentials: issueTalosAdmin(parse(secrets).certs.os, DAY_MS), nodes: stored as never };
  const [install, reboots] = [{ install: { disk: "/dev/sda" } }, { apply: "reboot", reboot: true } as const];
  const actions = [
    nodeAction("cp-1", { talos: { to: sim.talosVersion }, reboot: true }),
    ...["w-1", "blank"].map((name) => nodeAction(name, install)),
    ...["w-2", "reset"].map((name) => nodeAction(name, reboots)),
    nodeAction("w-3", { remove: true, wipe: true }),
  ];
  const offline = { stack: "dev", nodes: actions, releases: [], settings: [] };
  const { talosctl } = client("cp-1");

  const { plan, findings } = await planLive(talosctl, offline, { cluster, nodes });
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
  const first = await planLive(talosctl, { ...offline, nodes: actions.slice(1, 3) }, { nodes });
  expect(first.findings).toEqual([expect.stringMatching(/^w-1 .* belongs to another cluster/)]);
  expect(journal.changes()).toEqual([]);
});
