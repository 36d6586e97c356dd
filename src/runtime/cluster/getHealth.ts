import type * as pulumi from "@pulumi/pulumi";
import { defineFunction } from "../program/compat/functions";
import { openReading } from "../program/compat/reading";
import { InputError } from "../support/errors";
import type * as inputs from "../types/input";

export interface GetHealthArgs {
  clientConfiguration: inputs.cluster.GetHealthClientConfiguration;
  /** IP addresses, as are `workerNodes`. */
  controlPlaneNodes: string[];
  endpoints: string[];
  /** Checks only Talos, etcd and the kubelets, as a cluster without a CNI needs. */
  skipKubernetesChecks?: boolean;
  timeouts?: inputs.cluster.GetHealthTimeouts;
  workerNodes?: string[];
}

export interface GetHealthOutputArgs {
  clientConfiguration: pulumi.Input<inputs.cluster.GetHealthClientConfigurationArgs>;
  controlPlaneNodes: pulumi.Input<pulumi.Input<string>[]>;
  endpoints: pulumi.Input<pulumi.Input<string>[]>;
  skipKubernetesChecks?: pulumi.Input<boolean | undefined>;
  timeouts?: pulumi.Input<inputs.cluster.GetHealthTimeoutsArgs | undefined>;
  workerNodes?: pulumi.Input<pulumi.Input<string>[] | undefined>;
}

export interface GetHealthResult extends Readonly<GetHealthArgs> {
  readonly id: string;
}

const definition = defineFunction<GetHealthArgs, GetHealthResult>({
  name: "cluster.getHealth",
  keys: ["clientConfiguration", "controlPlaneNodes", "endpoints", "skipKubernetesChecks", "timeouts", "workerNodes"],
  async run(args, call) {
    for (const key of ["controlPlaneNodes", "endpoints"] as const) {
      if (!args[key]?.length) throw new InputError(`${key} is missing or empty.`);
    }
    const { requireHealth, requireTalosHealth } = await import("../operations/cluster-health.js");
    const reading = await openReading(args, call);
    const endpoint = args.endpoints.join(",");
    const clients = (addresses: string[] = []) =>
      addresses.map((address) => reading.client({ name: address, address, endpoint, proxied: true }));
    const nodes = { controlPlanes: clients(args.controlPlaneNodes), workers: clients(args.workerNodes) };
    const deadline = Date.now() + reading.timeoutMs;
    await reading.wait("the cluster to be healthy", () =>
      args.skipKubernetesChecks ? requireTalosHealth(nodes) : requireHealth(nodes, deadline - Date.now()),
    );
    return { id: "cluster_health" };
  },
});

/** Waits until the cluster is healthy, in previews too. */
export function getHealth(args: GetHealthArgs, opts?: pulumi.InvokeOptions): Promise<GetHealthResult> {
  return definition.promise(args, opts);
}

export function getHealthOutput(
  args: GetHealthOutputArgs,
  opts?: pulumi.InvokeOutputOptions,
): pulumi.Output<GetHealthResult> {
  return definition.output(args, opts);
}
