import type * as pulumi from "@pulumi/pulumi";
import { patchesOf, requiredText } from "../formats/compat/arguments";
import { withKeptComments } from "../formats/compat/config-comments";
import { commentsByDefault, contractOf } from "../formats/compat/contract";
import { bundleOf, machineSecretsOf } from "../formats/compat/machine-secrets";
import { commentedConfigsOf } from "../formats/compat/renewal";
import { noteKubernetesVersion } from "../program/boot-versions";
import { defineFunction, guardedTalosctl } from "../program/compat/functions";
import { migratedPlan } from "../program/compat/migrated-plan";
import { stackDefaults } from "../program/compat/stack-defaults";
import { guardUserData } from "../program/user-data-guard";
import { usablePatches } from "../spec/node-config";
import { InputError } from "../support/errors";
import { stableJson } from "../support/json";
import { withoutV } from "../support/versions";
import { generateConfig } from "../tools/talosctl/configs";
import type * as inputs from "../types/input";

export interface GetConfigurationArgs {
  /** The Kubernetes API's URL, such as `https://10.0.0.10:6443`. */
  clusterEndpoint: string;
  clusterName: string;
  configPatches?: string[];
  /** Comments that explain each field. Their text follows talosctl's version, but a migrated config keeps its own. */
  docs?: boolean;
  examples?: boolean;
  /** The default is the stack's pin in talos-stack.json. */
  kubernetesVersion?: string;
  machineSecrets: inputs.machine.MachineSecrets;
  /** `controlplane` or `worker`. */
  machineType: string;
  /** Selects the config's layout, not the installer. The stack's pin is both its default and its cap. */
  talosVersion?: string;
}

export interface GetConfigurationOutputArgs {
  clusterEndpoint: pulumi.Input<string>;
  clusterName: pulumi.Input<string>;
  configPatches?: pulumi.Input<pulumi.Input<string>[] | undefined>;
  docs?: pulumi.Input<boolean | undefined>;
  examples?: pulumi.Input<boolean | undefined>;
  kubernetesVersion?: pulumi.Input<string | undefined>;
  machineSecrets: pulumi.Input<inputs.machine.MachineSecretsArgs>;
  machineType: pulumi.Input<string>;
  talosVersion?: pulumi.Input<string | undefined>;
}

export interface GetConfigurationResult extends Readonly<GetConfigurationArgs> {
  readonly id: string;
  readonly machineConfiguration: string;
}

/** Programs often ask for the same config once for each node. */
const rendered = new Map<string, Promise<string>>();

const definition = defineFunction<GetConfigurationArgs, GetConfigurationResult>({
  name: "machine.getConfiguration",
  keys: [
    "clusterEndpoint",
    "clusterName",
    "configPatches",
    "docs",
    "examples",
    "kubernetesVersion",
    "machineSecrets",
    "machineType",
    "talosVersion",
  ],
  async run(args, { hidden }) {
    const role = args.machineType;
    if (role !== "controlplane" && role !== "worker") {
      throw new InputError(`machineType is ${JSON.stringify(role)}. Use controlplane or worker.`);
    }
    const [defaults, talosctl] = await Promise.all([stackDefaults(), guardedTalosctl()]);
    const bundle = bundleOf(args.machineSecrets);
    const comments = commentsByDefault(defaults);
    const settings = {
      clusterName: requiredText("clusterName")(args.clusterName),
      endpoint: requiredText("clusterEndpoint")(args.clusterEndpoint),
      contract: contractOf(args.talosVersion, defaults),
      kubernetesVersion: args.kubernetesVersion || withoutV(defaults.kubernetesVersion),
      installerImage: defaults.installerImage,
      docs: args.docs ?? comments,
      examples: args.examples ?? comments,
    };
    noteKubernetesVersion(bundle.certs.os.crt, "getConfiguration", settings.kubernetesVersion);
    await guardUserData(bundle);
    const patches = usablePatches(talosctl, patchesOf(args.configPatches), hidden);
    migratedPlan().hasSecretConfigs ||= hidden.includes("configPatches");
    const key = stableJson([bundle, role, settings, patches]);
    if (!rendered.has(key)) rendered.set(key, generateConfig(talosctl, bundle, role, settings, patches));
    const config = await rendered.get(key)!;
    return {
      ...(comments && { docs: settings.docs, examples: settings.examples }),
      id: args.clusterName,
      kubernetesVersion: settings.kubernetesVersion,
      machineConfiguration: withKeptComments(config, commentedConfigsOf(bundle.certs.os.crt)),
      machineSecrets: machineSecretsOf(bundle),
      talosVersion: args.talosVersion || defaults.contract,
    };
  },
});

/** Renders a machine config. No node is contacted. */
export function getConfiguration(
  args: GetConfigurationArgs,
  opts?: pulumi.InvokeOptions,
): Promise<GetConfigurationResult> {
  return definition.promise(args, opts);
}

export function getConfigurationOutput(
  args: GetConfigurationOutputArgs,
  opts?: pulumi.InvokeOutputOptions,
): pulumi.Output<GetConfigurationResult> {
  // Checked now, while the arguments are still on their way.
  void guardedTalosctl();
  return definition.output(args, opts);
}
