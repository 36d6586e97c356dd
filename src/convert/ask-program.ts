// Previews the edited program on the old state, to learn what it declares and under which URNs.
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { failureOf, runPreview } from "../migrate/proof/preview";
import {
  type Carried,
  CONVERSION_VARIABLE,
  type ConversionPipes,
  type DeclaredForConversion,
} from "../runtime/formats/conversion";
import { InputError } from "../runtime/support/errors";
import { tryParseJson } from "../runtime/support/json";
import { receivingFile, servingFiles } from "../runtime/support/named-pipes";
import { withPrivateDirectory } from "../runtime/support/private-files";
import type { RunResult } from "../runtime/support/process";
import type { StackPlace } from "../runtime/tools/pulumi/project";
import type { StateResource } from "../runtime/tools/pulumi/state";

/** A resource that the program registers. Its inputs and outputs are blinded. */
export interface RegisteredResource {
  readonly entry: StateResource;
  /** Its URN in the state, if Pulumi has found it there, by an alias or not. */
  readonly was?: string;
}

export interface Program {
  readonly cluster: DeclaredForConversion;
  readonly registrations: readonly RegisteredResource[];
}

interface PreviewStep {
  readonly op: string;
  readonly oldState?: StateResource;
  readonly newState?: StateResource;
}

export async function askProgram(
  place: StackPlace,
  carried: Carried,
  mask: (text: string) => string,
): Promise<Program> {
  let result!: RunResult;
  let answer = "";
  await withPrivateDirectory((folder) =>
    servingFiles(folder, [JSON.stringify(carried)], async ([path]) => {
      const pipes: ConversionPipes = { carried: path!, declared: join(folder, "declared") };
      const env = { [CONVERSION_VARIABLE]: JSON.stringify(pipes) };
      await receivingFile(
        pipes.declared,
        async (signal) => (result = await runPreview(place, ["--show-sames", "--show-reads"], env, signal)),
        async (content) => void (answer = await text(content)),
      );
    }),
  );
  // The preview itself fails, where it comes to the delete of the protected secrets.
  const clusters = answer
    .split("\n")
    .flatMap((line) => (tryParseJson(line) as DeclaredForConversion | undefined) ?? []);
  const { steps } = (tryParseJson(result.stdout) ?? {}) as { steps?: PreviewStep[] };
  const refuse = (reason: string) => new InputError(`Stack ${place.stack} was left as it is, because ${reason}`);
  const [cluster, second] = clusters;
  if (!cluster || !steps) {
    const failure = mask(failureOf(result)).replace(/^/gm, "  ");
    const hasEnded = result.code === 0 || (steps !== undefined && /cannot be deleted/.test(failure));
    throw refuse(
      hasEnded
        ? "its program declares no TalosCluster for this cluster. Run create-talos-stack convert --prepare, and make the edit that it prints."
        : `its program's preview failed:\n${failure}`,
    );
  }
  if (second) throw refuse("its program declares two TalosClusters for this one cluster. Keep one.");
  if (cluster.unknown.length > 0) {
    throw refuse(
      `a preview does not know ${cluster.unknown.join(", ")} of the spec: the program would create or change what that ` +
        "comes from. Leave that resource as it was until the stack is converted, and give it an alias if it has a new parent.",
    );
  }
  const registered = steps.filter(({ op, newState }) => newState && !op.startsWith("delete"));
  const registrations = new Map(
    registered.map(({ newState, oldState }) => [newState!.urn, { entry: newState!, was: oldState?.urn }]),
  );
  return { cluster, registrations: [...registrations.values()] };
}
