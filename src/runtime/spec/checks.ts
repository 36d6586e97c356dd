import type * as z from "zod";
import { splitHostPort } from "../support/hosts";
import { isRecord, mapOf } from "../support/json";
import { contains } from "../support/subnets";
import { minorOf } from "../support/versions";
import { problemsOf } from "../support/zod-problems";
import type { Finding } from "../support/zod-problems";
import { NEWEST_CONTRACT, OLDEST_CONTRACT, releaseOf } from "../talos/support-matrix";
import type { Versions } from "../talos/upgrade-paths";
import { type RefusableAct, unlessConfirmed } from "./confirm";
import { imageChecks, isRoleOfUnknownPool, poolChecks } from "./fleet-checks";
import { NO_VARIABLES, PLACEHOLDER } from "./foreign-syntax";
import { withStandIns } from "./from-code";
import { withPoolsResolved, withRolesOfPools } from "./pools";
import { releaseChecks } from "./releases/checks";
import { rolloutChecks } from "./rollout-checks";
import { forwarders } from "./routes";
import { AUTO_HOSTNAME } from "../talos/node";
import { MAX_NODES, nodeSchema, poolSchema, SPEC_VERSION, specSchema } from "./schema";
import type { Spec, SpecNode, SpecPool } from "./schema";

/** The parts of a spec that are valid by themselves. */
export type PartialSpec = Partial<Omit<Spec, "nodes" | "pools">> & {
  pools?: Record<string, Partial<SpecPool>>;
  nodes: Record<string, Partial<SpecNode>>;
};

export interface Inspection {
  /** Only when there are no findings. */
  readonly spec?: Spec;
  /** The same, with a pool's values left on the pool, where a program can still change them. */
  readonly unresolved?: Spec;
  readonly valid: PartialSpec;
  readonly findings: Finding[];
}

/** Finds all that is wrong with a spec. One bad key hides no problem among the others. */
export function inspectSpec(written: unknown): Inspection {
  const data = withRolesOfPools(withStandIns(written));
  const refusal = refuseOutright(data);
  if (refusal) return { valid: { nodes: {} }, findings: [refusal] };
  const result = specSchema.safeParse(data, { reportInput: true });
  const spec = result.data && withPoolsResolved(result.data);
  const valid = spec ?? withPoolsResolved(salvage(data));
  const findings = [
    ...(result.error ? problemsOf(result.error, specSchema) : [])
      .filter((finding) => !isRoleOfUnknownPool(finding, data))
      .map(withoutVariables),
    ...(isRecord(data)
      ? [endpointCheck, versionChecks, subnetChecks, poolChecks, nodeChecks, imageChecks, releaseChecks, rolloutChecks]
      : []
    ).flatMap((check) => [...check(valid, data as Record<string, unknown>)]),
  ];
  return { ...(findings.length === 0 && { spec, unresolved: result.data }), valid, findings };
}

function withoutVariables(finding: Finding): Finding {
  return PLACEHOLDER.test(finding.message) ? { ...finding, fix: NO_VARIABLES } : finding;
}

function refuseOutright(data: unknown): Finding | undefined {
  if (!isRecord(data)) return undefined;
  if (isRecord(data.sops)) {
    const fix = "Decrypt it: the spec holds no secret. Patches, vars and Helm values may be SOPS files.";
    return { path: ["sops"], message: "This spec is encrypted with SOPS.", fix };
  }
  if (Number(data.version) > SPEC_VERSION) {
    const fix = `This runtime reads format ${SPEC_VERSION}. Run create-talos-stack update from a newer release.`;
    return { path: ["version"], message: `The spec has format ${Number(data.version)}.`, fix };
  }
  // JavaScript gives this key a meaning of its own, and the schema would drop it without a word.
  const group = ["nodes", "pools"].find((key) => Object.hasOwn(mapOf(data[key]), "__proto__"));
  if (group)
    return {
      path: [group, "__proto__"],
      message: "__proto__ cannot be a name.",
      fix: "Use letters, digits and hyphens.",
    };
  if (isRecord(data.nodes) && Object.keys(data.nodes).length > MAX_NODES) {
    return {
      path: ["nodes"],
      message: `There are more than ${MAX_NODES} nodes.`,
      fix: "Split them into several clusters.",
    };
  }
  return undefined;
}

function salvage(data: unknown): PartialSpec {
  const each = (key: string, shape: Record<string, z.ZodType>) => {
    const entries = Object.entries(isRecord(data) && isRecord(data[key]) ? data[key] : {});
    return Object.fromEntries(entries.map(([name, entry]) => [name, validKeys(shape, entry)]));
  };
  return {
    ...validKeys(specSchema.shape, data),
    pools: each("pools", poolSchema.shape),
    nodes: each("nodes", nodeSchema.shape),
  };
}

function validKeys(shape: Record<string, z.ZodType>, data: unknown): object {
  if (!isRecord(data)) return {};
  return Object.fromEntries(Object.entries(shape).map(([key, schema]) => [key, schema.safeParse(data[key]).data]));
}

function* endpointCheck(_spec: PartialSpec, given: Record<string, unknown>): Iterable<Finding> {
  if (given.endpoint !== undefined || given.vip !== undefined) return;
  const fix = "Set endpoint to the Kubernetes API's URL, such as https://CONTROL-PLANE:6443, or set vip.";
  yield { path: [], message: "There is neither an endpoint nor a vip.", fix };
}

