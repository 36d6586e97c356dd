import { isIP } from "node:net";
import { mapLimited } from "../support/concurrency";
import { InputError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { NodeClient } from "../tools/talosctl/node-client";
import { viewEtcd } from "./etcd";

interface ClientsByRole {
  readonly controlPlanes: readonly NodeClient[];
  readonly workers: readonly NodeClient[];
}

/** All of Talos's own checks, which a control plane runs. They need Ready nodes, and so a CNI. */
export async function requireHealth({ controlPlanes, workers }: ClientsByRole, timeoutMs: number): Promise<void> {
  const addresses = (nodes: readonly NodeClient[]) => nodes.map(({ route }) => route.address);
  if (!addresses([...controlPlanes, ...workers]).every((address) => isIP(address))) {
    throw new InputError("controlPlaneNodes and workerNodes must be IP addresses.");
  }
  const seconds = Math.max(1, Math.ceil(timeoutMs / 1000));
  const flags = [
    `--control-plane-nodes=${addresses(controlPlanes).join(",")}`,
    ...(workers.length > 0 ? [`--worker-nodes=${addresses(workers).join(",")}`] : []),
    `--wait-timeout=${seconds}s`,
  ];
  await controlPlanes[0]!.run(["health", ...flags], { timeoutMs: (seconds + 30) * 1000 });
}

/** talosctl has no way to leave out the Kubernetes checks. */
export async function requireTalosHealth({ controlPlanes, workers }: ClientsByRole): Promise<void> {
  const { members, healthy } = await viewEtcd(controlPlanes);
  const serving = [...healthy.values()];
  const behind = controlPlanes.find((node) => !serving.includes(node));
  if (behind) throw new NotYet(`etcd is not healthy on ${behind.label}`);
  if (members.some(({ id }) => !healthy.has(id)))
    throw new NotYet("etcd has members that are not in controlPlaneNodes");
  await mapLimited([...controlPlanes, ...workers], 8, async (node) => {
    if (!(await node.service("kubelet")).healthy) throw new NotYet(`the kubelet is not healthy on ${node.label}`);
    const stage = await node.stage();
    if (stage !== "running") throw new NotYet(`${node.label} is in stage ${stage}`);
  });
}
