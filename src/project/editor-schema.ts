import { specJsonSchema } from "../runtime/spec/schema";

interface ObjectSchema {
  required?: string[];
  properties?: Record<string, ObjectSchema>;
  additionalProperties?: ObjectSchema | false;
}

/** Maps merge, so a file that extends another, or is extended, may lack any key of one. Lists stay whole. */
function withoutRequired({ required, ...schema }: ObjectSchema): ObjectSchema {
  const { properties, additionalProperties } = schema;
  const each = (all: Record<string, ObjectSchema>) =>
    Object.fromEntries(Object.entries(all).map(([key, inner]) => [key, withoutRequired(inner)]));
  return {
    ...schema,
    ...(properties && { properties: each(properties) }),
    ...(additionalProperties && { additionalProperties: withoutRequired(additionalProperties) }),
  };
}

/** The spec's JSON Schema for one file at a time. Keys are required only of a file that has nodes and extends nothing. */
export function editorSchema(): object {
  const whole = specJsonSchema() as ObjectSchema;
  const node = { required: ["address"], anyOf: [{ required: ["role"] }, { required: ["pool"] }] };
  return {
    ...withoutRequired(whole),
    if: { required: ["nodes"], not: { required: ["extends"] } },
    then: { required: whole.required, properties: { nodes: { additionalProperties: node } } },
  };
}
