import { applyReaders, NODE_READERS } from "../../runtime/formats/compat/arguments";
import { movedUrn, OLD_PROVIDER_TYPE, OLD_TYPES } from "../../runtime/formats/compat/old-urns";
import { InputError, TalosStackError } from "../../runtime/support/errors";
import { settleAdvice } from "../../runtime/tools/pulumi/locks";
import { nameOfUrn, resourcesOf } from "../../runtime/tools/pulumi/state";
import type { StackState, StateResource } from "../../runtime/tools/pulumi/state";
import { commentedConfigsIn } from "./commented-configs";
import { CONVERSIONS } from "./conversions";
import type { RewriteContext } from "./conversions";
import { defaultProvider, entriesOf } from "./new-entries";
import { factoryUrlOf, isDefaultProvider, referenceOf } from "./old-provider";
import { argumentsReader } from "./old-values";

export interface RewriteOptions {
  /** What `pulumi.getOrganization()` gives: `organization` on a self-managed backend. */
  readonly organization: string;
  /** The installed `@pulumi/command`. */
  readonly commandVersion?: string;
  /** Where patches of the form `@file` are read from. Nothing else is ever read. */
  readonly programDirectory?: string;
  /** Only decides which renewals the notes mention. */
  readonly now?: number;
}

export interface RewrittenState {
  readonly state: StackState;
  /** A line for each resource that is converted, moved or removed. */
  readonly plan: string[];
  /** The new URN of each old resource, and of each of its descendants. */
  readonly renamed: Map<string, string>;
  /** What the operator should know about the next update. */
  readonly notes: string[];
}

const REFERENCE_FIELDS = ["parent", "dependencies", "propertyDependencies", "deletedWith", "replaceWith", "viewOf"];

const isOld = ({ type }: StateResource) => type === OLD_PROVIDER_TYPE || type.startsWith("talos:");
const label = ({ type, urn }: StateResource) => `${type.slice(type.lastIndexOf(":") + 1)} ${nameOfUrn(urn)}`;

/** Turns each resource of the old provider into the entries that the runtime would have made. Takes plaintext. */
export function rewriteState(state: StackState, options: RewriteOptions): RewrittenState {
  const resources = resourcesOf(state);
  const result = { plan: [] as string[], renamed: new Map<string, string>(), notes: [] as string[] };
  const first = resources.find(isOld);
  if (!first) return { state, ...result };
  refuseUnfinished(state);

  const urnPrefix = first.urn.split("::", 2).join("::");
  const [stack, project] = urnPrefix.replace("urn:pulumi:", "").split("::");
  const oldProviders = new Map(
    resources.filter(({ type }) => type === OLD_PROVIDER_TYPE).map((p) => [referenceOf(p), p]),
  );
  const context: RewriteContext = {
    stack: `${options.organization}/${project}/${stack}`,
    applyArguments: argumentsReader(applyReaders(options.programDirectory)),
    nodeArguments: argumentsReader(NODE_READERS),
    now: options.now ?? Date.now(),
    commentedConfigs: commentedConfigsIn(resources),
    factoryUrl: ({ provider = "" }) => factoryUrlOf(oldProviders.get(provider)),
    note: (text) => void result.notes.push(text),
  };

  const rewritten: StateResource[] = [];
  const placed = new Set<StateResource>();
  const place = (entry: StateResource) => placed.size < placed.add(entry).size && rewritten.push(entry);
  const providers = new Map<string, string>();
  // A provider must come before its first resource, so one that the stack already has may have to move up.
  const providerOf = (type: string) => {
    if (!providers.has(type)) {
      const wanted = defaultProvider(urnPrefix, type, options.commandVersion ?? "1.2.1");
      const provider = resources.find(({ urn, delete: old }) => urn === wanted.urn && !old) ?? wanted;
      place(provider);
      providers.set(type, referenceOf(provider));
    }
    return providers.get(type)!;
  };

  for (const resource of resources) {
    if (resource.type === OLD_PROVIDER_TYPE && isDefaultProvider(resource)) {
      result.plan.push(`remove the old provider ${nameOfUrn(resource.urn)}`);
      continue;
    }
    const moved = followMoves(resource, result.renamed);
    if (isOld(resource)) {
      const entries = entriesOf(moved, convert(resource, context), providerOf);
      entries.forEach(place);
      result.plan.push(`convert ${label(resource)} to ${entries.map(label).join(", ")}`);
    } else {
      place(moved);
      if (moved.urn !== resource.urn) result.plan.push(`move ${label(resource)} with its parent`);
    }
  }
  refuseCollisions(rewritten);
  return { state: { ...state, deployment: { ...state.deployment, resources: rewritten } }, ...result };
}

