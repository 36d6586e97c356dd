// What one installer has that another lacks. An image's name holds only the hash of its schematic.
import type { UpgradeRequest } from "../../formats/cluster/request-types";
import { schematicsOf } from "../../spec/installer";
import { sha256 } from "../../support/json";
import { schematicIdOf } from "../../talos/image-names";
import { parseSchematic, recallSchematic } from "../../talos/schematics";
import type { SchematicContents } from "../../talos/schematics";
import { storedRequest } from "../read";
import type { PlanInput } from "./input";

const known = new WeakMap<PlanInput, Map<string, SchematicContents>>();

/**
 * Looks an image's schematic up. The spec has the new ones. The last upgrade's request has the former ones, except
 * behind an air gap.
 */
function schematicOf(input: PlanInput, image: string): SchematicContents | undefined {
  if (!known.has(input)) {
    const { spec, entries, state } = input;
    const last = entries.upgrade && storedRequest<UpgradeRequest>(entries.upgrade.resource, state);
    const all = [...schematicsOf(spec), last?.schematic ?? [], last?.moreSchematics ?? []].flat();
    known.set(input, new Map(all.map(({ text }) => [sha256(text), parseSchematic(text)])));
  }
  return known.get(input)!.get(schematicIdOf(image) ?? "") ?? recallSchematic(image);
}

/** Such as `removes siderolabs/iscsi-tools`. Kernel arguments may hold a secret, so only their names are shown. */
export function imageChanges(input: PlanInput, from: string | undefined, to: string): string[] {
  if (from === undefined || schematicIdOf(from) === schematicIdOf(to)) return [];
  const [was, is] = [schematicOf(input, from), schematicOf(input, to)];
  if (!was || !is) return [];
  const only = (one: SchematicContents, other: SchematicContents) => [
    ...one.extensions.filter((name) => !other.extensions.includes(name)),
    ...one.kernelArgs
      .filter((argument) => !other.kernelArgs.includes(argument))
      .map((argument) => `the kernel argument ${argument.replace(/=.*/s, "=…")}`),
  ];
  return Object.entries({ removes: only(was, is), adds: only(is, was) }).flatMap(([verb, names]) =>
    names.length > 0 ? `${verb} ${names.join(", ")}` : [],
  );
}
