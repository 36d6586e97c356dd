import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { requireRelease, upgradeCommand } from "../program/compat/upgrades";
import { Wiring } from "../program/compat/wiring";
import { kubernetesUpgradeObstacle } from "../talos/upgrade-paths";
import type * as inputs from "../types/input";

export interface KubernetesUpgradeArgs {
  clientConfiguration: pulumi.Input<inputs.machine.ClientConfiguration>;
  /** A control plane. */
  node: pulumi.Input<string>;
  /** What to dial, if not the node's own address. */
  endpoint?: pulumi.Input<string | undefined>;
  kubernetesVersion: pulumi.Input<string>;
  /** For each step of the upgrade. The default is 30 minutes. */
  timeouts?: pulumi.Input<inputs.cluster.KubeconfigTimeouts | undefined>;
}

/** Moves a running cluster to a Kubernetes release. Give its `kubernetesVersion` to `machine.getConfiguration`. */
export class KubernetesUpgrade extends local.Command {
  static override isInstance(value: unknown): value is KubernetesUpgrade {
    return value instanceof KubernetesUpgrade;
  }

  /** Resolves after the upgrade, so that configs made from it are applied afterwards. */
  declare readonly kubernetesVersion: pulumi.Output<string>;
  declare readonly node: pulumi.Output<string>;

  constructor(name: string, args: KubernetesUpgradeArgs, opts: pulumi.CustomResourceOptions = {}) {
    const wiring = new Wiring("cluster.KubernetesUpgrade", name, opts);
    const target = wiring.derive(pulumi.output(args.kubernetesVersion), (version) => ({
      release: requireRelease("kubernetesVersion", version),
      controlPlaneNodes: [],
    }));
    const plan = {
      kind: "kubernetes",
      operation: "cluster-upgrade",
      target,
      obstacle: kubernetesUpgradeObstacle,
    } as const;
    const { given, inputs, options, declare } = upgradeCommand(wiring, args, plan);
    super(wiring.nameOf("kubernetes"), inputs, options);
    declare(this);
    wiring.finish(this, "kubernetes_upgrade", { kubernetesVersion: target.release, node: given.node });
  }
}
