// A probe on any kind of object, judged by a CEL expression over `object` and `status`.
import { messageOf } from "../../support/errors";
import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";
import type { Probe } from "./probes";

interface Subject {
  readonly metadata: { readonly name: string; readonly namespace?: string };
  readonly status?: object;
}

interface Served {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

async function environment() {
  const { Environment } = await import("@marcbachmann/cel-js/evaluator");
  return new Environment({ homogeneousAggregateLiterals: false, enableOptionalTypes: true })
    .registerVariable("object", "dyn")
    .registerVariable("status", "dyn");
}

/** Why an expression can never pass, as a clause that follows it. */
export async function expressionFault(expr: string): Promise<string | undefined> {
  const { error, type } = (await environment()).check(expr);
  if (error) return `is not valid: ${error.summary}`;
  return type === "bool" || type === "dyn" ? undefined : "does not give true or false";
}

/** CEL keeps integers apart from other numbers, and Kubernetes's are nearly all integers. */
const withIntegers = (subject: Subject) =>
  JSON.parse(JSON.stringify(subject), (_, value: unknown) =>
    Number.isInteger(value) ? BigInt(value as number) : value,
  ) as Subject;

async function listMatches(api: KubernetesApi, { resource, namespace, name, labels = {} }: Probe): Promise<Subject[]> {
  const [, groupVersion, kind] = /^(.*)\/(\w+)$/.exec(resource!)!;
  const root = `/${groupVersion!.includes("/") ? "apis" : "api"}/${groupVersion}`;
  const { resources = [] } = (await api.send<{ resources?: Served[] }>("GET", root)) ?? {};
  const served = resources.find((one) => one.kind.toLowerCase() === kind!.toLowerCase() && !one.name.includes("/"));
  if (!served) throw new NotYet(`the cluster has no ${resource}`);
  const query = new URLSearchParams({
    labelSelector: Object.entries(labels)
      .map((label) => label.join("="))
      .join(),
    fieldSelector: name ? `metadata.name=${name}` : "",
  });
  const scope = namespace && served.namespaced ? `/namespaces/${namespace}` : "";
  return api.list(`${root}${scope}/${served.name}?${query.toString()}`);
}

/** Throws `NotYet` unless there is a match, and every match passes. */
export async function checkResources(api: KubernetesApi, probe: Probe): Promise<void> {
  const [matches, cel] = await Promise.all([listMatches(api, probe), environment()]);
  if (matches.length === 0) throw new NotYet("there is none");
  const evaluate = cel.parse(probe.expr!);
  for (const object of matches.map(withIntegers)) {
    const name = [object.metadata.namespace, object.metadata.name].filter(Boolean).join("/");
    let result: unknown;
    try {
      result = evaluate({ object, status: object.status ?? {} });
    } catch (error) {
      throw new NotYet(`its expression fails on ${name}: ${messageOf(error).split("\n")[0]}`, { cause: error });
    }
    if (result !== true) throw new NotYet(`${probe.expr} is not true of ${name}`);
  }
}
