import { LAUNCHER } from "../formats/request";
import { isRecord, stableJson, tryParseJson } from "../support/json";
import { isSecretEnvelope, resourcesOf, wrapSecret } from "../tools/pulumi/state";
import type { StackState, StateResource } from "../tools/pulumi/state";
import { withEditedRequest } from "./edited-request";

const ROOT_TYPE = "pulumi:pulumi:Stack";
const RESOURCE_REFERENCE = "5cf8f73096256a8f31e491e813e4eb8e";
const URN_FIELDS = "urn parent provider dependencies propertyDependencies deletedWith replaceWith aliases viewOf".split(
  " ",
);

export const isOwnCommand = ({ inputs }: StateResource): boolean =>
  stableJson(inputs?.interpreter) === stableJson(LAUNCHER);

/**
 * A decrypted state as the stack `organization/project/stack` would have written it. That is what
 * `pulumi stack rename` changes, and also the name in each Command's request, so that no Command has to run again.
 */
export function renamedState(state: StackState, fullName: string): StackState {
  const resources = resourcesOf(state);
  if (resources.length === 0) return state;
  const [, project, stack] = fullName.split("/");
  const [from, to] = [`${resources[0]!.urn.split("::", 2).join("::")}::`, `urn:pulumi:${stack}::${project}::`];
  const root = resources.find(({ type, parent }) => type === ROOT_TYPE && !parent)?.urn;
  const move = (urn: string) => {
    if (from === to || !urn.startsWith(from)) return urn;
    return urn === root ? `${to}${ROOT_TYPE}::${project}-${stack}` : to + urn.slice(from.length);
  };
  const inUrns = (value: unknown): unknown => (typeof value === "string" ? move(value) : mapItems(value, inUrns));
  const inReferences = (value: unknown): unknown => {
    if (isSecretEnvelope(value) && value.plaintext?.includes(RESOURCE_REFERENCE))
      return wrapSecret(inReferences(JSON.parse(value.plaintext)));
    const isReference = isRecord(value) && Object.values(value).includes(RESOURCE_REFERENCE);
    return isReference ? { ...value, urn: inUrns(value.urn) } : mapItems(value, inReferences);
  };
  const inRequest = (encoded: string) => {
    const request = tryParseJson(encoded);
    const isMoved = isRecord(request) && (request.stack ?? fullName) !== fullName;
    return isMoved ? stableJson({ ...request, stack: fullName }) : encoded;
  };
  const moved = (resource: StateResource) =>
    Object.entries(isOwnCommand(resource) ? withEditedRequest(resource, inRequest) : resource).map(([field, value]) => [
      field,
      URN_FIELDS.includes(field) ? inUrns(value) : inReferences(value),
    ]);
  const renamed = resources.map((resource) => Object.fromEntries(moved(resource)) as StateResource);
  return { ...state, deployment: { ...state.deployment, resources: renamed } };
}

function mapItems(value: unknown, change: (item: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(change);
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, change(item)])) : value;
}
