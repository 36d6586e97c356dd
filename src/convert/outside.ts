// What the nodes have to do with the program's other resources. Pulumi deletes a machine after its node only if the
// node's own entry names it, and every update writes those names anew from the program.
import { findUserData } from "../runtime/stack/user-data";
import { canonicalHost } from "../runtime/support/hosts";
import { mapOf } from "../runtime/support/json";
import { describeUrn, type StateResource, unwrapSecrets } from "../runtime/tools/pulumi/state";
import { actsOnNodes, kindOfEntry, type MigratedStack } from "./migrated-stack";

export interface OutputSource {
  readonly resource: StateResource;
  /** The output that holds the value. */
  readonly output: string;
}

export interface NodeTies {
  /** Where the address comes from, if a resource makes it. */
  readonly source?: OutputSource;
  /** The resources that only this node waits for, such as its machine. */
  readonly own: readonly StateResource[];
}

export interface Ties {
  /** By address. */
  readonly nodes: ReadonlyMap<string, NodeTies>;
  /** What several nodes wait for, or the bootstrap does. */
  readonly shared: readonly StateResource[];
  /** What stood between two steps. A `TalosCluster` orders its nodes itself, and has no place for these. */
  readonly pauses: readonly StateResource[];
}

type TextValues = Map<string, string>;

/** The short texts in a value, each with its first path, and without a prefix length. */
function textsIn(value: unknown, path = "", found: TextValues = new Map()): TextValues {
  if (typeof value === "string" && value.length < 256) {
    const text = canonicalHost(value.trim().replace(/\/\d{1,3}$/, ""));
    if (!found.has(text)) found.set(text, path);
  } else if (typeof value === "object" && value !== null) {
    for (const [key, item] of Object.entries(value))
      textsIn(item, Array.isArray(value) ? `${path}[${key}]` : path ? `${path}.${key}` : key, found);
  }
  return found;
}

/** A component is deleted after its children and before what it depends on, so that outlasts them too. */
export function awaitedWithParents(entry: StateResource, resources: readonly StateResource[]): string[] {
  const parent = resources.find(({ urn }) => urn === entry.parent);
  return [...(entry.dependencies ?? []), ...(parent ? [parent.urn, ...awaitedWithParents(parent, resources)] : [])];
}

export class Outside {
  private readonly resources: { resource: StateResource; inputs: TextValues; outputs: TextValues }[];

  constructor(private readonly stack: MigratedStack) {
    this.resources = stack.resources
      .filter((entry) => entry.custom && !entry.type.startsWith("pulumi:providers:") && !kindOfEntry(entry))
      .map((resource) => ({
        resource,
        inputs: textsIn(unwrapSecrets(resource.inputs)),
        outputs: textsIn(unwrapSecrets(resource.outputs)),
      }));
  }

  /** By value, since a resource that is declared inside an `apply` depends on nothing. */
  sourcesOf(host: string): OutputSource[] {
    return this.resources
      .filter(({ inputs, outputs }) => outputs.has(host) && !inputs.has(host))
      .map(({ resource, outputs }) => ({ resource, output: outputs.get(host)! }));
  }

