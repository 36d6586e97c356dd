// A snapshot from before `rotate-secrets` holds Secrets under a retired key, and a bootstrap token that must not return.
import { sendConfig } from "../../operations/apply-config";
import type { ChangePolicy } from "../../operations/change";
import type { Cluster } from "../../operations/cluster";
import type { Recovery, RecoveryTarget } from "../../operations/recover";
import { withEncryptionKeys } from "../../talos/config-keys";
import { MachineConfig } from "../../talos/machine-config";
import type { RetiredKeys, SecretsBundle } from "../../talos/pki/secrets-bundle";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { reissueTokens, removeBootstrapToken, rewriteSecrets, secretNames } from "./kubernetes-secrets";
import { sendKeys } from "./send-keys";

export const EARLIER_SNAPSHOT =
  "The snapshot is from before the keys were rotated. The control planes get the retired encryption keys until its " +
  "Secrets are encrypted anew, and its old bootstrap token is deleted.";

/** The parts of a recovery that differ for such a snapshot. */
export function withRetiredKeys(
  cluster: Cluster,
  targets: readonly RecoveryTarget[],
  { bundle, retired }: { bundle: SecretsBundle; retired: readonly RetiredKeys[] },
  policyOf: (node: NodeClient) => ChangePolicy,
): Pick<Recovery, "targets" | "beforeBootstrap" | "afterwards"> {
  const present = bundle.secrets.secretboxencryptionsecret;
  const secrets = [...new Set([present, ...retired.map(({ encryptionSecret }) => encryptionSecret)])].filter(
    (secret) => secret !== undefined,
  );
  const needsKeys = present !== undefined && secrets.length > 1;
  const having = (wanted: readonly string[]) => (config: MachineConfig) => {
    const edited = needsKeys ? withEncryptionKeys(config, wanted, secrets) : config;
    return config.changesTo(edited).length > 0 ? edited : undefined;
  };
  const [withAll, withPresent] = [having(secrets), having(secrets.slice(0, 1))];
  return {
    targets: targets.map((target) => ({
      ...target,
      async render(talosctl) {
        const text = await target.render(talosctl);
        return withAll(new MachineConfig(text))?.text ?? text;
      },
    })),
    // For a control plane that has kept its config and lost only its data.
    async beforeBootstrap() {
      for (const { node } of targets) {
        const { running } = await cluster.wait(`the config of ${node.label}`, "node", () => node.configs(), node);
        const edited = withAll(new MachineConfig(running));
        if (edited) await sendConfig(cluster, node, edited.text, "no-reboot");
      }
    },
    async afterwards() {
      for (const { bootstrapToken } of retired) await removeBootstrapToken(cluster, bootstrapToken);
      await reissueTokens(cluster, bundle);
      if (!needsKeys) return;
      await rewriteSecrets(cluster);
      for (const { node } of targets) {
        const recipient = { node, route: node.route, role: "controlplane" } as const;
        await sendKeys(cluster, recipient, { edit: withPresent, restartsApiServer: true }, policyOf(node));
      }
      await secretNames(cluster);
    },
  };
}
