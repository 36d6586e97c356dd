// What each Command of a TalosCluster is sent. These are stored inputs: a change here updates every user's stack.
import { createHmac } from "node:crypto";
import { isConfirmed } from "../../spec/confirm";
import { installerImageOf, schematicsOf } from "../../spec/installer";
import { patchesOfNode } from "../../spec/node-config";
import { configSettingsOf, endpointOf } from "../../spec/node-plan";
import type { NodePlan } from "../../spec/node-plan";
import { poolOf } from "../../spec/pools";
import type { Spec } from "../../spec/schema";
import { stableJson } from "../../support/json";
import { breakingPhrase } from "../../talos/change-classes";
import { traitsOf } from "../../talos/disks";
import { extensionServicesIn } from "../../talos/extension-services";
import { sameMachinePhrase } from "../../talos/machine-identity";
import { routeOnly } from "../../talos/node";
import type { NodeRoute } from "../../talos/node";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { rolloutRulesOf } from "../../talos/rollout-rules";
import type { CommandShape } from "../request";
import { versionsOf } from "./records";
import type { NodeRecord, UpgradeRecord } from "./records";
import type { BootstrapRequest, NodeRequest, RenderRequest, UpgradeRequest } from "./request-types";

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
  /** What each skipped node was last sent, by name. */
  readonly lastSent?: ReadonlyMap<string, NodeRequest>;
}

function accessOf({ stack, spec, bundle }: ClusterFacts) {
  return { stack, clusterId: bundle.cluster.id, ca: bundle.certs.os, timeouts: spec.timeouts };
}

function gatesOf({ probes, rollout }: Spec) {
  return { probes, allowQuorumLoss: rollout.allowQuorumLoss, soak: rollout.soak, ...rolloutRulesOf(rollout) };
}

export function renderRequest({ stack, spec, bundle }: ClusterFacts): RenderRequest {
  return { operation: "render", stack, clusterId: bundle.cluster.id, bundle, settings: configSettingsOf(spec) };
}

/** Keyed, since it is stored readable and covers secret patches. It leaves out the CAs, which only ever follow the nodes. */
export function nodeDigest({ spec, bundle }: Pick<ClusterFacts, "spec" | "bundle">, node: NodePlan): string {
  const declared = {
    settings: configSettingsOf(spec),
    role: node.role,
    patches: patchesOfNode(node).map(({ text }) => text),
  };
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
  return {
    operation: "upgrade",
    ...accessOf(facts),
    ...gatesOf(facts.spec),
    ...{ talosVersion, kubernetesVersion, contract, workerBatchSize: rollout.workerBatchSize },
    schematic,
    moreSchematics: more.length > 0 ? more : undefined,
    nodes: facts.nodes.map((node) => {
      const { route, role, machine, installerImage: image } = node;
      const former = facts.moves?.get(node.name);
      return {
        ...{ route, role, machine, image, services: newServicesOf(facts, node) },
        talosVersion: ownVersionOf(facts.spec, node),
        pool: node.pool,
        batchSize: poolOf(facts.spec.pools, node.pool)?.batchSize,
        movesFrom: former && routeOnly(former),
      };
    }),
  };
}

/** Only for a node whose config this up changes: in any other up, the request is what it has always been. */
function newServicesOf(facts: ClusterFacts, node: NodePlan): NodeRequest["patches"] | undefined {
  const record = facts.live?.get(node.name)?.record;
  if (!record) return undefined;
  const services = node.patches.flatMap(({ text, secret }) =>
    extensionServicesIn(text).map((service) => ({ text: service.text, secret })),
  );
  return services.length > 0 && record.digest !== nodeDigest(facts, node) ? services : undefined;
}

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
  ];
}

/** The images in stored triggers. Undefined when they cannot be read, as when an image is a secret. */
export function readUpgradeTriggers(triggers: unknown): { image: string; own: Map<string, string> } | undefined {
  if (!Array.isArray(triggers) || !triggers.every((line) => typeof line === "string")) return undefined;
  const [image, ...own] = triggers.slice(3);
  return image ? { image, own: new Map(own.map((line) => line.split(/ (.*)/) as [string, string])) } : undefined;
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
