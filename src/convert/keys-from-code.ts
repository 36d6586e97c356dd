// What a prepared spec leaves to the program: values that another resource makes or that were secret, and its machines.
import type { Document } from "yaml";
import { holderOf } from "../adopt/inheritance";
import { FROM_CODE } from "../runtime/spec/from-code";
import { endpointOf } from "../runtime/spec/node-plan";
import type { Spec } from "../runtime/spec/schema";
import { hostOfUrl } from "../runtime/support/hosts";
import { routeTo } from "../runtime/talos/node";
import { describeUrn } from "../runtime/tools/pulumi/state";
import { type MigratedStack, secretAddressesOf } from "./migrated-stack";
import { Outside, type OutputSource, type Ties } from "./outside";

export interface KeyFromCode {
  readonly key: string;
  /** What it is to be, in words. */
  readonly value: string;
}

/** Takes those values out of `document`, which holds `spec`. `secretConfig` are the secret values of the stack's config. */
export function leaveToCode(
  document: Document,
  spec: Spec,
  stack: MigratedStack,
  ties: Ties,
  secretConfig: readonly string[],
): KeyFromCode[] {
  const outside = new Outside(stack);
  const wasSecret = holderOf([...secretConfig, ...secretAddressesOf(stack)]);
  const originOf = (value: string, source: OutputSource | undefined) =>
    source
      ? `${source.output} of ${describeUrn(source.resource.urn)}`
      : wasSecret(value) && "secret value that it had, in pulumi.unsecret()";

  const keys = Object.entries(spec.nodes).flatMap(([name, { address, endpoint }]) => {
    const { source, own } = ties.nodes.get(address)!;
    const dialled = endpoint !== undefined && originOf(endpoint, outside.sourcesOf(routeTo(endpoint).address)[0]);
    const values = {
      // Commands take a node's endpoint from the state only along with its address.
      address: originOf(address, source) || (dialled && address),
      endpoint: dialled,
      machine: own.length > 0 && machineAmong(own.map(({ urn }) => describeUrn(urn))),
    };
    if (values.address) document.setIn(["nodes", name, "address"], FROM_CODE);
    if (values.endpoint) document.deleteIn(["nodes", name, "endpoint"]);
    const key = (field: string) => `nodes[${JSON.stringify(name)}].${field}`;
    return Object.entries(values).flatMap(([field, value]) => (value ? { key: key(field), value } : []));
  });
  const url = endpointOf(spec);
  const host = originOf(url, outside.sourcesOf(hostOfUrl(url))[0]);
  if (!host) return keys;
  document.set("endpoint", FROM_CODE);
  return [...keys, { key: "endpoint", value: `https://HOST:${new URL(url).port || 443}, where HOST is the ${host}` }];
}

/** These stand for a wait or a script, and not for a machine. */
const NO_MACHINE = /^(time|command|pulumi-nodejs):/;

/**
 * A machine that is a resource of the program goes when its node does. Under the default, `keep`, nothing would check
 * whether it holds the only copy of a volume.
 */
export function markDeletedMachines(document: Document, spec: Spec, ties: Ties): void {
  const nodes = Object.entries(spec.nodes);
  const deleted = nodes.filter(
    ([, { address, onRemove = spec.onRemove }]) =>
      onRemove === "keep" && ties.nodes.get(address)!.own.some(({ type }) => !NO_MACHINE.test(type)),
  );
  if (deleted.length === nodes.length) document.set("onRemove", "delete");
  else for (const [name] of deleted) document.setIn(["nodes", name, "onRemove"], "delete");
}

/** A new value of `machine` means a new machine, so it must not hold the id of anything else. */
function machineAmong(names: readonly string[]): string {
  if (names.length === 1) return `id of ${names[0]}`;
  return `the id of its machine, through ${names.join(" and ")}: pulumi.all([vm.id, other.id]).apply(([id]) => id)`;
}