function* versionChecks({ talosVersion, kubernetesVersion, contract, confirm }: PartialSpec): Iterable<Finding> {
  const oldest = `v1.${OLDEST_CONTRACT}`;
  if (contract && minorOf(contract) < OLDEST_CONTRACT) {
    yield { path: ["contract"], message: `Contract ${contract} is too old.`, fix: `Use ${oldest} or later.` };
  }
  if (contract && minorOf(contract) > NEWEST_CONTRACT) {
    const message = `Contract ${contract} may keep settings in places that this release does not check.`;
    yield {
      path: ["contract"],
      message,
      fix: `Use contract v1.${NEWEST_CONTRACT}, which newer Talos versions read too.`,
    };
    return;
  }
  if (!talosVersion) return;
  const talos = minorOf(talosVersion);
  if (talos < OLDEST_CONTRACT) {
    yield { path: ["talosVersion"], message: `Talos ${talosVersion} is too old.`, fix: `Use ${oldest} or later.` };
  } else if (contract && minorOf(contract) > talos) {
    const message = `Talos ${talosVersion} cannot read configs of contract ${contract}.`;
    yield { path: ["contract"], message, fix: `Use contract v1.${talos}, or a newer talosVersion.` };
  }
  const pair = kubernetesVersion ? unsupportedPair({ talosVersion, kubernetesVersion }) : undefined;
  for (const { message, fix } of pair ? unlessConfirmed(confirm, pair) : [])
    yield { path: ["kubernetesVersion"], message, fix };
}

/**
 * Older releases of Talos take any Kubernetes, so a running cluster may have such a pair. The phrase names both
 * versions, so it permits no other pair.
 */
export function unsupportedPair({ talosVersion, kubernetesVersion }: Versions): RefusableAct | undefined {
  const release = releaseOf(talosVersion);
  if (!release) return undefined;
  const { oldest, newest } = release.kubernetes;
  if (minorOf(kubernetesVersion) >= oldest && minorOf(kubernetesVersion) <= newest) return undefined;
  return {
    message: `Talos ${talosVersion} does not run Kubernetes ${kubernetesVersion}.`,
    fix: `Use Kubernetes 1.${oldest} to 1.${newest}, such as ${release.defaultKubernetes}.`,
    phrase: `accept Kubernetes ${kubernetesVersion} on Talos ${talosVersion}`,
  };
}

function* subnetChecks(spec: PartialSpec): Iterable<Finding> {
  const subnets = (["podSubnets", "serviceSubnets"] as const).flatMap((key) =>
    (spec[key] ?? []).map((cidr, index) => ({ path: [key, index], key, cidr })),
  );
  for (const [index, { path, key, cidr }] of subnets.entries()) {
    const other = subnets.slice(0, index).find((earlier) => overlap(earlier.cidr, cidr));
    const fix = "Choose subnets that share no address with each other or with the nodes.";
    if (other) yield { path, message: `${key} ${cidr} overlaps ${other.key} ${other.cidr}.`, fix };
    const inside = Object.entries(spec.nodes).find(([, { address }]) => address && contains(cidr, address));
    if (inside) yield { path, message: `${key} ${cidr} holds the address of node ${inside[0]}.`, fix };
    else if (spec.vip && contains(cidr, spec.vip.address))
      yield { path, message: `${key} ${cidr} holds the VIP.`, fix };
  }
}

function overlap(a: string, b: string): boolean {
  return contains(a, b) || contains(b, a);
}

function* nodeChecks(spec: PartialSpec, given: Record<string, unknown>): Iterable<Finding> {
  const nodes = Object.entries(spec.nodes);
  if (isRecord(given.nodes) && nodes.every(([, { role }]) => role === "worker")) {
    yield { path: ["nodes"], message: "There is no control plane.", fix: "Give at least one node role: controlplane." };
  }
  const forwards = forwarders(spec);
  const owners = new Map<string, string>();
  for (const [name, node] of nodes) {
    const ownEndpoint = node.endpoint && !forwards(name, node.endpoint) ? node.endpoint : undefined;
    const unique = {
      address: node.address,
      endpoint: ownEndpoint,
      hostname: node.hostname === AUTO_HOSTNAME ? name : (node.hostname ?? name),
      machine: node.machine,
    };
    for (const [key, value] of Object.entries(unique)) {
      if (value === undefined) continue;
      // An endpoint that is another worker's address would send that worker this node's config.
      const identity =
        key === "endpoint" || key === "address" ? `host ${value.replace(/:50000$/, "")}` : `${key} ${value}`;
      const owner = owners.get(identity) ?? name;
      owners.set(identity, owner);
      if (owner === name) continue;
      yield {
        path: ["nodes", name, key],
        message: `Nodes ${owner} and ${name} share the ${key} ${value}.`,
        fix: `Give each node its own ${key}.`,
      };
    }
    if (spec.vip && node.address === spec.vip.address) {
      const message = `The VIP ${node.address} is also the address of node ${name}.`;
      yield { path: ["vip", "address"], message, fix: "Use a free address on the control planes' subnet." };
    }
    if (spec.vip && node.endpoint && splitHostPort(node.endpoint).host === spec.vip.address) {
      const message = `Node ${name} is reached through the VIP, which is gone whenever etcd is down.`;
      yield { path: ["nodes", name, "endpoint"], message, fix: "Use a control plane's own address." };
    }
  }
}
