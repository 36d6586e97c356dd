// For a plan that does not run the program: the nodes as the program would pass them, and its refusals.
import { isStandIn } from "../../spec/from-code";
import type { Spec } from "../../spec/schema";
import type { PlanFindings } from "../plan/plan";
import { checkMachines } from "./checks";
import type { MachinePlatform, StoredMachine } from "./machine";
import { platformOf, wantedMachines } from "./wanted";

export type MachineSource = (platform: MachinePlatform) => StoredMachine[];

/** From a range that is reserved for tests, for an address that only the platform knows. */
export const madeUpAddress = (index: number, block = 18): string => `198.${block}.${index >> 7}.${(index & 127) + 1}`;

export function withMachines(spec: Spec, read: MachineSource, file?: string): PlanFindings & { spec: Spec } {
  const platform = platformOf(spec);
  if (!platform) return { spec, problems: [], warnings: [] };
  const stored = read(platform);
  const wanted = wantedMachines(platform, spec, stored);
  const nodes = wanted.map(({ name, id, stored: own }, index) => {
    const node = spec.nodes[name]!;
    const { address = madeUpAddress(index, 19), endpoint } = own?.node ?? {};
    const route = isStandIn(node.address) && { address, endpoint: node.endpoint ?? endpoint };
    return [name, { ...node, ...route, machine: own?.handle ?? `new ${id}` }] as const;
  });
  return {
    spec: { ...spec, nodes: Object.fromEntries(nodes) },
    ...checkMachines(platform, spec, wanted, stored, file),
  };
}

/** The machines that a finished update of the spec leaves. */
export function machinesAfter(spec: Spec, platform: MachinePlatform): StoredMachine[] {
  return wantedMachines(platform, spec, []).map(({ name, id, settings }) => {
    return { id, handle: id, settings, node: { name, address: spec.nodes[name]!.address } };
  });
}
