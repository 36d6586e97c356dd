// What would stop `upgrade-k8s`, found by reads alone. Its own dry run sends every control plane its config again, and
// ends at its first check while Talos has yet to be upgraded.
import { removedArguments } from "../../spec/rendered/arguments";
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { minorOf } from "../../support/versions";
import { runningComponents } from "../../talos/components";
import { resourcesRemovedIn } from "../../talos/kubernetes-removals";
import { MachineConfig } from "../../talos/machine-config";
import { releaseOf } from "../../talos/support-matrix";
import { kubernetesUpgradeObstacle } from "../../talos/upgrade-paths";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { listIfServed } from "../../tools/kubernetes/discovery";
import { isSilent, listNodes, talosVersionOf } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import { howToConfirm } from "../change";
import type { Permissions, Target } from "../change";
import type { Cluster } from "../cluster";
import { answerOrRefuse } from "./answer";
import { fits } from "./identity";
import type { DeclaredNode } from "./identity";

export interface MovingNode extends Pick<Target, "client" | "recorded"> {
  /** It gets another Talos first. */
  readonly upgradesTalos?: boolean;
  /** An edit of its config goes first, which takes out what the new Kubernetes refuses. */
  readonly isEdited?: boolean;
}

export interface KubernetesMove {
  readonly version: string;
  readonly nodes: readonly MovingNode[];
  /** Workers that leave in this update. Their Nodes are deleted first if they are dead. */
  readonly departing?: readonly Omit<DeclaredNode, "name">[];
  /** Other Nodes than those of `nodes` are not judged, as when some are skipped and `upgrade-k8s` leaves workers out. */
  readonly isPartial?: boolean;
  readonly plan: Omit<Permissions, "allow">;
}

/** One look, which throws if it cannot tell. */
export async function kubernetesMoveFindings(cluster: Cluster, move: KubernetesMove): Promise<string[]> {
  const inKubernetes = async () => {
    const api = await cluster.kubernetes();
    const [nodes, objects] = await Promise.all([listNodes(api), removedObjects(api, move.version)]);
    return [...unfitNodes(nodes, move), ...objects];
  };
  const found = await Promise.all([
    mapLimited(move.nodes, 8, (node) => configFindings(node, move)),
    cluster.options.withoutKubernetes ? [] : inKubernetes(),
  ]);
  return [...new Set(found.flat(2))];
}

export async function requireKubernetesCanMove(cluster: Cluster, move: KubernetesMove): Promise<void> {
  const what = `what would stop Kubernetes ${move.version}`;
  const findings = await answerOrRefuse(
    cluster,
    { what, timeout: "health", refusal: "Kubernetes was not upgraded." },
    () => kubernetesMoveFindings(cluster, move),
  );
  if (findings.length > 0) throw new TalosStackError(findings.join("\n"));
}

/** The spec's own configs have passed these checks. A running one may have been edited by hand. */
async function configFindings({ client, isEdited }: MovingNode, { version, plan }: KubernetesMove): Promise<string[]> {
  const config = new MachineConfig((await client.configs()).running);
  const { kubernetesVersions } = config;
  const obstacles = Object.values(kubernetesVersions).flatMap((from) => kubernetesUpgradeObstacle(from, version) ?? []);
  const moving = runningComponents(config).filter(
    (component) => !isEdited && minorOf(kubernetesVersions[component.replace("kube-", "")] ?? "") < minorOf(version),
  );
  const refused = moving
    .flatMap((component) => [...removedArguments(config, component, version)])
    .filter(({ phrase }) => !plan.confirmed(phrase!))
    .map(
      ({ message, phrase }) =>
        `The running config of ${client.label} is in the way. ${message} Take it out of the patch, or run ` +
        `talos-stack repair if it was set by hand. To go on with it, ${howToConfirm(plan, phrase!)}.`,
    );
  return [...obstacles.map((obstacle) => `Kubernetes cannot be upgraded: ${obstacle}`), ...refused];
}

/** `upgrade-k8s` asks every machine that has a Node for its Talos, also one that the stack does not know. */
function unfitNodes(registered: readonly KubernetesNode[], move: KubernetesMove): string[] {
  const { version, nodes, departing = [], isPartial } = move;
  const isOf = (node: KubernetesNode, { client, recorded }: MovingNode) => fits(node, recorded[0] ?? client.route);
  // A Node that no record fits may yet be of a machine that Kubernetes knows by another name and address.
  const knowsOwn = nodes.every((own) => registered.some((node) => isOf(node, own)));
  return registered.flatMap((node) => {
    const { name } = node.metadata;
    const own = nodes.find((candidate) => isOf(node, candidate));
    if (own ? own.upgradesTalos : isPartial || !knowsOwn || departing.some((one) => fits(node, one))) return [];
    if (!own && isSilent(node))
      return `The Node ${name} does not report, and upgrade-k8s needs an answer from every Node. Bring its machine back, or run: kubectl delete node ${name}`;
    const talos = talosVersionOf(node);
    const newest = talos === undefined ? undefined : releaseOf(talos)?.kubernetes.newest;
    return minorOf(version) > (newest ?? Infinity)
      ? `The Node ${name} runs Talos ${talos}, which supports Kubernetes up to 1.${newest}, not ${version}. Upgrade its Talos first.`
      : [];
  });
}

async function removedObjects(api: KubernetesApi, version: string): Promise<string[]> {
  const found = await mapLimited(resourcesRemovedIn(minorOf(version)), 4, async ({ groupVersion, resource }) => {
    const { length } = await listIfServed(api, groupVersion, resource);
    const has = `The cluster has ${length} of the ${resource} of ${groupVersion}`;
    return length > 0 ? `${has}, which Kubernetes ${version} no longer serves. Delete them first.` : [];
  });
  return found.flat();
}
