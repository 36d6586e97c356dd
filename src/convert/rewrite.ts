// The state of a migrated stack, as its edited program would have left it. No delete runs for what is dropped.
import type { EntryValues } from "../adopt/founded-entries";
import { uuidOf } from "../migrate/state/new-entries";
import { isDefaultProvider, referenceOf } from "../migrate/state/old-provider";
import { ownResetsOf } from "../runtime/stack/plan/machines";
import { InputError } from "../runtime/support/errors";
import { mapOf, withoutUndefined } from "../runtime/support/json";
import { COMMAND_TYPE, describeUrn, nameOfUrn, type StateResource } from "../runtime/tools/pulumi/state";
import type { Program } from "./ask-program";
import { actsOnNodes, declaredNameOf, kindOfEntry } from "./migrated-stack";

export interface Rewritten {
  readonly resources: StateResource[];
  readonly dropped: readonly StateResource[];
  /** The new URN of each resource that moves. */
  readonly moved: ReadonlyMap<string, string>;
  /** Resources that came after the cluster, and that the program no longer orders so. */
  readonly unordered: readonly string[];
}

/** What an entry takes from the program's options. */
const OPTIONS =
  "parent protect dependencies propertyDependencies additionalSecretOutputs retainOnDelete deletedWith replaceWith ignoreChanges replaceOnChanges customTimeouts".split(
    " ",
  );
const REFERENCES = ["parent", "dependencies", "propertyDependencies", "deletedWith", "replaceWith"];

const pick = (entry: StateResource, fields: readonly string[]) =>
  Object.fromEntries(fields.map((field) => [field, entry[field]]));
const providerUrnOf = ({ provider }: StateResource) => provider?.slice(0, provider.lastIndexOf("::"));

function referencesOf(entry: StateResource): string[] {
  const { propertyDependencies, ...direct } = pick(entry, REFERENCES);
  const all = [providerUrnOf(entry), ...Object.values(direct), ...Object.values(mapOf(propertyDependencies))];
  return all.flat().filter((urn) => typeof urn === "string");
}

const refusal = (lead: string, lines: readonly string[], advice: string) =>
  new InputError(
    [lead, ...[...new Set(lines)].map((line) => `  ${line}`), `Nothing was changed. ${advice}`].join("\n"),
  );

/** `values` are those of the component's children, by `TYPE NAME`. */
export function rewriteForProgram(
  old: readonly StateResource[],
  program: Program,
  values: ReadonlyMap<string, EntryValues>,
): Rewritten {
  const component = program.cluster.urn;
  const declared = new Map(program.registrations.map(({ entry }) => [entry.urn, entry]));
  const isOurs = ({ urn, parent }: StateResource) =>
    urn === component || (parent === component && values.has(describeUrn(urn)));
  // An update of a program that was rewritten by hand may have got as far as new secrets, which no node has.
  const present = old.filter((entry) => !isOurs(entry));
  if (old.some((entry) => isOurs(entry) && entry.type === COMMAND_TYPE && /-(node-.+|bootstrap)$/.test(entry.urn)))
    throw new InputError(
      `TalosCluster ${nameOfUrn(component)} has nodes of its own in this stack. Give the new one another name.`,
    );

  const successors = successorsOf(present, program, isOurs);
  const acting = present.filter((entry) => actsOnNodes(entry) && successors.has(entry.urn));
  if (acting.length > 0) {
    const names = acting.map(declaredNameOf);
    throw refusal("The program still declares these, whose work the TalosCluster takes over:", names, "Delete them.");
  }
  const dropped = droppedAmong(present, successors);
  const gone = new Set(dropped.map(({ urn }) => urn));
  const moved = new Map([...successors].filter(([from, to]) => from !== to));
  const kept = present.filter(({ urn }) => !gone.has(urn));
  const isAffected = (entry: StateResource) =>
    moved.has(entry.urn) || referencesOf(entry).some((urn) => gone.has(urn) || moved.has(urn));
  const orphans = kept.filter((entry) => !successors.has(entry.urn) && isAffected(entry));
  if (orphans.length > 0) {
    throw refusal(
      "The program no longer declares these, or declares them under other names, so an update would delete them:",
      orphans.map(({ urn }) => describeUrn(urn)),
      "Keep them as they were until the stack is converted.",
    );
  }

  const now = new Date().toISOString();
  const providers = new Map(kept.map((entry) => [successors.get(entry.urn) ?? entry.urn, entry]));
  const referenceTo = (urn = "") => providers.has(urn) && `${urn}::${providers.get(urn)!.id}`;
  const others = kept.map((entry): StateResource => {
    const next = declared.get(successors.get(entry.urn) ?? "");
    if (!next) return entry;
    if (!isAffected(entry)) return { ...entry, ignoreChanges: next.ignoreChanges };
    const provider = referenceTo(moved.get(providerUrnOf(entry) ?? "")) || entry.provider;
    return { ...entry, ...pick(next, [...REFERENCES, "ignoreChanges"]), urn: next.urn, provider };
  });
  const taken = new Set(successors.values());
  const added = [...declared.values()]
    .filter((entry) => isOurs(entry) || (!entry.custom && entry.parent && !taken.has(entry.urn)))
    .map((entry): StateResource => {
      const { urn, type } = entry;
      const common = { urn, type, ...pick(entry, OPTIONS), created: now, modified: now };
      if (urn === component)
        return { ...common, outputs: { bootstrapped: true, ownResets: ownResetsOf(program.cluster.spec, []) } };
      if (!entry.custom) return { ...common, inputs: entry.inputs };
      // Another version of the default provider only swaps that provider's entry in the next update.
      const usual = kept.find(
        (other) => isDefaultProvider(other) && other.type === `pulumi:providers:${type.split(":")[0]}`,
      );
      const provider = referenceTo(providerUrnOf(entry)) || (usual && referenceOf(usual));
      return { ...common, custom: true, id: uuidOf(urn), provider, ...values.get(describeUrn(urn)) };
    });

  const ours = new Set(added.filter(isOurs).map(({ urn }) => urn));
  const waited = new Set(
    dropped.filter((entry) => actsOnNodes(entry) || kindOfEntry(entry) === "kubeconfig").map(({ urn }) => urn),
  );
  const resources = inOrder([...others, ...added].map((entry) => withoutUndefined(entry) as StateResource));
  const after = new Set(ours);
  for (const entry of resources) if (referencesOf(entry).some((urn) => after.has(urn))) after.add(entry.urn);
  const unordered = kept
    .filter((entry) => referencesOf(entry).some((urn) => waited.has(urn)) && !after.has(successors.get(entry.urn)!))
    .map(({ urn }) => describeUrn(urn));
  return { resources, dropped, moved, unordered };
}

