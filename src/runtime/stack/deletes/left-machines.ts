// A migrated program does not say which of its resources is a node's machine, and an apply need not depend on it. So any
// resource that an update deletes may be the machine of an apply that has left the program, or has gone to another address.
import { entryName, liveEntries } from "../../formats/compat/entries";
import { siblingUrn } from "../../formats/compat/old-urns";
import { MACHINE_VARIABLE } from "../../formats/compat/requests";
import { mapLimited } from "../../support/concurrency";
import { nameOfUrn, STASH_TYPE } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { isRuntimeCommand } from "../cluster-entries";
import { machineOfPart } from "../plan/migrated-parts";
import type { Part } from "../plan/migrated-parts";

const AT_ONCE = 16;

/** The stored applies whose machines no declared apply stands for. */
export function appliesOfLeftMachines(resources: readonly StateResource[], declared: readonly Part[]) {
  const applies = declared.filter(({ kind }) => kind === "apply");
  const wanted = new Set<unknown>(applies.flatMap((part) => machineOfPart(part) ?? []));
  const left = new Set(
    liveEntries(resources, "reset")
      .filter(({ inputs }) => !wanted.has((inputs?.environment as Record<string, string>)?.[MACHINE_VARIABLE]))
      .map(({ urn }) => siblingUrn(urn, "apply")),
  );
  return liveEntries(resources, "apply")
    .filter(({ urn }) => left.has(urn))
    .map((entry) => ({
      entry,
      successor: applies.find(({ name }) => entryName(name, "apply") === nameOfUrn(entry.urn)),
    }));
}

/**
 * The program's own resources that this update deletes. `idOf` gives the id that the program holds at a URN. One that
 * it does not hold counts only if it `isOverdue`, since a program that has not ended may yet declare it.
 */
export async function resourcesThatGo(
  resources: readonly StateResource[],
  idOf: (urn: string) => Promise<string | undefined>,
  isOverdue: (urn: string) => boolean,
): Promise<StateResource[]> {
  const candidates = resources.filter(mayBeMachine);
  const goes = await mapLimited(candidates, AT_ONCE, async (resource) => {
    if (resource.delete) return true;
    const id = await idOf(resource.urn);
    return id === undefined ? isOverdue(resource.urn) : id !== resource.id;
  });
  return candidates.filter((_, index) => goes[index]);
}

function mayBeMachine(resource: StateResource): boolean {
  const { custom, external, retainOnDelete, type } = resource;
  const isPlumbing = type === STASH_TYPE || type.startsWith("pulumi:providers:") || isRuntimeCommand(resource);
  return custom === true && external !== true && retainOnDelete !== true && !isPlumbing;
}
