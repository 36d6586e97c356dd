import { availableParallelism } from "node:os";
import { schematicAmong } from "../../tools/talosctl/machine-facts";
import { isStandIn } from "../../spec/from-code";
import type { Desired } from "../../stack/desired";
import { actionOf } from "../../stack/plan/config-edit";
import type { PlannedChange } from "../../stack/plan/plan";
import type { StoredNode } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { compareVersions } from "../../support/versions";
import { classifyChanges } from "../../talos/change-classes";
import type { Effect } from "../../talos/change-classes";
import { schematicIdOf } from "../../talos/image-names";
import { isLeftFromInstall } from "../../talos/installer-fit";
import { MachineConfig } from "../../talos/machine-config";
import type { ConfigChange } from "../../talos/machine-config";
import type { Role } from "../../talos/node";
import { comparableConfigs } from "../../tools/talosctl/live-configs";
import { configsAmong } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { ChangeText } from "./change-text";
import { findOwed, OWED_RESOURCES } from "./owed";
import type { OwedWork } from "./owed";
import type { HandedOver } from "./releases";
import { surveyStack } from "./stack-survey";
import type { Stray } from "./strays";
import type { Absence, NodeAnswer, SurveyedNode } from "./survey";

/** A node in `diff --json`. Later releases only add to it. */
export interface NodeDrift {
  readonly name: string;
  readonly role: Role;
  readonly address?: string;
  /** `added` and `removed` compare the spec with the stack; the rest compare it with the node. */
  readonly state: "matches" | "differs" | "added" | "removed" | Absence;
  readonly reason?: string;
  /** Of its Command. */
  readonly urn?: string;
  /** The project has changed for this node since the last up that got through it. */
  readonly pending: boolean;
  readonly needsReboot: boolean;
  /** The wanted config is staged, and the next boot takes it. */
  readonly staged: boolean;
  readonly versions: readonly VersionDrift[];
  readonly changes: readonly ShownChange[];
}

export interface VersionDrift {
  readonly of: "talos" | "schematic" | "kubernetes";
  readonly live: string;
  readonly wanted: string;
}

export interface ShownChange {
  readonly path: string;
  readonly action: PlannedChange["action"];
  /** When it takes effect. Absent for one that is only in a staged config. */
  readonly effect?: Effect;
  readonly needsReboot: boolean;
  /** It is in a staged config and not yet in the running one. */
  readonly atNextBoot: boolean;
  /** A masked difference; left out with `--paths-only`. */
  readonly lines?: readonly string[];
}

export interface Drift extends OwedWork {
  readonly nodes: readonly NodeDrift[];
  readonly strays: readonly Stray[];
  readonly handedOver: readonly HandedOver[];
  /** The stack's nodes, with their answers. */
  readonly surveyed: readonly SurveyedNode[];
}

const NOTHING = { needsReboot: false, staged: false, versions: [], changes: [] };

export async function findDrift(
  talosctl: Talosctl,
  cluster: StackCluster,
  desired: Desired,
  { pathsOnly = false } = {},
): Promise<Drift> {
  const reachable = desired.nodes.filter(({ route }) => !isStandIn(route.address));
  const isListed = ({ name, address }: { name: string; address: string }) =>
    desired.nodes.some(({ route }) => route.name === name || route.address === address);
  const unlisted = cluster.nodes.filter(({ route }) => !isListed(route));
  // Without a spec, those are nodes that got their configs as user data. With one, they are to be removed.
  const [asked, configs] = await Promise.all([
    surveyStack<StoredNode>(
      talosctl,
      cluster,
      [...reachable, ...(desired.spec ? [] : unlisted)],
      [...OWED_RESOURCES, "extensions"],
    ),
    mapLimited(reachable, availableParallelism(), (node) => node.render(talosctl)),
  ]);
  // A machine that is new to the stack may be in the cluster already, but is owed nothing.
  const isOfStack = (_: unknown, index: number) => !reachable[index] || reachable[index].urn !== undefined;
  const found = await findOwed(talosctl, asked.filter(isOfStack), cluster);
  const { owed, unknown, handedOver, nodes: surveyed } = found;
  const answers = asked.map((node) => (surveyed.find(({ client }) => client === node.client) ?? node).answer);
  const listed = await mapLimited(desired.nodes, availableParallelism(), async (node): Promise<NodeDrift> => {
    const { role, route, urn, pending = false } = node;
    const index = reachable.indexOf(node);
    const answer = answers[index];
    const known = { name: route.name, role, address: answer && route.address, urn, pending };
    if (answer?.state === "up")
      return { ...known, ...(await compare(talosctl, node, answer, configs[index]!, pathsOnly)) };
    const isNew = !answer || (urn === undefined && answer.state !== "foreign" && answer.state !== "skipped");
    return { ...known, ...NOTHING, state: isNew ? "added" : answer.state, reason: answer?.reason };
  });
  const removed = (desired.spec ? unlisted : []).map(({ role, route }): NodeDrift => ({
    name: route.name,
    role,
    address: route.address,
    pending: true,
    ...NOTHING,
    state: "removed",
  }));
  const isKnown = ({ name, address }: Stray) =>
    [...unlisted, ...desired.nodes.filter(({ pending }) => pending)].some(
      ({ route }) => route.name === name || route.address === address,
    );
  const strays = found.strays.filter((stray) => !isKnown(stray));
  return { nodes: [...listed, ...removed], owed, unknown, strays, handedOver, surveyed };
}

