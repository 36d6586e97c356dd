import { rmSync } from "node:fs";
import { join } from "node:path";
import { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
import { nodeDigest } from "../../formats/cluster/requests";
import { encodePatch, isShareable, patchFolder, patchIdOf, patchKeyOf, sealPatch } from "../../formats/shared-patch";
import type { SharedPatch } from "../../formats/shared-patch";
import type { NodePlan } from "../../spec/node-plan";
import { writeFileAtomic } from "../../support/files";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { isAskedByConvert } from "../conversion";
import { isMocked, perRun } from "../sdk-internals";
import type { ClusterPlan } from "./cluster-plan";

/** A request that has its patches inside keeps them there until its config changes, so a new runtime shows no diff. */
function textsToShare(plan: ClusterPlan, bundle: SecretsBundle | undefined, node: NodePlan): string[] {
  const large = ((node.skip ? plan.lastSent.get(node.name) : node)?.patches ?? []).filter(isShareable);
  // A conversion writes its requests with their patches inside.
  if (large.length === 0 || isMocked() || isAskedByConvert()) return [];
  const record = plan.live.get(node.name)?.record;
  const hasConfig = record && bundle && (node.skip || record.digest === nodeDigest({ spec: plan.spec, bundle }, node));
  return hasConfig && !record.sharesPatches ? [] : large.map(({ text }) => text);
}

const emptiedFolders = perRun(() => new Set<string>());

function leaveForSteps(stack: string, patch: SharedPatch): void {
  const folder = patchFolder(stack);
  if (!emptiedFolders().has(folder)) rmSync(folder, { recursive: true, force: true });
  emptiedFolders().add(folder);
  writeFileAtomic(join(folder, patch.id), encodePatch(patch), 0o600);
}

/**
 * Declares an entry for each large patch, and gives them by node. A node that depends on its entries keeps them in the
 * stack for as long as its stored request names them. They are numbered, since a first preview does not know their ids.
 */
export function addSharedPatches(
  cluster: { readonly name: string; readonly parent: pulumi.Resource },
  plan: ClusterPlan,
  bundle: SecretsBundle | undefined,
): Map<string, Command[]> {
  const stored = plan.entries.sharedPatches ?? [];
  const taken = new Set(stored.map(({ name }) => name));
  const freeName = (number = 1): string => {
    const name = `${cluster.name}-patch-${number}`;
    if (taken.has(name)) return freeName(number + 1);
    taken.add(name);
    return name;
  };
  const declare = (text: string) => {
    const key = bundle && patchKeyOf(bundle.cluster.id, text);
    const known = stored.find(({ id }) => key && id === patchIdOf(key));
    const patch = known ?? (key ? sealPatch(key, text) : undefined);
    if (patch && !pulumi.runtime.isDryRun()) leaveForSteps(plan.stack, patch);
    const stdin = patch ? encodePatch(patch) : (pulumi.output(pulumi.unknown) as unknown as pulumi.Output<string>);
    return new Command(known?.name ?? freeName(), { stdin }, { parent: cluster.parent, protect: false });
  };
  const declared = new Map<string, Command>();
  const entryOf = (text: string) => declared.get(text) ?? declared.set(text, declare(text)).get(text)!;
  return new Map(plan.nodes.map((node) => [node.name, textsToShare(plan, bundle, node).map(entryOf)]));
}