/** By old URN, the one under which the program declares a resource. One whose parent has changed is known by its name. */
function successorsOf(
  present: readonly StateResource[],
  { registrations }: Program,
  isOurs: (entry: StateResource) => boolean,
) {
  const successors = new Map(
    registrations.flatMap(({ entry, was }) => (was && !isOurs(entry) ? [[was, entry.urn]] : [])),
  );
  const byName = (urns: readonly string[]) => {
    const groups = new Map<string, string[]>();
    for (const urn of urns) groups.set(describeUrn(urn), [...(groups.get(describeUrn(urn)) ?? []), urn]);
    return groups;
  };
  const created = byName(
    registrations.filter(({ entry, was }) => !was && !isOurs(entry)).map(({ entry }) => entry.urn),
  );
  for (const [name, [from, twin]] of byName(present.map(({ urn }) => urn).filter((urn) => !successors.has(urn)))) {
    const [to, other] = created.get(name) ?? [];
    if (to && !twin && !other) successors.set(from!, to);
  }
  return successors;
}

/** The runtime's entries that the program no longer declares, and its own components that held some of those. */
function droppedAmong(present: readonly StateResource[], successors: ReadonlyMap<string, string>): StateResource[] {
  const parents = new Set<string | undefined>();
  const dropped = present.toReversed().filter((entry) => {
    const goes =
      !successors.has(entry.urn) && (kindOfEntry(entry) ?? (!entry.custom && entry.parent && parents.has(entry.urn)));
    if (goes) parents.add(entry.parent);
    return goes;
  });
  return dropped.reverse();
}

/** Each entry after all that it refers to, and otherwise as they were. */
function inOrder(entries: readonly StateResource[]): StateResource[] {
  const byUrn = new Map(entries.map((entry) => [entry.urn, entry]));
  const [placed, open] = [new Set<StateResource>(), new Set<StateResource>()];
  const place = (entry: StateResource) => {
    if (placed.has(entry)) return;
    if (open.has(entry)) {
      const circle = [...open].slice([...open].indexOf(entry)).map(({ urn }) => describeUrn(urn));
      throw refusal("These would depend on each other in a circle:", circle, "Take one of those dependencies out.");
    }
    open.add(entry);
    for (const urn of referencesOf(entry)) {
      if (byUrn.has(urn)) place(byUrn.get(urn)!);
      else {
        const lead = `${describeUrn(entry.urn)} depends on a resource that the stack does not have yet:`;
        throw refusal(lead, [describeUrn(urn)], "Add new resources after the stack is converted.");
      }
    }
    open.delete(entry);
    placed.add(entry);
  };
  entries.forEach(place);
  return [...placed];
}
