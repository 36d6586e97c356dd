import { parseDocument } from "yaml";
import { inspectCluster } from "../adopt/inspect-cluster";
import type { Sealing } from "../adopt/sealing";
import { layOut } from "../adopt/spec-files";
import { SCHEMA_COMMENT } from "../project/new-spec";
import type { ProjectFile } from "../project/plan";
import { FROM_CODE } from "../runtime/spec/from-code";
import { endpointOf } from "../runtime/spec/node-plan";
import { findUserData, unignoredUserData } from "../runtime/stack/user-data";
import { InputError } from "../runtime/support/errors";
import { canonicalHost, hostOfUrl } from "../runtime/support/hosts";
import { shortStackName } from "../runtime/support/project";
import { shellWord } from "../runtime/support/shell";
import { type NodeRoute, routeTo } from "../runtime/talos/node";
import { loadSettings } from "../runtime/talos/settings";
import { readSecretConfig } from "../runtime/tools/pulumi/stack-config";
import { describeUrn } from "../runtime/tools/pulumi/state";
import { differingSecrets, keysOfBundle, withOneEncryptionKey } from "../runtime/tools/talosctl/secrets-file";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { inheritanceOf } from "./inheritance";
import { actsOnNodes, controlPlanesOf, kindOfEntry, type MigratedStack, secretAddressesOf } from "./migrated-stack";
import { Outside, type OutputSource } from "./outside";
import { programPatches } from "./program-patches";

export interface Preparation {
  readonly talosctl: Talosctl;
  readonly sealing: Sealing;
  /** Every file that the program can reach, and the text of its sources. */
  readonly files: readonly string[];
  readonly code: string;
  /** The project has other stacks, so this one gets a spec and a folder of its own. */
  readonly isOneOfSeveral: boolean;
  readonly node: readonly string[];
  readonly without: readonly string[];
}

/** What the edit of the program has to do for one stack. */
export interface PreparedStack {
  readonly stack: string;
  readonly specFile: string;
  readonly files: readonly ProjectFile[];
  readonly notes: readonly string[];
  /** The keys that the program has to set, each with what it is to be. */
  readonly fromCode: readonly { readonly key: string; readonly value: string }[];
  readonly dependsOn: readonly string[];
  readonly hasUserData: boolean;
  readonly unignored: readonly string[];
  /** Resources whose parent goes. */
  readonly children: readonly string[];
}

