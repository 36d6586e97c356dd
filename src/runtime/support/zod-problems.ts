import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { isRecord } from "./json";
import { likelyWord } from "./suggest";

export type KeyPath = readonly PropertyKey[];

/** A problem at a place in parsed data, before it is matched to a line. */
export interface Finding {
  readonly path: KeyPath;
  readonly message: string;
  readonly fix: string;
}

const KINDS: Record<string, string> = {
  object: "a mapping of keys to values",
  record: "a mapping of keys to values",
  array: "a list",
  string: "text",
  boolean: "true or false",
  number: "a number",
  int: "a whole number",
};

/** Words zod's issues for an operator. Parse with `reportInput`; a check's own message is taken as its fix. */
export function problemsOf(error: z.ZodError, schema: z.ZodType): Finding[] {
  return error.issues.flatMap(ofMeantOption).flatMap((issue): Finding[] => {
    const { path, input } = issue;
    const name = path.length > 0 ? toDotPath(path) : "The content";
    if (issue.code === "unrecognized_keys") return issue.keys.map((key) => unknownKey(path, key, schema));
    if (input === undefined) {
      const description = jsonSchemaAt(schema, path)?.description;
      return [{ path, message: `${name} is missing.`, fix: `Add it. ${description ?? ""}`.trim() }];
    }
    if (issue.code === "invalid_key") {
      return [{ path, message: `${name} is not a valid name.`, fix: issue.issues[0]?.message ?? issue.message }];
    }
    const shown =
      typeof input === "string" || typeof input === "number" ? ` ${JSON.stringify(input).slice(0, 80)}` : "";
    return [
      { path, message: `${name} cannot be${shown || (input === null ? " empty" : " this")}.`, fix: fixFor(issue) },
    ];
  });
}

/** Where a value has the type of just one of a union's options, that option says best what is wrong. */
function ofMeantOption(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== "invalid_union") return [issue];
  const isOfOtherType = ({ code, path }: z.core.$ZodIssue) => code === "invalid_type" && path.length === 0;
  const [meant, other] = issue.errors.filter((issues) => !issues.some(isOfOtherType));
  return meant && !other ? meant.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] })) : [issue];
}

function fixFor(issue: z.core.$ZodIssue): string {
  if (issue.code === "invalid_type") return `Make it ${KINDS[issue.expected] ?? issue.expected}.`;
  if (issue.code === "invalid_value") return `Use ${issue.values.map(String).join(" or ")}.`;
  return issue.message;
}

function unknownKey(parent: KeyPath, key: string, schema: z.ZodType): Finding {
  const at = jsonSchemaAt(schema, parent);
  const known = (at?.anyOf ?? [at]).flatMap((option) => Object.keys(option?.properties ?? {}));
  const likely = likelyWord(key, known);
  const path = [...parent, key];
  return {
    path,
    message: `Unknown key ${toDotPath(path)}.`,
    fix: likely ? `Did you mean ${likely}?` : `Remove it. The keys here are: ${known.join(", ")}.`,
  };
}

type JsonSchema = z.core.JSONSchema.JSONSchema;

function jsonSchemaAt(schema: z.ZodType, path: KeyPath): JsonSchema | undefined {
  let at: unknown = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  for (const key of path) {
    if (!isRecord(at)) return undefined;
    const { properties, items, additionalProperties } = at as JsonSchema;
    at = properties?.[String(key)] ?? items ?? additionalProperties;
  }
  return isRecord(at) ? at : undefined;
}
