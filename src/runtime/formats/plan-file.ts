// The harms that a plan announced, kept for a later update. The JSON of `talos-stack plan` is such a file too.
import * as z from "zod";
import { InputError } from "../support/errors";
import { readTextFile, writeFileAtomic } from "../support/files";
import { tryParseJson } from "../support/json";
import { shortStackName } from "../support/project";
import { covers, HARM_KINDS } from "./harms";
import type { NodeHarm } from "./harms";
import { FORMAT_VERSION, ofKnownVersion } from "./version";

export interface PlannedHarm extends NodeHarm {
  /** The `name` in the spec. A migrated program has none. */
  readonly cluster?: string;
}

const planFile = z.object({
  version: z.literal(FORMAT_VERSION),
  stack: z.string(),
  refused: z.boolean().optional(),
  harms: z.array(z.object({ cluster: z.string().optional(), node: z.string(), kind: z.enum(HARM_KINDS) })),
});

export function writePlanFile(path: string, stack: string, harms: readonly PlannedHarm[]): void {
  writeFileAtomic(path, `${JSON.stringify({ version: FORMAT_VERSION, stack, harms }, undefined, 2)}\n`);
}

export function readPlanFile(path: string, stack: string): PlannedHarm[] {
  const written = tryParseJson(readTextFile(path, { label: `The plan ${path}`, limit: 64 * 1024 * 1024 }));
  const { data } = planFile.safeParse(ofKnownVersion(written, path));
  const refusal = (reason: string) =>
    new InputError(
      `${path} ${reason}. To write a plan, run pulumi preview with TALOS_STACK_SAVE_PLAN set to its path.`,
    );
  if (!data) throw refusal("is not a plan of talos-stack, or is cut short");
  if (shortStackName(data.stack) !== shortStackName(stack)) throw refusal(`is the plan of stack ${data.stack}`);
  if (data.refused) throw refusal("is a plan that was refused");
  return data.harms;
}

/** By node and kind, and not for equality: a preview does not know every value, and a resumed update does less. */
export function harmsBeyond(announced: readonly PlannedHarm[], wanted: readonly PlannedHarm[]): PlannedHarm[] {
  const keyOf = ({ cluster, node, kind }: PlannedHarm) => JSON.stringify([cluster, node.toLowerCase(), kind]);
  const known = new Set(announced.map(keyOf));
  return wanted.filter(
    (harm) => !HARM_KINDS.some((kind) => covers(kind, harm.kind) && known.has(keyOf({ ...harm, kind }))),
  );
}
