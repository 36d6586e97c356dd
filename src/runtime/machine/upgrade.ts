import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { requiredText } from "../formats/compat/arguments";
import { requireRelease, talosObstacle, talosTargets, upgradeCommand } from "../program/compat/upgrades";
import { Wiring } from "../program/compat/wiring";
import { tagOf } from "../talos/image-names";
import type * as inputs from "../types/input";

export interface UpgradeArgs {
  clientConfiguration: pulumi.Input<inputs.machine.ClientConfiguration>;
  node: pulumi.Input<string>;
  /** What to dial, if not the node's own address. */
  endpoint?: pulumi.Input<string | undefined>;
  /** The installer, such as `urls.installer` of `imagefactory.getUrls`. */
  image: pulumi.Input<string>;
  /** The release that the image holds. The default is its tag. */
  talosVersion?: pulumi.Input<string | undefined>;
  /** Needed for a worker when no ConfigurationApply or Bootstrap of this stack names a control plane. */
  controlPlaneNodes?: pulumi.Input<pulumi.Input<string>[] | undefined>;
  /** Takes a control plane down even when etcd cannot spare it. */
  allowQuorumLoss?: pulumi.Input<boolean | undefined>;
  /** For each step of the upgrade. The default is 30 minutes. */
  timeouts?: pulumi.Input<inputs.cluster.KubeconfigTimeouts | undefined>;
}

/** Keeps a node on a Talos release. A cluster's upgrades run one at a time, in the order of their declaration. */
export class Upgrade extends local.Command {
  static override isInstance(value: unknown): value is Upgrade {
    return value instanceof Upgrade;
  }

  declare readonly image: pulumi.Output<string>;
  declare readonly node: pulumi.Output<string>;
  declare readonly talosVersion: pulumi.Output<string>;

  constructor(name: string, args: UpgradeArgs, opts: pulumi.CustomResourceOptions = {}) {
    const wiring = new Wiring("machine.Upgrade", name, opts);
    const { image, talosVersion, controlPlaneNodes, allowQuorumLoss } = args;
    const target = wiring.derive(
      pulumi.output({ image, talosVersion, controlPlaneNodes, allowQuorumLoss }),
      (known) => ({
        image: requiredText("image")(known.image),
        release: requireRelease("talosVersion (or the image's tag)", known.talosVersion ?? tagOf(known.image) ?? ""),
        controlPlaneNodes: known.controlPlaneNodes ?? [],
        allowQuorumLoss: known.allowQuorumLoss === true,
      }),
    );
    const plan = { kind: "upgrade", operation: "machine-upgrade", target, obstacle: talosObstacle } as const;
    const { given, inputs, options, declare } = upgradeCommand(wiring, args, plan);
    super(wiring.nameOf("upgrade"), inputs, options);
    declare(this);
    talosTargets.set(this, target);
    wiring.finish(this, "machine_upgrade", { image: target.image, node: given.node, talosVersion: target.release });
  }
}