  tiesOf(addresses: readonly string[]): Ties {
    const { resources, nodes, cluster } = this.stack;
    const userData = new Set((cluster.bundle ? findUserData(resources, cluster.bundle) : []).map((u) => u.resource));
    const awaitedBy = (entries: readonly StateResource[]) => {
      const urns = new Set(
        entries.flatMap((entry) => [entry.parent, entry.deletedWith, ...(entry.dependencies ?? [])]),
      );
      // One that is only read is never deleted.
      return this.resources.filter(({ resource }) => urns.has(resource.urn) && !resource.external);
    };
    const awaitedByNodes = awaitedBy(nodes.flatMap(({ entries }) => entries)).map(({ resource }) => resource);
    const isPause = this.pausesAmong(awaitedByNodes);
    const found = addresses.map((address) => {
      const awaited = awaitedBy(nodes.filter((node) => node.address === address).flatMap(({ entries }) => entries));
      const sources = this.sourcesOf(address);
      const source =
        sources.find(({ resource }) => awaited.some((other) => other.resource === resource)) ??
        (sources.length === 1 ? sources[0] : sources.find(({ resource }) => userData.has(resource)));
      const mentions = ({ inputs, outputs }: (typeof awaited)[number]) => inputs.has(address) || outputs.has(address);
      const booted = this.resources.filter((one) => userData.has(one.resource) && mentions(one));
      const machines = [...booted, ...awaited.filter(mentions)].map(({ resource }) => resource);
      const others = awaited.map(({ resource }) => resource).filter((resource) => !isPause(resource));
      const personal = new Set([...(source && !source.resource.external ? [source.resource] : []), ...machines]);
      return { address, source, personal, others: others.filter((resource) => !personal.has(resource)) };
    });

    const count = (resource: StateResource, key: "personal" | "others") =>
      found.filter((node) => [...node[key]].includes(resource)).length;
    const isOwn = (resource: StateResource, node: (typeof found)[number]) =>
      node.personal.has(resource)
        ? count(resource, "personal") === 1
        : count(resource, "personal") === 0 && count(resource, "others") === 1 && addresses.length > 1;
    const ties = found.map((node): [string, NodeTies] => [
      node.address,
      { source: node.source, own: [...node.personal, ...node.others].filter((resource) => isOwn(resource, node)) },
    ]);
    const parents = new Set(resources.filter(actsOnNodes).map(({ parent }) => parent));
    const components = resources
      .filter(({ urn, custom }) => !custom && parents.has(urn))
      .map((entry) => ({ ...entry, dependencies: awaitedWithParents(entry, resources) }));
    const bootstraps = resources.filter((entry) => kindOfEntry(entry) === "bootstrap");
    const ofCluster = awaitedBy([...bootstraps, ...components])
      .map(({ resource }) => resource)
      .filter((resource) => !isPause(resource));
    const owned = new Set(ties.flatMap(([, { own }]) => own));
    const all = [...found.flatMap(({ personal, others }) => [...personal, ...others]), ...ofCluster];
    return {
      nodes: new Map(ties),
      shared: [...new Set(all)].filter((resource) => !owned.has(resource)),
      pauses: awaitedByNodes.filter((resource) => !all.includes(resource)),
    };
  }

  /**
   * A worker's machine may come after the control planes too. It is known by its type, which another node's machine has,
   * and by taking no input from the cluster.
   */
  private pausesAmong(awaited: readonly StateResource[]): (resource: StateResource) => boolean {
    const afterNodes = this.dependentsOfNodes();
    const earlyTypes = new Set(awaited.filter(({ urn }) => !afterNodes.has(urn)).map(({ type }) => type));
    const ofCluster = new Set(this.stack.resources.filter(kindOfEntry).map(({ urn }) => urn));
    const takesInput = ({ propertyDependencies }: StateResource) =>
      Object.values(mapOf(propertyDependencies))
        .flat()
        .some((urn) => ofCluster.has(urn as string) && afterNodes.has(urn as string));
    return (resource) => afterNodes.has(resource.urn) && (!earlyTypes.has(resource.type) || takesInput(resource));
  }

  /** A state lists each entry after those that it depends on. */
  private dependentsOfNodes(): Set<string> {
    const urns = new Set<string>();
    for (const entry of this.stack.resources)
      if (actsOnNodes(entry) || [entry.parent, ...(entry.dependencies ?? [])].some((urn) => urns.has(urn!)))
        urns.add(entry.urn);
    return urns;
  }
}

export interface Registered {
  readonly component: readonly string[];
  readonly nodes: readonly { readonly name: string; readonly address: string; readonly urns: readonly string[] }[];
}

/** A line for each dependency that the new program does not register. `moved` gives a resource's new URN. */
export function lostDependencies({ nodes, shared }: Ties, registered: Registered, moved: (urn: string) => string) {
  const own = registered.nodes.flatMap(({ name, address, urns }) =>
    (nodes.get(address)?.own ?? [])
      .filter(({ urn }) => !urns.includes(moved(urn)))
      .map(
        ({ urn }) =>
          `${name} no longer depends on ${describeUrn(urn)}, which could then be deleted before the node has left. ` +
          `Give spec.nodes[${JSON.stringify(name)}].machine an Output that comes from it, such as its id.`,
      ),
  );
  // As many of one type as there are nodes are their machines, for which the component's dependsOn does nothing.
  const isOneOfEach = ({ type }: StateResource) =>
    registered.nodes.length > 1 &&
    registered.nodes.some(({ address }) => nodes.get(address)?.own.length === 0) &&
    shared.filter((other) => other.type === type).length >= registered.nodes.length;
  const lost = shared
    .filter(({ urn }) => !registered.nodes.some(({ urns }) => urns.includes(moved(urn))))
    .filter((resource) => isOneOfEach(resource) || !registered.component.includes(moved(resource.urn)))
    .map((resource) =>
      isOneOfEach(resource)
        ? `No node depends on ${describeUrn(resource.urn)} any more. Set machine of the node that runs on it to its id.`
        : `The cluster no longer depends on ${describeUrn(resource.urn)}. Add it to the TalosCluster's dependsOn.`,
    );
  return [...own, ...lost];
}
