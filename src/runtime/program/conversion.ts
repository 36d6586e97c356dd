// The program's side of `create-talos-stack convert`, and the refusal of a program that was rewritten without it.
import { appendFileSync, readFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { CONVERSION_VARIABLE } from "../formats/conversion";
import type { Carried, ConversionPipes, DeclaredForConversion } from "../formats/conversion";
import type { Spec } from "../spec/schema";
import { describeMigratedTwin, likenessToMigrated, mayHaveMigratedTwin } from "../stack/migrated-twin";
import { InputError } from "../support/errors";
import { openState } from "./open-state";
import { guardedState, orStopProgram } from "./program";
import { beforeDeletes, valueOf } from "./sdk-internals";

function pipes(): ConversionPipes | undefined {
  const text = pulumi.runtime.isDryRun() && process.env[CONVERSION_VARIABLE];
  return text ? (JSON.parse(text) as ConversionPipes) : undefined;
}

/** Whether this preview only tells `convert` what the program declares. Nobody acts on its plan. */
export const isAskedByConvert = (): boolean => pipes() !== undefined;

/**
 * Ends the program if this `TalosCluster` stands for a cluster that the stack runs on the compatible API. When
 * `convert` asks, it gives what that cluster's entries will hold instead. The component waits for it.
 */
export function guardMigratedTwin(
  name: string,
  resolveSpec: () => Promise<Spec>,
  ca: pulumi.Output<string> | undefined,
): Promise<Carried | undefined> {
  const guard = async () => {
    const resources = await guardedState();
    if (!mayHaveMigratedTwin(resources, name) && !isAskedByConvert()) return undefined;
    const [state, spec, given] = await Promise.all([openState(), resolveSpec(), ca && valueOf(ca)]);
    const likeness = likenessToMigrated(resources, state, spec, given);
    if (!isAskedByConvert()) {
      if (likeness) throw new InputError(describeMigratedTwin(pulumi.getStack(), name, likeness));
      return undefined;
    }
    const carried = (read ??= JSON.parse(readFileSync(pipes()!.carried, "utf8")) as Carried);
    return (likeness ?? spec.name === carried.credentials.clusterName) ? carried : undefined;
  };
  return orStopProgram(guard());
}

let read: Carried | undefined;

/** At the program's end, so that `convert` hears nothing of one that failed. */
export function tellConvert(
  carried: Promise<Carried | undefined>,
  { urn }: pulumi.Resource,
  resolved: () => Promise<Omit<DeclaredForConversion, "urn">>,
): void {
  if (!isAskedByConvert()) return;
  beforeDeletes(async () => {
    if (!(await carried)) return;
    const declared: DeclaredForConversion = { urn: (await valueOf(urn))!, ...(await resolved()) };
    appendFileSync(pipes()!.declared, `${JSON.stringify(declared)}\n`);
  });
}
