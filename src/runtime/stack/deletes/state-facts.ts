import { isEntry, liveEntries } from "../../formats/compat/entries";
import { MACHINE_VARIABLE } from "../../formats/compat/requests";
import { keysOf } from "../../formats/roster";
import type { RosterQuery, StateFacts } from "../../formats/roster";
import { hasCode, TalosStackError } from "../../support/errors";
import { isRecord } from "../../support/json";
import { projectDirectory } from "../../support/project";
import { exportStack } from "../../tools/pulumi/cli";
import { resourcesOf } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { clustersByKey } from "../cluster-entries";

/** What the delete rules need to know of a state. It reads no secret, so the export need not be decrypted. */
export function factsOf(resources: readonly StateResource[]): StateFacts {
  const clusters = [...clustersByKey(resources)].map(([key, { secrets, bootstrap, component, nodes }]) => ({
    key,
    isProtected: !secrets || secrets.protect === true,
    // A destroy deletes the bootstrap before the nodes, and the component after them.
    bootstrapped: bootstrap !== undefined || component?.outputs?.bootstrapped === true,
    nodes: nodes.map(({ record, resource }) => ({ record, replaced: resource.delete === true })),
  }));
  const resets = resources.flatMap((entry) => {
    const environment = isEntry(entry, "reset") ? entry.inputs?.environment : undefined;
    const machine = isRecord(environment) ? environment[MACHINE_VARIABLE] : undefined;
    return typeof machine === "string"
      ? { urn: entry.urn, id: entry.id, machine, replaced: entry.delete === true }
      : [];
  });
  const protectedSecrets = liveEntries(resources, "secrets").flatMap(({ protect, urn }) => (protect ? urn : []));
  return { clusters, resets, protectedSecrets };
}

/**
 * Reads the facts from an export, for a delete that has no running program. The stack may have been renamed since the
 * request was stored, so the project's other stacks are searched if need be.
 */
export async function exportFacts({ stack, key }: RosterQuery): Promise<StateFacts> {
  const read = async (name: string) => factsOf(resourcesOf(await exportStack(name)));
  const holdsKey = (facts: StateFacts) => keysOf(facts).includes(key);
  const own = await read(stack).catch((error: unknown) => {
    if (!hasCode(error, "no-such-stack")) throw error;
  });
  if (own && holdsKey(own)) return own;

  const { listStacks } = await import("../../tools/pulumi/project.js");
  const holders: StateFacts[] = [];
  for (const { name } of await listStacks(projectDirectory())) holders.push(...[await read(name)].filter(holdsKey));
  if (holders.length === 1) return holders[0]!;
  throw new TalosStackError(
    `This entry was stored by the stack ${stack}, and ${holders.length === 0 ? "no stack of this project holds" : "several stacks hold"} it now. ` +
      "Run pulumi up once, to store the stack's present name.",
  );
}
