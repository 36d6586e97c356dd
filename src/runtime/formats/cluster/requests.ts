// What each Command of a TalosCluster is sent. These are stored inputs: a change here updates every user's stack.
import { createHmac } from "node:crypto";
import { isConfirmed } from "../../spec/confirm";
import { installerImageOf, schematicsOf } from "../../spec/installer";
import { patchesOfNode } from "../../spec/node-config";
import type { ConfigPatch } from "../../spec/node-config";
import { configSettingsOf, endpointOf } from "../../spec/node-plan";
import type { NodePlan } from "../../spec/node-plan";
import { poolOf } from "../../spec/pools";
import type { Spec } from "../../spec/schema";
import { stableJson } from "../../support/json";
import { breakingPhrase } from "../../talos/change-classes";
import { traitsOf } from "../../talos/disks";
import { downgradePhrase } from "../../talos/downgrades";
import { sameMachinePhrase } from "../../talos/machine-identity";
import { routeOnly } from "../../talos/node";
import type { NodeRoute } from "../../talos/node";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { rolloutRulesOf } from "../../talos/rollout-rules";
import type { CommandShape } from "../request";
import { versionsOf } from "./records";
import type { NodeRecord, UpgradeRecord } from "./records";
import type {
  BootstrapRequest,
  ClusterGates,
  NodeRequest,
  PoolGates,
  RenderRequest,
  UpgradeRequest,
} from "./request-types";

export const COMMAND_SHAPES = {
  secrets: { verbs: ["create"] },
  config: { verbs: ["create"] },
  upgrade: { verbs: ["create"] },
  node: { verbs: ["create", "update", "delete"], seesPrevious: true },
  bootstrap: { verbs: ["create"] },
  preflight: { verbs: ["create", "update"], seesPrevious: true },
  release: { verbs: ["create", "update", "delete"], seesPrevious: true },
  probes: { verbs: ["create"] },
} satisfies Record<string, CommandShape>;

export interface ClusterFacts {
  readonly stack: string;
  readonly spec: Spec;
  readonly nodes: readonly NodePlan[];
  readonly bundle: SecretsBundle;
  /** Of the nodes that the stack has already, by name. */
  readonly live?: ReadonlyMap<string, { readonly record: NodeRecord }>;
  /** Of those that move to new addresses, by name. */
  readonly moves?: ReadonlyMap<string, NodeRecord>;
  /** The running nodes whose configs the update changes beyond their images. */
  readonly edited?: readonly string[];
  /** What each skipped node was last sent, by name. */
  readonly lastSent?: ReadonlyMap<string, NodeRequest>;
}

function accessOf({ stack, spec, bundle }: ClusterFacts) {
  return { stack, clusterId: bundle.cluster.id, ca: bundle.certs.os, timeouts: spec.timeouts };
}

export function gatesOf({ probes, rollout, timeouts }: Spec): ClusterGates {
  return { timeouts, probes, allowQuorumLoss: rollout.allowQuorumLoss, soak: rollout.soak, ...rolloutRulesOf(rollout) };
}

export function poolGatesOf({ pools }: Pick<Spec, "pools">, pool: string | undefined): PoolGates | undefined {
  const { probes, soak } = poolOf(pools, pool) ?? {};
  return (probes ?? soak) ? { probes, soak } : undefined;
}

export function renderRequest({ stack, spec, bundle }: ClusterFacts): RenderRequest {
  return { operation: "render", stack, clusterId: bundle.cluster.id, bundle, settings: configSettingsOf(spec) };
}

/** Keyed, since it is stored readable and covers secret patches. It leaves out the CAs, which only ever follow the nodes. */
export function nodeDigest({ spec, bundle }: Pick<ClusterFacts, "spec" | "bundle">, node: NodePlan): string {
  return digestOf(bundle, configSettingsOf(spec), { role: node.role, patches: patchesOfNode(node) });
}

