// What a migrated stack knows of its cluster that the nodes cannot tell.
import { type Inheritance, valuesOfSecretPatches } from "../adopt/inheritance";
import { contractIn } from "../adopt/source-cluster";
import { siblingUrn } from "../runtime/formats/compat/old-urns";
import { OTHER_STACKS } from "../runtime/formats/compat/provider-defaults";
import type { SchematicRequest } from "../runtime/formats/compat/requests";
import type { Spec } from "../runtime/spec/schema";
import { requestsOfKind } from "../runtime/stack/read";
import { isDnsName } from "../runtime/support/hosts";
import { withoutUndefined } from "../runtime/support/json";
import { shortStackName } from "../runtime/support/project";
import type { Settings } from "../runtime/talos/settings";
import { secretsIn, unwrapSecrets } from "../runtime/tools/pulumi/state";
import { kindOfEntry, type MigratedStack, type OldNode, secretAddressesOf } from "./migrated-stack";

/** `config` holds the secret values of the stack's config. */
export function inheritanceOf(stack: MigratedStack, settings: Settings, config: readonly string[]): Inheritance {
  const { resources, nodes } = stack;
  const pin = settings.migrated?.[shortStackName(stack.stack)] ?? settings.migrated?.[OTHER_STACKS];
  const generated = requestsOfKind<{ talosVersion: string }>(resources, "generate");
  const secrets = generated.find(({ entry }) => siblingUrn(entry.urn, "secrets") === stack.secrets?.urn);
  const schematics = requestsOfKind<SchematicRequest>(resources, "schematic").map(
    ({ entry, request: { schematic: text, factoryUrl: factory } }) =>
      [String(unwrapSecrets(entry.outputs?.stdout)), { text, factory }] as const,
  );
  const { maxRemovals, ignoreBudgets, onFailure, rebootMode, storageChecks, storageTimeout, probes } = settings;
  const isUnique = (name: string) => nodes.filter(({ request }) => request.name === name).length === 1;
  return {
    contract: { likely: contractIn(secrets?.request.talosVersion), newest: contractIn(pin?.contract) },
    nodes: new Map(
      nodes.map((node) => {
        const { name } = node.request;
        return [
          node.address,
          { name: isDnsName(name) && isUnique(name) ? name : undefined, onRemove: onRemoveOf(node) },
        ];
      }),
    ),
    schematics: new Map(schematics),
    gates: {
      rollout: withoutUndefined({
        maxRemovals,
        ignoreBudgets,
        onFailure,
        rebootMode,
        storageChecks,
        reboot: rebootOf(nodes),
      }),
      timeouts: storageTimeout === undefined ? undefined : { storage: storageTimeout },
      probes,
    },
    secrets: [...config, ...secretAddressesOf(stack), ...secretValuesIn(stack)],
  };
}

/** With `deletedWith`, Pulumi ran no reset when the machine went too. With `protect`, no edit alone could erase the node. */
export function onRemoveOf({ resets, entries }: OldNode): Spec["onRemove"] | undefined {
  if (entries.some(({ deletedWith }) => deletedWith)) return "delete";
  return resets && !entries.some(({ protect }) => protect) ? "reset" : undefined;
}

/** A spec has one policy, so the most careful of the nodes' modes counts. */
function rebootOf(nodes: readonly OldNode[]): Spec["rollout"]["reboot"] | undefined {
  const modes = nodes.map(({ request }) => request.mode);
  return modes.includes("no_reboot") ? "refuse" : modes.some((mode) => mode.startsWith("staged")) ? "stage" : undefined;
}

/** What the program passed in secret patches, and what its other resources hold as secrets, such as a password. */
function secretValuesIn({ resources, nodes }: MigratedStack): string[] {
  const textsOf = (value: unknown): string[] =>
    typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(textsOf);
  const others = resources.filter((resource) => resource.custom && !kindOfEntry(resource));
  const patches = nodes.filter(({ request }) => request.hidden.includes("configPatches"));
  return [
    ...new Set([
      ...valuesOfSecretPatches(patches.flatMap(({ request }) => request.patches)),
      ...others.flatMap(({ outputs }) => secretsIn(outputs).map(unwrapSecrets).flatMap(textsOf)),
    ]),
  ];
}
