// A migrated program does not say which of its resources is a node's machine, and an apply need not depend on it. So any
// resource that an update deletes may be the machine of an apply that has left the program, or has gone to another address.
import { entryName } from "../../formats/compat/entries";
import { appliedNodes } from "../../formats/compat/records";
import { machineKey } from "../../formats/compat/requests";
import { mapLimited } from "../../support/concurrency";
import { nameOfUrn, STASH_TYPE } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { isRuntimeCommand } from "../cluster-entries";
import { machineOfPart } from "../plan/migrated-parts";
import type { Part } from "../plan/migrated-parts";

const AT_ONCE = 16;

export interface LeftApply {
  readonly entry: StateResource;
  /** The declared apply of the same name. */
  readonly successor?: Part;
}

/**
 * The stored applies whose machines no declared apply stands for. It goes by their own records, since the other entries
 * of an apply take a new address before the apply does. A cluster that has lost every node is being destroyed.
 */
export function appliesOfLeftMachines(resources: readonly StateResource[], declared: readonly Part[]): LeftApply[] {
  const applies = declared.filter(({ kind }) => kind === "apply");
  const wanted = new Set(applies.map(machineOfPart));
  const clusters = new Set(applies.flatMap(({ request }) => request?.credentials.ca ?? []));
  return [...clusters]
    .flatMap((ca) => appliedNodes(resources, ca).filter(({ address }) => !wanted.has(machineKey(ca, address))))
    .map(({ urn }) => ({
      entry: resources.find((entry) => entry.urn === urn && !entry.delete)!,
      successor: applies.find(({ name }) => entryName(name, "apply") === nameOfUrn(urn)),
    }));
}

/** Whether it is one of the program's own resources, whose delete Pulumi passes on to a provider. */
export function mayBeMachine(resource: StateResource): boolean {
  const { custom, external, retainOnDelete, type } = resource;
  const isPlumbing = type === STASH_TYPE || type.startsWith("pulumi:providers:") || isRuntimeCommand(resource);
  return custom === true && external !== true && retainOnDelete !== true && !isPlumbing;
}

/** Those that are about to be deleted. `idOf` gives the id that the program, which has ended, holds at a URN. */
export async function machinesThatMayGo(
  resources: readonly StateResource[],
  idOf: (urn: string) => Promise<string | undefined>,
): Promise<StateResource[]> {
  const candidates = resources.filter(mayBeMachine);
  const ids = await mapLimited(candidates, AT_ONCE, ({ urn }) => idOf(urn));
  return candidates.filter((resource, index) => resource.delete === true || ids[index] !== resource.id);
}