export function digestOf(
  bundle: SecretsBundle,
  settings: RenderRequest["settings"],
  { role, patches }: Pick<NodeRequest, "role" | "patches">,
): string {
  const declared = { settings, role, patches: patches.map(({ text }) => text) };
  return createHmac("sha256", bundle.cluster.secret).update(stableJson(declared)).digest("hex").slice(0, 32);
}

export function nodeRequest(facts: ClusterFacts, node: NodePlan, base: string, attempt: number): NodeRequest {
  const { route, role, machine, fingerprint, onRemove, maintenanceAddress, pool, talosVersion } = node;
  return {
    operation: "node",
    ...accessOf(facts),
    ...gatesOf(facts.spec),
    ...{ route, role, machine, fingerprint, onRemove, base, attempt, maintenanceAddress, pool, talosVersion },
    hostname: node.hostname ?? node.name,
    diskTraits: traitsOf(node.installDisk),
    poolGates: poolGatesOf(facts.spec, pool),
    patches: patchesOfNode(node),
    digest: nodeDigest(facts, node),
    reboot: facts.spec.rollout.reboot,
    confirm: phrasesOfNode(facts.spec, node.name),
    skipped: skippedControlPlanes(facts.spec),
    ...(node.skip && configAsSent(facts.lastSent?.get(node.name))),
  };
}

/** Those that make a node's Command run. */
export function phrasesOfNode({ confirm }: Spec, name: string): string[] | undefined {
  const phrases = [breakingPhrase(name), sameMachinePhrase(name)].filter((phrase) => isConfirmed(confirm, phrase));
  return phrases.length > 0 ? phrases : undefined;
}

export function skippedControlPlanes({ nodes }: Spec): string[] | undefined {
  const skipped = Object.values(nodes).filter(({ role, skip }) => skip && role === "controlplane");
  return skipped.length > 0 ? skipped.map(({ address }) => address) : undefined;
}

/** A stored request is what its node has, and a skipped node gets nothing new. */
function configAsSent(last: NodeRequest | undefined): Partial<NodeRequest> {
  if (!last) return { reserved: true };
  const { hostname, base, patches, digest, attempt, talosVersion } = last;
  return { hostname, base, patches, digest, attempt, talosVersion };
}

/** Undefined where a node follows the cluster. */
function ownVersionOf(spec: Spec, { talosVersion }: NodePlan): string | undefined {
  return talosVersion === spec.talosVersion ? undefined : talosVersion;
}

export function upgradeRequest(facts: ClusterFacts): UpgradeRequest {
  const { talosVersion, kubernetesVersion, contract, rollout } = facts.spec;
  // Behind an air gap the installer is in the bundle, and the factory out of reach.
  const [schematic, ...more] = facts.spec.airgap ? [] : schematicsOf(facts.spec);
  const { edits, placesOf } = editsOf(facts);
  const downgrades = downgradesOf(facts.spec, facts.nodes);
  return {
    operation: "upgrade",
    ...accessOf(facts),
    ...gatesOf(facts.spec),
    ...{ talosVersion, kubernetesVersion, contract, workerBatchSize: rollout.workerBatchSize },
    schematic,
    edits,
    downgrades: downgrades.length > 0 ? downgrades : undefined,
    moreSchematics: more.length > 0 ? more : undefined,
    nodes: facts.nodes.map((node) => {
      const { route, role, machine, installerImage: image } = node;
      const former = facts.moves?.get(node.name);
      return {
        ...{ route, role, machine, image, patches: placesOf.get(node.name) },
        poolGates: poolGatesOf(facts.spec, node.pool),
        talosVersion: ownVersionOf(facts.spec, node),
        pool: node.pool,
        batchSize: poolOf(facts.spec.pools, node.pool)?.batchSize,
        movesFrom: former && routeOnly(former),
      };
    }),
  };
}

