import { parseDocument } from "yaml";
import { inspectCluster } from "../adopt/inspect-cluster";
import type { Sealing } from "../adopt/sealing";
import { layOut } from "../adopt/spec-files";
import { SCHEMA_COMMENT } from "../project/new-spec";
import type { ProjectFile } from "../project/plan";
import { findUserData, unignoredUserData } from "../runtime/stack/user-data";
import { InputError } from "../runtime/support/errors";
import { canonicalHost } from "../runtime/support/hosts";
import { shortStackName } from "../runtime/support/project";
import { shellWord } from "../runtime/support/shell";
import { type NodeRoute, routeTo } from "../runtime/talos/node";
import { loadSettings } from "../runtime/talos/settings";
import { readSecretConfig } from "../runtime/tools/pulumi/stack-config";
import { describeUrn } from "../runtime/tools/pulumi/state";
import { differingSecrets, keysOfBundle, withOneEncryptionKey } from "../runtime/tools/talosctl/secrets-file";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { inheritanceOf, onRemoveOf } from "./inheritance";
import { type KeyFromCode, leaveToCode, markDeletedMachines } from "./keys-from-code";
import { actsOnNodes, controlPlanesOf, declaredNameOf, kindOfEntry, otherSecretsOf } from "./migrated-stack";
import type { MigratedStack } from "./migrated-stack";
import { Outside } from "./outside";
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
  readonly fromCode: readonly KeyFromCode[];
  readonly dependsOn: readonly string[];
  readonly hasUserData: boolean;
  /** Its `machine.Secrets` has the cluster's CAs. */
  readonly hasOwnSecrets: boolean;
  /** The names of those that do not. */
  readonly otherSecrets: readonly string[];
  readonly unignored: readonly string[];
  /** Resources whose parent goes. */
  readonly children: readonly string[];
}

export async function prepareStack(stack: MigratedStack, preparation: Preparation): Promise<PreparedStack> {
  const { talosctl, sealing, isOneOfSeveral } = preparation;
  const { directory, cluster, resources } = stack;
  const short = shortStackName(stack.stack);
  const secretConfig = Object.values(await readSecretConfig(stack));
  const inherited = {
    ...inheritanceOf(stack, loadSettings(directory), secretConfig),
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
  const ties = new Outside(stack).tiesOf(Object.values(derived.spec.nodes).map(({ address }) => address));
  const fromCode = leaveToCode(document, derived.spec, stack, ties, secretConfig);
  markDeletedMachines(document, derived.spec, ties);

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
    hasOwnSecrets: stack.secrets !== undefined,
    otherSecrets: otherSecretsOf(stack).map(declaredNameOf),
    unignored: unignoredUserData(resources, derived.bundle),
    children: resources
      .filter((entry) => going.has(entry.parent!) && !going.has(entry.urn))
      .map(({ urn }) => describeUrn(urn)),
  };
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
  const hooked = resources.filter((entry) => actsOnNodes(entry) && entry.resourceHooks);
  const spared = nodes.filter((node) => node.resets && !onRemoveOf(node)).map(({ request }) => request.name);
  return [
    ...(nodes.some((node) => onRemoveOf(node) === "reset")
      ? ["onRemove: reset erases a node that leaves the spec, and returns its machine to maintenance mode."]
      : []),
    ...(spared.length > 0
      ? [`Protected nodes do not get onRemove: reset, so that no edit alone erases one: ${spared.join(", ")}.`]
      : []),
    ...(hooked.length > 0 ? [`The hooks of ${describeUrn(hooked[0]!.urn)} and its like do not carry over.`] : []),
  ];
}
