// Machines that are not where the stack has them, from a survey's answers alone.
import { describeWhereabouts, sightingOf } from "../../operations/gates/recorded-machine";
import { machineOf } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { MachineConfig } from "../../talos/machine-config";
import { isSameIdentity } from "../../talos/machine-identity";
import { judge, resembles } from "../../talos/machine-verdict";
import { identityAmong } from "../../tools/talosctl/machine-facts";
import { configsAmong } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { nodeNameOf } from "./survey";
import type { NodeAnswer, SurveyedNode } from "./survey";

/** What another machine has answered says nothing of a node, so such an answer becomes `misplaced`. */
export async function withoutMisplaced<Node extends SurveyedNode>(
  talosctl: Talosctl,
  { nodes: stored }: StackCluster,
  nodes: readonly Node[],
): Promise<Node[]> {
  const indexOf = ({ route }: Node) =>
    stored.findIndex((node) => node.route.name === route.name && node.route.address === route.address);
  const identityOf = ({ answer }: Node) =>
    answer.state === "up" ? identityAmong(answer.resources.identity, answer.resources.systeminformation) : undefined;
  const isInPlace = (node: Node) =>
    stored.filter(({ identity }) => isSameIdentity(identity, identityOf(node))).length === 1 &&
    isSameIdentity(stored[indexOf(node)]?.identity, identityOf(node));
  if (nodes.every((node) => node.answer.state !== "up" || isInPlace(node))) return [...nodes];

  const machines = await mapLimited(stored, 4, (node) => machineOf(talosctl, node));
  const sightings = nodes.map((node) => {
    if (node.answer.state !== "up") return undefined;
    const config = new MachineConfig(configsAmong(node.answer.resources.machineconfig!).running);
    return sightingOf(identityOf(node)!, config, nodeNameOf(node).nodename);
  });
  return nodes.map((node, index) => {
    const [own, seen] = [machines[indexOf(node)], sightings[index]];
    if (!own || node.answer.state === "skipped") return node;
    const others = machines.filter((machine) => machine !== own);
    const verdict = seen && judge(seen, { recorded: [own], others });
    if (verdict?.is === "recorded") return node;
    const elsewhere = nodes.find(
      (_, other) => other !== index && sightings[other] && resembles(sightings[other], own, others),
    )?.route.address;
    if (!verdict && !elsewhere) return node;
    const mismatch = { verdict, elsewhere };
    const answer: NodeAnswer = { state: "misplaced", reason: describeWhereabouts(own, mismatch), mismatch };
    return { ...node, answer };
  });
}
