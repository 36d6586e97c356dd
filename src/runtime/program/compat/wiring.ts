import * as pulumi from "@pulumi/pulumi";
import {
  ALWAYS_SECRET,
  coversArgument,
  MASKABLE,
  replacementDigest,
  replacingPaths,
  WITH_TWIN,
} from "../../formats/compat/arguments";
import type { NodeArguments, Readers } from "../../formats/compat/arguments";
import { entryName } from "../../formats/compat/entries";
import type { EntryKind } from "../../formats/compat/entries";
import { replacementOfGet } from "../../formats/compat/lookups";
import { movedUrn, siblingUrn } from "../../formats/compat/old-urns";
import type { Owner } from "../../formats/compat/requests";
import { guardedState, orStopProgram, qualifiedStack } from "../program";
import { expandDependencies } from "../sdk-internals";
import { isTalosProvider, providerUrl, registerProvider } from "./factory-url";
import { blame, secretKeys } from "./functions";
import { migratedPlan } from "./migrated-plan";

type ResourceOptions = pulumi.CustomResourceOptions;
export type Outputs<T> = { readonly [K in keyof T]: pulumi.Output<T[K]> };

/** Spreads one resource of the old API over its entries, so that its options keep their meaning. */
export class Wiring {
  private readonly entries = new Set<pulumi.Resource>();
  readonly dependsOn: Promise<pulumi.Resource[]>;

  constructor(
    private readonly type: string,
    readonly name: string,
    readonly opts: ResourceOptions,
  ) {
    if (opts.id !== undefined || opts.urn !== undefined) refuseLookup(type);
    migratedPlan();
    // A resource may depend on the component that holds it, and must not wait for its own entries then.
    this.dependsOn = guardedState().then(() => expandDependencies(opts.dependsOn, this.entries));
  }

  nameOf(kind: EntryKind): string {
    return entryName(this.name, kind);
  }

  /** Notes an entry that the class made beside itself. */
  add<R extends pulumi.Resource>(entry: R): R {
    this.entries.add(entry);
    return entry;
  }

  /** What every entry gets. Nothing that replaces a resource is among it. */
  optionsOf(kind: EntryKind, after: pulumi.Resource[] | Promise<pulumi.Resource[]> = []): ResourceOptions {
    const { parent, protect, retainOnDelete, deletedWith, transformations, transforms, provider, aliases } = this.opts;
    const dependsOn = Promise.all([this.dependsOn, after]).then((lists) => lists.flat());
    return {
      ...{ parent, protect, retainOnDelete, deletedWith, transformations, transforms },
      provider: isTalosProvider(provider) || kind === "provider" ? undefined : provider,
      aliases: aliases?.map(
        (alias) => pulumi.output(alias).apply((known) => movedAlias(known, kind)) as pulumi.Input<string>,
      ),
      // The promise is wrapped in an array, which the SDK flattens. The SDK would turn a bare promise into an Output,
      // and that reads every lazy output of each resource.
      dependsOn: [dependsOn as unknown as Promise<pulumi.Resource>],
    };
  }

  /** For the one entry that does the resource's work. */
  workOptions(values: Partial<Outputs<NodeArguments>> = {}): ResourceOptions {
    const { customTimeouts, deleteBeforeReplace, replaceWith, hooks } = this.opts;
    const given: unknown = this.opts.replacementTrigger;
    const paths = replacingPaths(Object.keys(values), this.opts);
    const named = Object.entries(values).filter(
      ([key]) => key === "clientConfiguration" || paths.some(([name]) => name === key),
    );
    const digest =
      paths.length > 0
        ? pulumi.unsecret(pulumi.output(Object.fromEntries(named)).apply((known) => replacementDigest(paths, known)))
        : undefined;
    const replacementTrigger = digest && given !== undefined ? pulumi.output([given, digest]) : (digest ?? given);
    return { customTimeouts, deleteBeforeReplace, replaceWith, hooks, replacementTrigger };
  }

