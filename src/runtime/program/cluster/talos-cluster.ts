import * as pulumi from "@pulumi/pulumi";
import { CLUSTER_TYPE } from "../../formats/cluster/records";
import { endpointOf } from "../../spec/node-plan";
import { dialledEndpoints } from "../../spec/routes";
import { talosconfigText } from "../../talos/pki/credentials";
import { declareCluster } from "../declarations";
import { guardedState } from "../program";
import { valueOf } from "../sdk-internals";
import { announceDuringPreview } from "./announce";
import { ClusterResources } from "./cluster-resources";
import type { ClusterSpec } from "./cluster-spec";
import { encryptedFilesOpen, ReleaseResources } from "./release-resources";
import { readInputs } from "./spec-inputs";

/**
 * A Talos cluster, from machines in maintenance mode to a Kubernetes API that answers, and through every later change.
 * `protect: false`, as an option or in the spec, allows a destroy.
 */
export class TalosCluster extends pulumi.ComponentResource {
  /** An admin talosconfig, with the control planes as its endpoints. Secret. */
  readonly talosconfig: pulumi.Output<string>;
  /** An admin kubeconfig. Secret. Whatever uses it waits for the API server, and it changes only when it is renewed. */
  readonly kubeconfig: pulumi.Output<string>;
  /** The URL of the Kubernetes API. */
  readonly endpoint: pulumi.Output<string>;

  constructor(name: string, spec: ClusterSpec, opts: pulumi.ComponentResourceOptions = {}) {
    const inputs = readInputs(spec);
    const afterGuard = Promise.all([guardedState(), encryptedFilesOpen(inputs.shape)]).then(
      (): pulumi.Resource[] => [],
    );
    super(CLUSTER_TYPE, name, {}, pulumi.mergeOptions(opts, { dependsOn: afterGuard }));

    const graph = new ClusterResources(name, this, inputs, opts.protect ?? inputs.shape.protect);
    const releases = new ReleaseResources(name, this, inputs, graph);
    const nodes = graph.addNodes(graph.addConfigs(), graph.addUpgrade(releases.addPreflight()));
    const bootstrap = graph.addBootstrap([...nodes.values()]);
    const credentials = graph.addCredentials(bootstrap);
    const deployed = releases.addReleases(bootstrap);
    declareCluster({ bundle: graph.bundle, plan: graph.plan, nodes, bootstrap, releases: deployed });
    announceDuringPreview(graph.plan, this, [...nodes.values(), ...deployed.values()]);

    const endpoints = graph.derive(graph.routeOutputs("controlplane"), (plan) => dialledEndpoints(plan.nodes));
    this.talosconfig = pulumi
      .all([credentials, endpoints])
      .apply(([{ clusterName, talos }, dialled]) => talosconfigText(clusterName, talos, dialled));
    this.kubeconfig = credentials.kubeconfig;
    this.endpoint = graph.derive(inputs.outputsAt(["endpoint"], ["vip"]), (plan) => endpointOf(plan.spec));
    // A destroy reads this after it has deleted the bootstrap, so once true it must stay so.
    this.registerOutputs({
      bootstrapped: graph.plan.then(async ({ entries }) =>
        Boolean(entries.bootstrap ?? (await valueOf(bootstrap.stdout))),
      ),
      ownResets: graph.plan.then(({ ownResets }) => ownResets),
    });
  }
}
