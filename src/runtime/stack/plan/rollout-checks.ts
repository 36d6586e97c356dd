// What canaries and skipped nodes make impossible, given what the stack has.
import { isSameMachine, versionsOf } from "../../formats/cluster/records";
import { locateInSpec } from "../../spec/load";
import type { NodePlan } from "../../spec/node-plan";
import { pathOfKey } from "../../spec/rollout-checks";
import type { Problem } from "../../support/errors";
import { configBeforeUpgrade } from "../../talos/interim-config";
import { upgradeObstacle } from "../../talos/upgrade-paths";
import { downgradeProblems } from "../change-checks";
import type { PlanInput } from "./input";
import { entryOfMachine, hasUnknownMachine, keepsEntry } from "./machines";
import type { PlannedNode } from "./nodes";
import type { PlanFindings, NodeAction, PlannedChange } from "./plan";

export function checkRollout(input: PlanInput, actions: readonly NodeAction[]): PlanFindings {
  const paths = input.nodes.map((node) => ({ node, problems: pathProblems(input, node) }));
  return {
    problems: [
      ...paths.flatMap(({ node, problems }) => (node.skip ? skipProblems(input, node) : problems)),
      ...quorumProblems(input, actions),
    ],
    warnings: paths
      .filter(({ node, problems }) => node.skip && problems.length > 0)
      .map(({ node }) => `${node.name} is skipped, and falls too far behind to catch up in one update.`),
  };
}

function problemAt(
  { spec, file }: PlanInput,
  name: string,
  key: "skip" | "talosVersion",
  message: string,
  fix: string,
) {
  return locateInSpec(file, { path: pathOfKey(spec, name, key), message, fix });
}

/**
 * Checks the upgrade of a node whose versions differ from the cluster's, now or at the last upgrade. The cluster's own
 * upgrade is checked elsewhere.
 */
function pathProblems(input: PlanInput, node: NodePlan): Problem[] {
  const { entries, spec, nodes } = input;
  const { name, talosVersion } = node;
  const last = entries.bootstrap && entries.upgrade?.record;
  if (!last || (!last.own && talosVersion === spec.talosVersion)) return [];
  const record = entryOfMachine(entries, node, nodes)?.record;
  const from = record && versionsOf(last, record.name);
  if (!from) return [];
  const to = { talosVersion, kubernetesVersion: spec.kubernetesVersion };
  const obstacle = upgradeObstacle(from, to);
  const fix = `Give it a talosVersion of its own and raise that step by step, or reset it and give nodes.${name}.machine a new value.`;
  return [
    ...downgradeProblems(from, to, spec.confirm, `For ${name}, Talos`, node.role),
    ...(obstacle ? [{ message: `${name} cannot reach these versions in one update: ${obstacle}`, fix }] : []),
  ].map((problem) => problemAt(input, name, "talosVersion", problem.message, problem.fix));
}

/** The config that an upgrade needs goes before it, and has to be in effect by then. */
export function splitProblems({ spec }: PlanInput, planned: readonly PlannedNode[]): Problem[] {
  if (spec.rollout.reboot === "drain") return [];
  const stuck = planned.flatMap(({ action, edit }) => {
    if (!edit || !(action.talos ?? action.kubernetes)) return [];
    const first = edit.before.changesTo(configBeforeUpgrade(edit.before, edit.after)).map(({ path }) => path.join("."));
    const isFirst = ({ path }: PlannedChange) => first.some((one) => `${one}.`.startsWith(`${path}.`));
    return edit.changes.filter((change) => change.effect === "reboot" && isFirst(change)).map(({ path }) => path);
  });
  if (stuck.length === 0) return [];
  const paths = [...new Set(stuck)].join(", ");
  return [
    {
      message: `The change to ${paths} must take effect before the upgrade. That needs a reboot, but rollout.reboot is ${spec.rollout.reboot}.`,
      fix: "Make two updates. First apply this edit with the former versions, and run talos-stack reboot. Then raise the versions.",
    },
  ];
}

/**
 * Refuses the edits that would have to contact a skipped node. Replacing its entry runs a delete on the machine, and a
 * bootstrap has to ask whether it has etcd data.
 */
function skipProblems(input: PlanInput, node: NodePlan): Problem[] {
  const { entries, spec } = input;
  const { name, role } = node;
  const related = entries.nodes.filter(
    ({ resource, record }) =>
      !resource.delete && (record.name === name || record.address === node.address || isSameMachine(record, node)),
  );
  const refuse = (message: string, fix: string) => [problemAt(input, name, "skip", message, fix)];
  const isChanged = related.some(({ record }) => record.name !== name || !keepsEntry(record, node));
  if (isChanged && !hasUnknownMachine(node))
    return refuse(
      `${name} is skipped, so its name, address and machine cannot change.`,
      "Remove skip, or undo that edit.",
    );
  if (role === "worker" || related.length === 0) return [];
  if (!entries.bootstrap) {
    const message = `${name} has its config and may hold etcd data, so the bootstrap has to ask it.`;
    return refuse(message, "Remove skip. If the machine is lost, remove the node.");
  }
  if ((entries.upgrade?.record ?? spec).kubernetesVersion === spec.kubernetesVersion) return [];
  const message = `A Kubernetes upgrade needs every control plane, and ${name} is skipped.`;
  return refuse(message, `Keep kubernetesVersion until ${name} is back, or remove the node first.`);
}

function quorumProblems(input: PlanInput, actions: readonly NodeAction[]): Problem[] {
  const { entries, nodes, spec } = input;
  const members = nodes.filter((node) => node.role === "controlplane" && entryOfMachine(entries, node, nodes));
  const skipped = members.filter(({ skip }) => skip).map(({ name }) => name);
  const canSpareOne = members.length - skipped.length - 1 > members.length / 2;
  if (!entries.bootstrap || skipped.length === 0 || canSpareOne || spec.rollout.allowQuorumLoss) return [];
  const changed = actions
    .filter(({ talos, apply }) => talos ?? (apply === "live" || apply === "reboot"))
    .flatMap(({ name }) => (members.some((member) => member.name === name) ? name : []));
  if (changed.length === 0) return [];
  const message = `While ${skipped.join(", ")} is skipped, etcd has no quorum without ${changed.join(" or ")}, which this update changes.`;
  const fix =
    "Wait with this change until the skipped control plane is back, remove that node first, or set rollout.allowQuorumLoss: true.";
  return [problemAt(input, skipped[0]!, "skip", message, fix)];
}