export async function prepareStack(stack: MigratedStack, preparation: Preparation): Promise<PreparedStack> {
  const { talosctl, sealing, isOneOfSeveral } = preparation;
  const { directory, cluster, resources } = stack;
  const short = shortStackName(stack.stack);
  const inherited = {
    ...inheritanceOf(stack, loadSettings(directory), Object.values(await readSecretConfig(stack))),
    patches: programPatches(directory, preparation.files, preparation.code, stack.nodes),
  };
  const keys = cluster.bundle
    ? keysOfBundle(cluster.bundle)
    : { credentials: cluster.credentials, endpoints: [], nodes: [] };
  const without = preparation.without.map(canonicalHost);
  const derived = await inspectCluster(talosctl, keys, { ...leadsOf(stack, preparation.node), without }, inherited);
  const stale = cluster.bundle ? differingSecrets(withOneEncryptionKey(cluster.bundle), derived.bundle) : [];
  if (stale.length > 0) {
    throw new InputError(
      `The nodes differ from the secrets of stack ${stack.stack} in ${stale.join(", ")}, so nothing was written. ` +
        `Store theirs first: talos-stack secrets import TALOSCONFIG --stack ${shellWord(stack.stack)}`,
    );
  }
  const { specText, files, notes } = await layOut(
    derived,
    sealing,
    isOneOfSeveral ? `patches/stacks/${short}` : undefined,
  );

  const document = parseDocument(specText);
  const outside = new Outside(stack);
  const ties = outside.tiesOf(Object.values(derived.spec.nodes).map(({ address }) => address));
  const hidden = secretAddressesOf(stack);
  const outputOf = ({ resource, output }: OutputSource) => `${output} of ${describeUrn(resource.urn)}`;
  const fromCode = Object.entries(derived.spec.nodes).flatMap(([name, { address, endpoint }]) => {
    const { source, own } = ties.nodes.get(address)!;
    const dialled = endpoint === undefined ? undefined : outside.sourcesOf(routeTo(endpoint).address)[0];
    const values = {
      address: source ? outputOf(source) : hidden.includes(address) && "its address, in pulumi.unsecret()",
      endpoint: dialled && outputOf(dialled),
      machine: own.length > 0 && machineAmong(own.map(({ urn }) => describeUrn(urn))),
    };
    if (values.address) document.setIn(["nodes", name, "address"], FROM_CODE);
    if (values.endpoint) document.deleteIn(["nodes", name, "endpoint"]);
    const key = (field: string) => `nodes[${JSON.stringify(name)}].${field}`;
    return Object.entries(values).flatMap(([field, value]) => (value ? { key: key(field), value } : []));
  });
  const url = endpointOf(derived.spec);
  const [api] = outside.sourcesOf(hostOfUrl(url));
  if (api ?? hidden.includes(hostOfUrl(url))) {
    document.set("endpoint", FROM_CODE);
    const host = api ? outputOf(api) : "its address, in pulumi.unsecret()";
    fromCode.push({ key: "endpoint", value: `https://HOST:${new URL(url).port || 443}, where HOST is the ${host}` });
  }

  const specFile = isOneOfSeveral ? `cluster.${short}.yaml` : "cluster.yaml";
  const going = new Set(resources.filter(kindOfEntry).map(({ urn }) => urn));
  return {
    stack: stack.stack,
    specFile,
    files: [...files, { path: specFile, content: `${SCHEMA_COMMENT}\n${document.toString({ lineWidth: 0 })}` }],
    notes: [...notes, ...derived.notes, ...resetNotes(stack)],
    fromCode,
    dependsOn: ties.shared.map(({ urn }) => describeUrn(urn)),
    hasUserData: findUserData(resources, derived.bundle).length > 0,
    unignored: unignoredUserData(resources, derived.bundle),
    children: resources
      .filter((entry) => going.has(entry.parent!) && !going.has(entry.urn))
      .map(({ urn }) => describeUrn(urn)),
  };
}

/** A new value of `machine` means a new machine, so it must not hold the id of anything else. */
function machineAmong(names: readonly string[]): string {
  if (names.length === 1) return `id of ${names[0]}`;
  return `the id of its machine, through ${names.join(" and ")}: pulumi.all([vm.id, other.id]).apply(([id]) => id)`;
}

/** An apply names its node's own route, which has to answer. A Bootstrap may name a load balancer. */
function leadsOf(stack: MigratedStack, named: readonly string[]) {
  const applied = stack.cluster.nodes.filter(({ urn }) => urn);
  const routeOf = (route: NodeRoute): NodeRoute => ({
    ...route,
    ...(!route.endpoint && routeTo(route.address)),
    address: routeTo(route.address).address,
  });
  return {
    routes: [...applied.map(({ route }) => routeOf(route)), ...named.map(routeTo)],
    remembered: applied.some(({ role }) => role === "controlplane") ? [] : controlPlanesOf(stack).map(routeOf),
  };
}

function resetNotes({ resources, nodes }: MigratedStack): string[] {
  const hooked = resources.filter((entry) => actsOnNodes(entry) && (entry.resourceHooks ?? entry.protect));
  return [
    ...(nodes.some(({ resets }) => resets)
      ? ["onRemove: reset erases a node that leaves the spec, and returns its machine to maintenance mode."]
      : []),
    ...(hooked.length > 0
      ? [
          `The hooks or the protection of ${describeUrn(hooked[0]!.urn)} and its like do not carry over. See rollout.maxRemovals.`,
        ]
      : []),
  ];
}