function refuseUnfinished(state: StackState): void {
  if (state.deployment?.pending_operations?.length) {
    throw new InputError(`The stack has pending operations from an interrupted update. ${settleAdvice()}`);
  }
  const unfinished = resourcesOf(state).find((entry) => entry.delete || (entry.pendingReplacement && isOld(entry)));
  if (unfinished) {
    throw new InputError(`A replacement of ${label(unfinished)} was left unfinished. Finish it with pulumi up first.`);
  }
}

function convert(old: StateResource, context: RewriteContext) {
  const kind = OLD_TYPES.get(old.type);
  if (!kind) {
    throw new InputError(
      `${nameOfUrn(old.urn)} has the type ${old.type}, which cannot be migrated. Use create-talos-stack adopt --from-stack.`,
    );
  }
  if (old.external) {
    throw new InputError(
      `${label(old)} was read with get(), which is not supported. Remove that call and run pulumi up first.`,
    );
  }
  try {
    return CONVERSIONS[kind](old, context);
  } catch (error) {
    // Other errors come from parsers, which quote what they could not read.
    const cause = error instanceof TalosStackError ? error : undefined;
    const reason = cause?.message ?? "A certificate or a secret in it is damaged.";
    throw new InputError(`${label(old)} cannot be converted. ${reason}`, { cause });
  }
}

/** The resource with its URN and its references moved, or the very same object when none of them moves. */
function followMoves(resource: StateResource, renamed: Map<string, string>): StateResource {
  const urn = movedUrn(resource.urn);
  if (urn !== resource.urn) renamed.set(resource.urn, urn);
  // References only name earlier entries. That of a provider ends in its id.
  const follow = (value: unknown): unknown => {
    if (typeof value === "string") return renamed.get(value) ?? value;
    if (Array.isArray(value)) {
      const urns = value as string[];
      return urns.some((each) => renamed.has(each)) ? urns.map(follow) : urns;
    }
    const entries = Object.entries((value ?? {}) as Record<string, unknown>).map(([key, urns]) => [
      key,
      urns && follow(urns),
      urns,
    ]);
    return entries.some(([, after, before]) => after !== before) ? Object.fromEntries(entries) : value;
  };
  const moves: Record<string, unknown> = urn === resource.urn ? {} : { urn };
  for (const field of REFERENCE_FIELDS) {
    const followed = resource[field] && follow(resource[field]);
    if (followed !== resource[field]) moves[field] = followed;
  }
  const { provider = "" } = resource;
  const idAt = provider.lastIndexOf("::");
  const movedProvider = renamed.get(provider.slice(0, idAt));
  if (movedProvider) moves.provider = movedProvider + provider.slice(idAt);
  return Object.keys(moves).length > 0 ? { ...resource, ...moves } : resource;
}

function refuseCollisions(resources: readonly StateResource[]): void {
  const seen = new Set<string>();
  const twin = resources.find(({ urn }) => seen.size === seen.add(urn).size);
  if (!twin) return;
  throw new InputError(
    `Two resources would share the URN ${twin.urn}, because their parents become resources of one type. ` +
      "Rename one of them, with an alias, and run pulumi up first.",
  );
}