  /** `apply`, with a failure that ends the program in one line and names this resource. */
  derive<T, R>(value: pulumi.Output<T>, work: (known: T) => R | Promise<R>): pulumi.Output<R> {
    const attempt = async (known: T) => {
      try {
        return await work(known);
      } catch (error) {
        throw blame(`${this.type} ${this.name}`, error);
      }
    };
    return value.apply((known) => orStopProgram(attempt(known)));
  }

  /** Each argument on its own, so that one unknown or secret does not spread to the rest. */
  read<T>(readers: Readers<T>, args: object | undefined): Outputs<T> {
    const given = (args ?? {}) as Record<string, unknown>;
    const fields = Object.entries<(value: unknown) => unknown>(readers).map(([key, reader]) => {
      const value = given[key] ?? (WITH_TWIN.includes(key) ? given[`${key}Wo`] : undefined);
      return [key, this.derive(ALWAYS_SECRET.includes(key) ? pulumi.secret(value) : pulumi.output(value), reader)];
    });
    return Object.fromEntries(fields) as Outputs<T>;
  }

  owner(values: Partial<Record<(typeof MASKABLE)[number], pulumi.Output<unknown>>>): Promise<Owner> {
    const maskable = Object.fromEntries(MASKABLE.map((key) => [key, values[key]]));
    return secretKeys(maskable).then((hidden) => ({ stack: qualifiedStack(), name: this.name, hidden }));
  }

  /** The arguments as outputs: under `ignoreChanges`, the stored value and not the program's. */
  effective<T>(values: Outputs<T>, stored: () => pulumi.Output<T>): Outputs<T> {
    const fields = Object.entries<pulumi.Output<unknown>>(values).map(([key, value]) => {
      if (!coversArgument(this.opts.ignoreChanges, key)) return [key, value];
      const kept = pulumi.unsecret(stored()).apply((all) => all[key as keyof T]);
      return [key, pulumi.output(pulumi.isSecret(value)).apply((secret) => (secret ? pulumi.secret(kept) : kept))];
    });
    return Object.fromEntries(fields) as Outputs<T>;
  }

  /** Gives the class its old `id` and outputs. Each waits for the class, and a function is only called when read. */
  finish(resource: pulumi.CustomResource, id: pulumi.Input<string>, outputs: Record<string, unknown>): void {
    this.add(resource);
    registerProvider(resource, providerUrl(this.opts));
    Object.assign(resource, { id: resource.id.apply(() => id) });
    for (const [key, value] of Object.entries(outputs)) {
      let output: pulumi.Output<unknown> | undefined;
      const create = () => {
        const finished = resource.urn.apply((): unknown =>
          typeof value === "function" ? (value as () => unknown)() : value,
        );
        return this.opts.additionalSecretOutputs?.includes(key) ? pulumi.secret(finished) : finished;
      };
      const set = (replacement: pulumi.Output<unknown>) => (output = replacement);
      Object.defineProperty(resource, key, {
        enumerable: true,
        configurable: true,
        get: () => (output ??= create()),
        set,
      });
    }
  }
}

function movedAlias(alias: string | pulumi.UnwrappedObject<pulumi.Alias>, kind: EntryKind) {
  if (typeof alias === "string") return siblingUrn(movedUrn(alias), kind);
  const { name, type, parent, ...rest } = alias;
  return {
    ...rest,
    ...(name !== undefined && { name: entryName(name, kind) }),
    ...("parent" in alias && { parent: typeof parent === "string" ? movedUrn(parent) : parent }),
  };
}

export function refuseLookup(type: string): never {
  throw new pulumi.RunError(
    `${type}.get and the id option are not supported: there is nothing to look up. ${replacementOfGet(type)}`,
  );
}

/** The outputs that echo the arguments of a resource that works on a node. */
export function nodeOutputs(
  values: Outputs<NodeArguments>,
  args: { clientConfigurationWo?: unknown; timeouts?: unknown },
) {
  const writeOnly = args.clientConfigurationWo !== undefined;
  return {
    clientConfiguration: writeOnly ? undefined : values.clientConfiguration,
    clientConfigurationWo: undefined,
    node: values.node,
    endpoint: () => values.endpoint.apply((endpoint) => (endpoint === "" ? pulumi.unsecret(values.node) : endpoint)),
    timeouts: args.timeouts === undefined ? undefined : values.timeouts,
  };
}
