import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { readStatus } from "../../../src/runtime/features/inspect/status";
import { defragment } from "../../../src/runtime/operations/defragment";
import { readEtcdHealth } from "../../../src/runtime/operations/etcd-health";
import { describeEachTalosctl, useTalosctl } from "../../toolchain";
import { policyOf, sendConfig, targetOf } from "../changes";
import { runningCluster as runningStack } from "../running-cluster";
import { runningCluster } from "./running-cluster";

useTalosctl();

const QUOTA = 2 ** 31;

async function start(options: object) {
  const c = await runningCluster(options, { contract: "v1.12" });
  const targets = c.sim.controlPlanes.map(({ name }) => targetOf(c.client(name)));
  return {
    ...c,
    targets,
    defrag: (timeouts = {}) => defragment(c.cluster(timeouts), targets, policyOf(), async () => {}),
  };
}

describeEachTalosctl("etcd's sizes and alarms", () => {
  it("are in the status, which is not healthy under an alarm and names its cure", async () => {
    const { sim, talosctl, cluster, client } = await runningStack();
    expect(await readEtcdHealth([client("cp-1")])).toMatchObject({ alarms: [], members: [{ size: 4_200_000 }] });
    sim.etcd!.grow({ size: QUOTA, inUse: 3e8 });
    expect(await readStatus(talosctl, cluster)).toMatchObject({
      healthy: false,
      etcd: { members: [{ name: "cp-1", size: 2.1e9, inUse: 3e8, quota: QUOTA, isLeader: true }] },
      owed: [{ kind: "etcd-alarm", text: expect.stringMatching(/NOSPACE.*holds 2.1 GB, with 300 MB in use.*defrag$/) }],
    });
  });
});

it("defragments one member at a time and the leader last, only while etcd is whole, and clears the alarm", async () => {
  const c = await start({ controlPlanes: 3 });
  const etcd = c.sim.etcd!;
  etcd.grow({ size: QUOTA, inUse: 3e8 });
  etcd.alarms.push({ member: etcd.members[1]!, alarm: "CORRUPT" });
  await expect(c.defrag()).rejects.toThrow(/CORRUPT alarm in etcd, from cp-\d/);
  etcd.alarms.pop();
  c.sim.node("cp-3").faults.etcdUnhealthy = true;
  await expect(c.defrag({ health: 1 })).rejects.toThrow(/cp-3[^]*Nothing more was defragmented/);
  c.sim.node("cp-3").faults.etcdUnhealthy = false;
  const stranger = { ...c.targets[0]!, recorded: [{ ...c.targets[0]!.recorded[0], identity: { id: "another" } }] };
  await expect(defragment(c.cluster(), [stranger], policyOf(), async () => {})).rejects.toMatchObject({
    code: "wrong-machine",
  });
  expect(c.journal.changes()).toEqual([]);

  const leader = etcd.leader!.node.name;
  const followers = c.sim.controlPlanes.map(({ name }) => name).filter((name) => name !== leader);
  expect(await c.defrag()).toMatchObject({ isAlarmCleared: true, after: { alarms: [] } });
  expect(c.journal.changes()).toEqual([
    ...[...followers, leader].map((name) => `etcd-defrag ${name}`),
    "etcd-disarm cp-1",
  ]);
  expect(readdirSync("backups/dev").join()).toContain("before-defrag.etcd.age");
});

it("keeps an alarm that is not cured, and rolls out nothing but a higher quota", async () => {
  const c = await start({ workers: 1 });
  c.sim.etcd!.grow({ size: QUOTA, inUse: QUOTA - 1e6 });
  expect(await c.defrag()).toMatchObject({ isAlarmCleared: false });
  const send = (name: string, patch: object) => sendConfig(c.cluster(), c.client(name), c.patched(name, patch));
  for (const name of ["cp-1", "w-1"])
    await expect(send(name, { machine: { sysctls: { a: "b" } } })).rejects.toThrow(
      /out of space[^]*Raise cluster.etcd/,
    );

  const cure = { cluster: { etcd: { extraArgs: { "quota-backend-bytes": `${2 * QUOTA}` } } } };
  await send("cp-1", cure);
  await send("cp-1", cure);
  expect(await c.defrag()).toMatchObject({ isAlarmCleared: true });
  expect(c.journal.changes()).toEqual(
    ["etcd-defrag", "apply", "reboot", "etcd-defrag", "etcd-disarm"].map((kind) => `${kind} cp-1`),
  );
});
