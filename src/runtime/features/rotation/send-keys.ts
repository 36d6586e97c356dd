import type { ChangePolicy } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import type { Cluster } from "../../operations/cluster";
import { verifyNode } from "../../operations/health";
import { wantedPodVersions } from "../../operations/vitals";
import { stableJson } from "../../support/json";
import { NotYet } from "../../support/wait";
import { MachineConfig } from "../../talos/machine-config";
import type { RotatingNode } from "./passes";

export type Recipient = Pick<RotatingNode, "route" | "role" | "node" | "identity">;

export interface KeyEdit {
  /** Undefined for a config that has come this far. */
  readonly edit: (running: MachineConfig) => MachineConfig | undefined;
  readonly restartsApiServer?: boolean;
}

/** Takes one node through the executor, with its gates, its reboot if the keys need one, and its undo. */
export async function sendKeys(
  cluster: Cluster,
  { route, role, node, identity }: Recipient,
  { edit, restartsApiServer }: KeyEdit,
  policy: ChangePolicy,
): Promise<void> {
  const apiServer = async () => stableJson((await wantedPodVersions(node)).get("kube-apiserver") ?? null);
  const before = restartsApiServer && (await cluster.wait(`the API server of ${node.label}`, "node", apiServer, node));
  let isEdited = false;
  const editText = (running: string) => {
    const edited = edit(new MachineConfig(running));
    isEdited = edited !== undefined;
    if (edited) node.talosctl.masker.addYaml(edited.text);
    return Promise.resolve(edited?.text);
  };
  const target = { client: node, role, recorded: [{ ...route, role, identity }], others: [] };
  await changeNode(cluster, target, { edit: editText }, { ...policy, rotatesKeys: true });
  if (!isEdited || !before) return;
  // An API server that still ran with the keys from before would go on encrypting with one that is about to go.
  await cluster.wait(`${node.label} to restart its API server`, "health", async () => {
    if ((await apiServer()) === before) throw new NotYet("Talos has not rendered it anew");
  });
  await verifyNode(cluster, node, role);
}
