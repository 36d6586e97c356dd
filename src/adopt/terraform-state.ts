import * as z from "zod";
import { render } from "../project/templates";
import { credentialsOf } from "../runtime/formats/compat/machine-secrets";
import { InputError } from "../runtime/support/errors";
import { isRecord, tryParseJson } from "../runtime/support/json";
import { shellWord } from "../runtime/support/shell";
import { clusterAmong, resetsIn, routeIn, type SourceCluster } from "./source-cluster";

export const TERRAFORM_RELEASE_FILE = "RELEASE-FROM-TERRAFORM.md";

/** One instance of a resource, from either of Terraform's two formats. */
interface Instance {
  readonly address: string;
  readonly isManaged: boolean;
  readonly type: string;
  readonly values: Record<string, unknown>;
  readonly dependencies: readonly string[];
}

export interface TerraformSource extends Omit<SourceCluster<never>, "own"> {
  /** The page that takes the cluster out of the state without a destroy. */
  readonly releaseSteps: string;
}

const values = z.record(z.string(), z.unknown()).catch({});
const addresses = z.array(z.string()).catch([]);
const stateSchema = z.object({
  version: z.literal(4),
  resources: z.array(
    z.object({
      module: z.string().optional(),
      mode: z.string(),
      type: z.string(),
      name: z.string(),
      instances: z.array(
        z.object({
          index_key: z.union([z.string(), z.number()]).optional(),
          attributes: values,
          dependencies: addresses,
        }),
      ),
    }),
  ),
});
const moduleSchema = z.object({
  resources: z
    .array(z.object({ address: z.string(), mode: z.string(), type: z.string(), values, depends_on: addresses }))
    .default([]),
  get child_modules() {
    return z.array(moduleSchema).optional();
  },
});
const shownSchema = z.object({
  format_version: z.string(),
  planned_values: z.never().optional(),
  values: z.object({ root_module: moduleSchema }).optional(),
});

const APPLIES = ["talos_machine_configuration_apply", "talos_machine"];

/** Reads a state file, or what `terraform show -json` prints. No message quotes it. */
export function readTerraformSource(text: string, label: string, nodes: readonly string[]): TerraformSource {
  const instances = instancesIn(tryParseJson(text), label);
  // A schematic holds no key and resets nothing, and the machines' images often depend on it.
  const entries = instances
    .filter(({ type }) => /^talos_(?!image_factory_)/.test(type))
    .map((instance) => {
      const { values, type, isManaged } = instance;
      return {
        instance,
        credentials: values.client_configuration ? credentialsOf(values.client_configuration) : undefined,
        secrets: type === "talos_machine_secrets" ? values.machine_secrets : undefined,
        route: isManaged ? routeIn(values) : undefined,
        applies: APPLIES.includes(type),
        resets: resetsIn(values.on_destroy),
        // A data source fetches new credentials in every run.
        kubeconfig: isManaged ? values.kubeconfig_raw : undefined,
        contract: values.talos_version,
      };
    });
  if (entries.length === 0)
    throw new InputError(`${label} holds no resource of the Talos provider. Check the folder and the workspace.`);
  const { own, ...cluster } = clusterAmong(label, entries, nodes);
  const released = own.map(({ instance }) => instance).filter(({ isManaged }) => isManaged);
  return { ...cluster, releaseSteps: stepsFor(released, instances) };
}

function instancesIn(data: unknown, label: string): Instance[] {
  const state = stateSchema.safeParse(data).data;
  if (state) {
    return state.resources.flatMap(({ module, mode, type, name, instances }) =>
      instances.map(({ index_key: key, attributes, dependencies }) => {
        const block = [module, mode === "data" && mode, type, name].filter(Boolean).join(".");
        const address = key === undefined ? block : `${block}[${JSON.stringify(key)}]`;
        return { address, isManaged: mode === "managed", type, values: attributes, dependencies };
      }),
    );
  }
  const shown = shownSchema.safeParse(data).data;
  if (shown) return shown.values ? instancesOf(shown.values.root_module) : [];
  const what = !isRecord(data)
    ? "is not complete JSON"
    : "encrypted_data" in data
      ? "is encrypted"
      : "planned_values" in data
        ? "is a plan"
        : "is not a state of Terraform 0.12 or later";
  throw new InputError(`${label} ${what}. Pipe the state in: terraform show -json | ... --from-terraform -`);
}

function instancesOf({ resources, child_modules: children = [] }: z.output<typeof moduleSchema>): Instance[] {
  return [
    ...resources.map(({ mode, depends_on: dependencies, ...rest }) => ({
      ...rest,
      isManaged: mode === "managed",
      dependencies,
    })),
    ...children.flatMap(instancesOf),
  ];
}

/** Dependencies name a resource's block, with no instance keys. */
const blockOf = (address: string) => address.replace(/\[(\d+|"(\\.|[^"\\])*")\]/g, "");

function stepsFor(released: readonly Instance[], all: readonly Instance[]): string {
  const listOf = (instances: readonly Instance[]) => [...new Set(instances.map(({ address }) => address))];
  const blocks = new Set(released.map(({ address }) => blockOf(address)));
  const dependants = all.filter(
    (instance) =>
      instance.isManaged &&
      !released.includes(instance) &&
      instance.dependencies.some((other) => blocks.has(blockOf(other))),
  );
  return render("stack/release-from-terraform.md", {
    resets: listOf(released.filter(({ values }) => resetsIn(values.on_destroy))),
    dependants: listOf(dependants),
    forget: released.length > 0 && ["terraform state rm", ...listOf(released).map(shellWord)].join(" \\\n  "),
  });
}