async function compare(
  talosctl: Talosctl,
  node: StoredNode,
  answer: Extract<NodeAnswer, { state: "up" }>,
  config: string,
  pathsOnly: boolean,
): Promise<Pick<NodeDrift, "state" | keyof typeof NOTHING>> {
  const wanted = new MachineConfig(config);
  const live = await comparableConfigs(talosctl, configsAmong(answer.resources.machineconfig!), wanted);
  const read = (text: string) => (text === config ? wanted : new MachineConfig(text));
  const running = read(live.running);
  const counts = (change: ConfigChange) => !isLeftFromInstall(change, wanted);
  const now = classifyChanges(running, wanted, answer.version).filter(counts);
  const later =
    live.nextBoot === undefined || live.nextBoot === live.running
      ? now
      : read(live.nextBoot).changesTo(wanted).filter(counts);
  const pathOf = ({ path }: ConfigChange) => path.join(".");
  const onlyLater = later.filter((change) => !now.some((other) => pathOf(other) === pathOf(change)));

  const isSame = now.length + later.length === 0;
  if (!isSame) [live.running, live.nextBoot ?? ""].forEach((text) => talosctl.masker.addYaml(text));
  const text = isSame || pathsOnly ? undefined : new ChangeText(talosctl.masker, wanted);
  const changes = [...now, ...onlyLater].map((change) => ({
    path: talosctl.masker.mask(pathOf(change)),
    action: actionOf(change),
    effect: now.find((other) => other === change)?.effect,
    needsReboot: now.some((other) => other === change && other.effect === "reboot"),
    atNextBoot: onlyLater.includes(change),
    lines: text?.linesOf(change),
  }));
  const versions = [...talosDrift(node, answer), ...kubernetesDrift(running, wanted)];
  return {
    state: isSame && versions.length === 0 ? "matches" : "differs",
    needsReboot: changes.some((change) => change.needsReboot) || versions.some(({ of }) => of !== "kubernetes"),
    staged: now.length > 0 && later.length === 0,
    versions,
    changes,
  };
}

function talosDrift(
  { talos }: StoredNode,
  { version, resources }: Extract<NodeAnswer, { state: "up" }>,
): VersionDrift[] {
  if (!talos) return [];
  const [live, wanted] = [schematicAmong(resources.extensions!), schematicIdOf(talos.image ?? "")];
  return [
    ...(compareVersions(version, talos.version) === 0
      ? []
      : [{ of: "talos", live: version, wanted: talos.version } as const]),
    ...(wanted === undefined || wanted === live ? [] : [{ of: "schematic", live, wanted } as const]),
  ];
}

function kubernetesDrift(running: MachineConfig, wanted: MachineConfig): VersionDrift[] {
  const target = wanted.kubernetesVersions;
  const moved = Object.entries(running.kubernetesVersions).filter(
    ([name, live]) => name in target && target[name] !== live,
  );
  const pairs = new Map(moved.map(([name, live]) => [live, target[name]!]));
  return [...pairs].map(([live, version]) => ({ of: "kubernetes", live, wanted: version }));
}