/** Without an edit, the request is what it has always been. */
function editsOf({ spec, nodes, bundle, edited = [] }: ClusterFacts) {
  const [patches, placeOf] = [[] as ConfigPatch[], new Map<string, number>()];
  const place = (patch: ConfigPatch) => {
    if (!placeOf.has(patch.text)) placeOf.set(patch.text, patches.push(patch) - 1);
    return placeOf.get(patch.text)!;
  };
  const own = nodes.filter(({ name }) => edited.includes(name));
  const placesOf = new Map(own.map((node) => [node.name, patchesOfNode(node).map(place)]));
  const edits = { bundle, settings: configSettingsOf(spec), reboot: spec.rollout.reboot, patches };
  return { edits: own.length > 0 ? edits : undefined, placesOf };
}

function downgradesOf({ confirm }: Spec, nodes: readonly NodePlan[]): string[] {
  const versions = new Set(nodes.map(({ talosVersion }) => talosVersion));
  return [...versions].filter((version) => isConfirmed(confirm, downgradePhrase(version)));
}

/** No node's name starts like this. */
const DOWNGRADE_TRIGGER = "(back to) ";

/** What an upgrade brings a node to, as its trigger has it. So the end of a skip starts an upgrade. */
export function triggerOf(node: { route: NodeRoute; image: string; talosVersion?: string }): string {
  return node.route.skipped ? "skipped" : `${node.image} ${node.talosVersion ?? ""}`.trim();
}

/** Only nodes that differ from the rest are named, so adding any other node starts no upgrade. */
export function upgradeTriggers(spec: Spec, nodes: readonly NodePlan[]): string[] {
  const image = installerImageOf(spec);
  const own = nodes.flatMap((node) => {
    const trigger = triggerOf({
      route: node.route,
      image: node.installerImage,
      talosVersion: ownVersionOf(spec, node),
    });
    return trigger === image ? [] : `${node.name} ${trigger}`;
  });
  return [
    `talos ${spec.talosVersion}`,
    `kubernetes ${spec.kubernetesVersion}`,
    `contract ${spec.contract}`,
    image,
    ...own.sort(),
    // After an upgrade that stopped halfway, the former version alone would change nothing here.
    ...downgradesOf(spec, nodes).map((version) => DOWNGRADE_TRIGGER + version),
  ];
}

/** The images in stored triggers. Undefined when they cannot be read, as when an image is a secret. */
export function readUpgradeTriggers(triggers: unknown) {
  if (!Array.isArray(triggers) || !triggers.every((line) => typeof line === "string")) return undefined;
  const goesBack = (line: string) => line.startsWith(DOWNGRADE_TRIGGER);
  const [image, ...own] = triggers.slice(3).filter((line) => !goesBack(line));
  const downgrades = triggers.filter(goesBack).map((line) => line.slice(DOWNGRADE_TRIGGER.length));
  if (!image) return undefined;
  return { image, downgrades, own: new Map(own.map((line) => line.split(/ (.*)/) as [string, string])) };
}

/** The image that the last upgrade left a node at. */
export function lastImageOf(record: UpgradeRecord, triggers: unknown, name: string): string | undefined {
  const last = readUpgradeTriggers(triggers);
  return versionsOf(record, name).image ?? last?.own.get(name)?.split(" ")[0] ?? last?.image;
}

export function bootstrapRequest(facts: ClusterFacts): BootstrapRequest {
  const routes = (wanted: NodePlan["role"]) =>
    facts.nodes.filter(({ role, skip }) => role === wanted && !skip).map(({ route }) => route);
  const own = facts.nodes.filter((node) => ownVersionOf(facts.spec, node));
  return {
    operation: "bootstrap",
    ...accessOf(facts),
    controlPlanes: routes("controlplane"),
    workers: routes("worker"),
    endpoint: endpointOf(facts.spec),
    kubernetesCa: facts.bundle.certs.k8s,
    talosVersion: facts.spec.talosVersion,
    ownVersions: own.length > 0 ? Object.fromEntries(own.map((node) => [node.name, node.talosVersion])) : undefined,
  };
}
