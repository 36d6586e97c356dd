import type { NodeRequest, RenderRequest } from "../../formats/cluster/request-types";
import { isStandIn } from "../../spec/from-code";
import { patchesOfNode, renderNodeConfig } from "../../spec/node-config";
import type { StoredConfigs } from "../../spec/node-config";
import { configSettingsOf, planNodes } from "../../spec/node-plan";
import type { Spec } from "../../spec/schema";
import { stashOf } from "../../stack/cluster-entries";
import { requestOf } from "../../stack/read";
import { chooseCluster } from "../../stack/stack-cluster";
import { InputError } from "../../support/errors";
import { stableJson } from "../../support/json";
import { minorOf } from "../../support/versions";
import { asOldSelectorSays, FIRST_WITH_EXACT_SELECTOR } from "../../talos/disk-traits";
import { diskLabel } from "../../talos/disks";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { exportStack } from "../../tools/pulumi/cli";
import { COMMAND_TYPE, nameOfUrn, resourcesOf, unwrapSecrets } from "../../tools/pulumi/state";
import { validateConfig } from "../../tools/talosctl/configs";
import type { ConfigSettings } from "../../tools/talosctl/configs";
import type { Talosctl } from "../../tools/talosctl/talosctl";

/** What the last up made every node's config from. */
export interface DeployedCluster {
  readonly bundle: SecretsBundle;
  readonly configs: StoredConfigs;
  readonly settings: ConfigSettings;
  /** The program adds patches of its own, which only an up can know for a new node. */
  readonly hasCodePatches: boolean;
}

export async function readDeployedCluster(stack: string, cluster?: string): Promise<DeployedCluster> {
  const resources = resourcesOf(await exportStack(stack, { showSecrets: true }));
  const { bundle, entries, resourceName } = chooseCluster(resources, { stack, cluster });
  const parent = entries?.component?.urn;
  const stash = parent && stashOf(resources, parent, "config");
  const render = resources.find(
    (entry) =>
      entry.parent === parent && entry.type === COMMAND_TYPE && nameOfUrn(entry.urn) === `${resourceName}-config`,
  );
  if (!bundle || !stash || !render || !entries.bootstrap) {
    throw new InputError(`Stack ${stack} has no running TalosCluster for a machine to join. Run pulumi up first.`);
  }
  return {
    bundle,
    configs: unwrapSecrets(stash.outputs?.input) as StoredConfigs,
    settings: requestOf<RenderRequest>(render).settings,
    hasCodePatches: entries.nodes.some(({ resource }) =>
      requestOf<NodeRequest>(resource).patches.some(({ code }) => code),
    ),
  };
}

/** A machine must not join with versions that the cluster does not have yet. */
export function requireDeployed({ settings }: DeployedCluster, spec: Spec): void {
  const pending = Object.entries(configSettingsOf(spec))
    .filter(([key, value]) => value !== settings[key as keyof ConfigSettings] && !isStandIn(value as string))
    .map(([key]) => key);
  if (pending.length === 0) return;
  throw new InputError(`The spec differs from the stack in ${pending.join(", ")}. Run pulumi up first.`);
}

/** The very config that the node's Command will render at the next up. The spec's patches must be unlocked. */
export async function configOfNewNode(talosctl: Talosctl, deployed: DeployedCluster, spec: Spec, name: string) {
  requireDeployed(deployed, spec);
  const plan = planNodes(spec).find((node) => node.name === name)!;
  const { installDisk } = plan;
  const isExact = typeof installDisk === "string" || minorOf(spec.contract) >= FIRST_WITH_EXACT_SELECTOR;
  // The machine picks its disk itself, and nothing can narrow the selector for it first.
  if (!isExact && stableJson(installDisk) !== stableJson(asOldSelectorSays(installDisk))) {
    throw new InputError(
      `Under contract ${spec.contract}, Talos cannot itself select ${diskLabel(installDisk)}, and might erase another. ` +
        "Use one of minSize and maxSize, and no transport but nvme or mmc, or make the token with --install-disk.",
    );
  }
  const config = await renderNodeConfig(talosctl, { base: deployed.configs[plan.role], patches: patchesOfNode(plan) });
  await validateConfig(talosctl, config);
  return config;
}
