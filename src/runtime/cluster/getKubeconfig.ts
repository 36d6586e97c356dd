import type * as pulumi from "@pulumi/pulumi";
import { earlierKubeconfig } from "../formats/compat/earlier-kubeconfig";
import { readKubeconfig } from "../formats/compat/kubeconfig-text";
import { defineFunction } from "../program/compat/functions";
import { openReading, routeOfArgs } from "../program/compat/reading";
import { openState } from "../program/open-state";
import type * as inputs from "../types/input";
import type * as outputs from "../types/output";

export interface GetKubeconfigArgs {
  clientConfiguration: inputs.cluster.GetKubeconfigClientConfiguration;
  /** What to dial, if not the node's own address. */
  endpoint?: string;
  /** A control plane. */
  node: string;
  timeouts?: inputs.cluster.GetKubeconfigTimeouts;
  /** Has no effect. */
  wait?: boolean;
}

export interface GetKubeconfigOutputArgs {
  clientConfiguration: pulumi.Input<inputs.cluster.GetKubeconfigClientConfigurationArgs>;
  endpoint?: pulumi.Input<string | undefined>;
  node: pulumi.Input<string>;
  timeouts?: pulumi.Input<inputs.cluster.GetKubeconfigTimeoutsArgs | undefined>;
  wait?: pulumi.Input<boolean | undefined>;
}

export interface GetKubeconfigResult extends Readonly<GetKubeconfigArgs> {
  readonly endpoint: string;
  readonly id: string;
  readonly kubeconfigRaw: string;
  readonly kubernetesClientConfiguration: outputs.cluster.GetKubeconfigKubernetesClientConfiguration;
}

const definition = defineFunction<GetKubeconfigArgs, GetKubeconfigResult>({
  name: "cluster.getKubeconfig",
  keys: ["clientConfiguration", "endpoint", "node", "timeouts", "wait"],
  async run(args, call) {
    const { fetchKubeconfig } = await import("../steps/compat/kubeconfig.js");
    const reading = await openReading(args, call);
    const node = reading.client(routeOfArgs(args));
    const fresh = await reading.wait(`a kubeconfig from ${node.label}`, () => fetchKubeconfig(node));
    const kubeconfigRaw = earlierKubeconfig(fresh, [...(await openState()).values()]);
    const { clusterName, client } = readKubeconfig(kubeconfigRaw);
    return {
      endpoint: args.endpoint ?? args.node,
      id: clusterName,
      kubeconfigRaw,
      kubernetesClientConfiguration: client,
    };
  },
});

/** Asks the node at each call, previews included. A kubeconfig that the stack has stays, until half its life is over. */
export function getKubeconfig(args: GetKubeconfigArgs, opts?: pulumi.InvokeOptions): Promise<GetKubeconfigResult> {
  return definition.promise(args, opts);
}

export function getKubeconfigOutput(
  args: GetKubeconfigOutputArgs,
  opts?: pulumi.InvokeOutputOptions,
): pulumi.Output<GetKubeconfigResult> {
  return definition.output(args, opts);
}
