import * as pulumi from "@pulumi/pulumi";
import { CLUSTER_TYPE } from "../../formats/cluster/records";
import { readKubeconfig } from "../../formats/compat/kubeconfig-text";
import { clientConfigurationOf } from "../../formats/compat/machine-secrets";
import type { ClientConfiguration, KubernetesClientConfiguration } from "../../formats/compat/shapes";
import type { Secrets } from "../../machine/secrets";
import { endpointOf } from "../../spec/node-plan";
import { dialledEndpoints } from "../../spec/routes";
import { talosconfigText } from "../../talos/pki/credentials";
import { guardMigratedTwin, tellConvert } from "../conversion";
import { declareCluster } from "../declarations";
import { valueOf } from "../sdk-internals";
import { notePhrases } from "../user-data-guard";
import { announceDuringPreview } from "./announce";
import { ClusterResources } from "./cluster-resources";
import type { ClusterSpec } from "./cluster-spec";
import { readGivenSecrets } from "./given-secrets";
import { encryptedFilesOpen, ReleaseResources } from "./release-resources";
import { readInputs } from "./spec-inputs";

export interface TalosClusterArgs extends ClusterSpec {
  /** For a program that needs the secrets before the addresses, to give its machines their configs as user data. */
  secrets?: Secrets;
}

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
  /** The certificate of `talosconfig`, as the functions of the compatible API take it. Secret. */
  readonly clientConfiguration: pulumi.Output<ClientConfiguration>;
  /** The parts of `kubeconfig`, each as base64 of PEM, and its server as `host`. Secret. */
  readonly kubernetesClientConfiguration: pulumi.Output<KubernetesClientConfiguration>;

  constructor(name: string, spec: TalosClusterArgs, opts: pulumi.ComponentResourceOptions = {}) {
    const { secrets, ...keys } = { ...spec };
    // Anything but a mapping goes on as it is, to be refused for what it is.
    const inputs = readInputs("secrets" in Object(spec) ? keys : spec);
    notePhrases(inputs.shape.confirm);
    const given = readGivenSecrets(secrets, inputs.shape.kubernetesVersion);
    const carried = guardMigratedTwin(name, () => inputs.resolve(), given?.bundle.certs.os.crt);
    const afterGuard = Promise.all([carried, encryptedFilesOpen(inputs.shape)]).then((): pulumi.Resource[] => []);
    super(CLUSTER_TYPE, name, {}, pulumi.mergeOptions(opts, { dependsOn: afterGuard }));

    const graph = new ClusterResources(name, this, inputs, opts.protect ?? inputs.shape.protect, { given, carried });
    const releases = new ReleaseResources(name, this, inputs, graph);
    const nodes = graph.addNodes(graph.addConfigs(), graph.addUpgrade(releases.addPreflight()));
    const bootstrap = graph.addBootstrap([...nodes.values()]);
    const credentials = graph.addCredentials(bootstrap);
    const deployed = releases.addReleases(bootstrap);
    declareCluster({ bundle: graph.bundle, plan: graph.plan, nodes, bootstrap, releases: deployed });
    announceDuringPreview(graph.plan, this, [...nodes.values(), ...deployed.values()]);
    tellConvert(carried, this, async () => ({ spec: (await graph.plan).spec, unknown: inputs.unknown }));

    const endpoints = graph.derive(graph.routeOutputs("controlplane"), (plan) => dialledEndpoints(plan.nodes));
    this.talosconfig = pulumi
      .all([credentials, endpoints])
      .apply(([{ clusterName, talos }, dialled]) => talosconfigText(clusterName, talos, dialled));
    this.kubeconfig = credentials.kubeconfig;
    this.clientConfiguration = credentials.talos.apply(clientConfigurationOf);
    this.kubernetesClientConfiguration = this.kubeconfig.apply((text) => readKubeconfig(text).client);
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
