import { expect, it } from "vitest";
import { renderConfig } from "../../simulator";
import { useTalosctl } from "../../toolchain";
import { addNode } from "../changes";
import { runningCluster } from "./running-cluster";

useTalosctl();

async function join(c, name: string, hostname: string) {
  const config = renderConfig(c.sim.node(name), {
    patches: () => [{ apiVersion: "v1alpha1", kind: "HostnameConfig", hostname, auto: "off" }],
  });
  return addNode(c.cluster({ node: 2000 }), c.client(name), config);
}

it("a replacement that its config does not fit is refused before the old member is removed", async () => {
  const c = await runningCluster({ controlPlanes: 3 });
  c.sim.node("cp-3").disks = [{ path: "/dev/vda" }];
  await c.sim.node("cp-3").replaceMachine();

  await expect(join(c, "cp-3", "cp-3")).rejects.toThrow(/cp-3 .* has no disk that matches/);
  expect(c.journal.changes()).toEqual([]);
});

it("a hostname whose first label is that of etcd's only member is refused", async () => {
  const c = await runningCluster({});
  await c.sim.addNode("cp-2");

  await expect(join(c, "cp-2", "cp-1.dc2")).rejects.toThrow(/under the hostname of etcd's only member/);
  expect(c.journal.changes()).toEqual([]);
});
