import type { StoredNode } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { NodeClient } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { withoutMisplaced } from "./misplaced";
import { surveyNodes } from "./survey";
import type { SurveyedNode } from "./survey";

/** Reads these resources of each node, from its own machine only. They must include its config and its Node's name. */
export async function surveyStack<Node extends StoredNode>(
  talosctl: Talosctl,
  cluster: StackCluster,
  nodes: readonly Node[],
  types: readonly string[],
): Promise<(Node & SurveyedNode)[]> {
  const reachable = nodes.map((node) => ({
    ...node,
    client: new NodeClient(talosctl, node.route, cluster.credentials),
  }));
  const answers = await surveyNodes(reachable, [...types, "identity", "systeminformation"]);
  const surveyed = reachable.map((node, index) => ({ ...node, answer: answers[index]! }));
  return withoutMisplaced(talosctl, cluster, surveyed);
}
