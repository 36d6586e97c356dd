import * as pulumi from "@pulumi/pulumi";
import { inspectSpec } from "../../spec/checks";
import { isStandIn, STAND_IN_ENDPOINT, standInHost } from "../../spec/from-code";
import { toPatch } from "../../spec/patches";
import type { Spec } from "../../spec/schema";
import { unknownVariables } from "../../spec/variables";
import { ProblemsError } from "../../support/errors";
import type { Problem } from "../../support/errors";
import { isRecord } from "../../support/json";
import { asRunError } from "../program";
import { settle } from "../sdk-internals";
import type { Settled } from "../sdk-internals";

/** A symbol, since it survives `{ ...spec }` and is no key of the spec. */
export const SPEC_FILE = Symbol("file");

type Path = readonly string[];

interface Deferred {
  readonly path: Path;
  readonly output: pulumi.Output<unknown>;
}

const PATCH = /^(patches\/\w+|vars|(nodes|pools)\/[^/]+\/(patches|vars)|releases\/\d+\/values)\/\d+$/;
const VARIABLES = /^((nodes|pools)\/[^/]+\/)?vars(\/\d+)?$/;
/** The keys whose value may be a single entry instead of a list. */
const VALUES = /^(releases\/\d+\/values|((nodes|pools)\/[^/]+\/)?vars)$/;
const NODE_ADDRESS = /^nodes\/[^/]+\/address$/;
const MAY_BE_AN_OUTPUT =
  /^(endpoint|vip\/address|installerImage|extraSANs\/\d+|probes\/\d+\/url|(nodes|pools)\/[^/]+\/(address|maintenanceAddress|endpoint|machine|fingerprint|installDisk|installerImage|labels\/.+))$/;

/**
 * A spec in which values may be Outputs. Its shape is known at once, so every resource is declared up front,
 * and each waits for just the Outputs that concern it.
 */
export class SpecInputs {
  /** With stand-ins for the Outputs: good for names, roles and whatever else cannot be one. */
  readonly shape: Spec;
  /** The file that `loadClusterSpec` read it from. */
  readonly file?: string;
  /** After `resolve`, the places whose values this preview does not know. */
  readonly unknown: string[] = [];
  private readonly deferred: Deferred[] = [];
  private readonly problems: Problem[] = [];
  private resolved?: Promise<Spec>;

  constructor(private readonly given: unknown) {
    this.file = (given as { [SPEC_FILE]?: string } | undefined)?.[SPEC_FILE];
    this.shape = this.check(
      substitute(given, [], (value, path) => {
        this.deferred.push({ path, output: pulumi.output(value) });
        if (!PATCH.test(path.join("/")) && !MAY_BE_AN_OUTPUT.test(path.join("/"))) {
          this.problems.push({
            message: `${path.join(".") || "The spec"} cannot be an Output or a Promise.`,
            fix: "Give it a plain value.",
          });
        }
        return standInFor(path, this.deferred.length);
      }),
    );
  }

  /** The Outputs at or below these paths. */
  outputsAt(...prefixes: Path[]): pulumi.Output<unknown>[] {
    const matches = ({ path }: Deferred) =>
      prefixes.some((prefix) => prefix.every((key, index) => path[index] === key));
    return this.deferred.filter(matches).map(({ output }) => output);
  }

  /** Stand-ins remain only for what a preview does not know yet, and whatever depends on those is unknown too. */
  resolve(): Promise<Spec> {
    return (this.resolved ??= this.fillAll());
  }

  private async fillAll(): Promise<Spec> {
    const values = await Promise.all(this.deferred.map(({ output }) => settle(output)));
    let index = 0;
    const spec =
      this.deferred.length === 0
        ? this.shape
        : this.check(substitute(this.given, [], (_, path) => this.fill(values[index++]!, path, index)));
    const isDeferred = (...path: string[]) => this.outputsAt(path).length > 0;
    const unfilled = [
      ...(isStandIn(spec.endpoint) && !isDeferred("endpoint") ? ["endpoint"] : []),
      ...Object.entries(spec.nodes).flatMap(([name, { address }]) =>
        isStandIn(address) && !isDeferred("nodes", name, "address") ? `nodes.${name}.address` : [],
      ),
    ];
    if (unfilled.length === 0) return spec;
    throw new ProblemsError(
      unfilled.map((name) => ({
        message: `${name} is from-code, and the program does not set it.`,
        fix: "Set it in index.ts.",
      })),
    );
  }

  private fill({ known, value, secret }: Settled<unknown>, path: Path, serial: number): unknown {
    if (!known) this.unknown.push(path.join("/"));
    if (!known) return standInFor(path, serial);
    if (PATCH.test(path.join("/"))) return { ...toPatch(value ?? "", path.join(".")), ...(secret && { secret }) };
    if (value === undefined && NODE_ADDRESS.test(path.join("/"))) {
      this.problems.push({
        message: `${path.join(".")} is an Output that has no value.`,
        fix: `Check that whatever gives the addresses has one under the name ${path[1]}.`,
      });
      return standInFor(path, serial);
    }
    if (!secret) return value;
    const fix = "Wrap it in pulumi.unsecret(), or move it into a patch, which may be secret.";
    this.problems.push({
      message: `${path.join(".")} is a secret, but it would be shown in logs and stored readable.`,
      fix,
    });
    return standInFor(path, serial);
  }

  private check(data: unknown): Spec {
    if (this.problems.length > 0) throw new ProblemsError(this.problems);
    const { spec, findings } = inspectSpec(data);
    if (!spec) throw new ProblemsError(findings.map(({ message, fix }) => ({ message, fix })));
    return spec;
  }
}

export function readInputs(spec: unknown): SpecInputs {
  try {
    return new SpecInputs(spec);
  } catch (error) {
    throw asRunError(error);
  }
}

const isDeferredValue = (value: unknown) => pulumi.Output.isInstance(value) || value instanceof Promise;

function holdsDeferredValue(value: unknown): boolean {
  return (
    isDeferredValue(value) ||
    (typeof value === "object" && value !== null && Object.values(value).some(holdsDeferredValue))
  );
}

/** A copy with each Output replaced. A patch with Outputs inside counts as one. */
function substitute(value: unknown, path: Path, replace: (value: unknown, path: Path) => unknown): unknown {
  if (VALUES.test(path.join("/")) && value !== undefined && !Array.isArray(value)) value = [value];
  if (PATCH.test(path.join("/"))) return holdsDeferredValue(value) ? replace(value, path) : value;
  if (isDeferredValue(value)) return replace(value, path);
  if (Array.isArray(value)) return value.map((item, index) => substitute(item, [...path, String(index)], replace));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, substitute(item, [...path, key], replace)]),
  );
}

function standInFor(path: Path, serial: number): unknown {
  const place = path.join("/");
  if (VARIABLES.test(place)) return unknownVariables(place);
  if (PATCH.test(place)) return "";
  if (place === "endpoint" || path.at(-1) === "url") return STAND_IN_ENDPOINT;
  // From the block that is reserved for discarding traffic.
  if (place === "vip/address") return "100::1";
  if (path.at(-2) === "labels") return "";
  if (path.at(-1) === "installerImage") return `${standInHost("registry")}/installer`;
  return path.at(-1) === "fingerprint" || path.at(-1) === "installDisk" ? undefined : standInHost(`output-${serial}`);
}
