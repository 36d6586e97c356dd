import { parse } from "yaml";
import { withoutV, withV } from "../../support/versions";
import type { Role } from "../../talos/node";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { requireContract } from "./binary";
import type { Talosctl } from "./talosctl";

/** Everything that talosctl would otherwise take from its own version. */
export interface ConfigSettings {
  readonly clusterName: string;
  readonly endpoint: string;
  readonly contract: string;
  readonly kubernetesVersion: string;
  readonly installerImage: string;
  readonly docs?: boolean;
  readonly examples?: boolean;
}

export async function generateSecrets(talosctl: Talosctl, contract: string): Promise<SecretsBundle> {
  requireContract(talosctl.binary, contract);
  return readBundle(talosctl, await talosctl.run(["gen", "secrets", "--talos-version", withV(contract), "-o", "-"]));
}

/** For configs that are only checked. Contracts after v1.6 differ by an RSA key, which takes a second to make. */
export async function throwawaySecrets(talosctl: Talosctl, contract: string): Promise<SecretsBundle> {
  requireContract(talosctl.binary, contract);
  return generateSecrets(talosctl, "v1.6");
}

export async function secretsOfConfig(talosctl: Talosctl, controlPlaneConfig: string): Promise<SecretsBundle> {
  talosctl.masker.addYaml(controlPlaneConfig);
  const source = ["--from-controlplane-config", { content: controlPlaneConfig }];
  return readBundle(talosctl, await talosctl.run(["gen", "secrets", ...source, "-o", "-"]));
}

function readBundle(talosctl: Talosctl, text: string): SecretsBundle {
  talosctl.masker.addYaml(text);
  return parse(text, { schema: "failsafe" }) as SecretsBundle;
}

export function generateConfig(
  talosctl: Talosctl,
  bundle: SecretsBundle,
  role: Role,
  settings: ConfigSettings,
  patches: readonly string[] = [],
): Promise<string> {
  requireContract(talosctl.binary, settings.contract);
  talosctl.masker.addData(bundle);
  const patchFlag = role === "worker" ? "--config-patch-worker" : "--config-patch-control-plane";
  return talosctl.run([
    "gen",
    "config",
    "--with-secrets",
    { content: JSON.stringify(bundle) },
    `--talos-version=${withV(settings.contract)}`,
    `--kubernetes-version=${withoutV(settings.kubernetesVersion)}`,
    `--install-image=${settings.installerImage}`,
    "--install-disk=/dev/sda",
    `--with-docs=${settings.docs ?? false}`,
    `--with-examples=${settings.examples ?? false}`,
    ...patchArguments(talosctl, patchFlag, patches),
    `--output-types=${role}`,
    "--output=-",
    "--",
    settings.clusterName,
    settings.endpoint,
  ]);
}

/** Applies patches in order. Talos does not validate while it patches. */
export async function patchConfig(talosctl: Talosctl, config: string, patches: readonly string[]): Promise<string> {
  talosctl.masker.addYaml(config);
  if (patches.length === 0) return config;
  const args = ["machineconfig", "patch", { content: config }, ...patchArguments(talosctl, "--patch", patches)];
  // On stdout talosctl adds a newline that is not part of the config.
  return (await talosctl.run(args)).replace(/\n$/, "");
}

/** As talosctl would write it. A node keeps the text that it was sent, where 0644 may stand for 0o644 and 1m for 1m0s. */
export function normalizeConfig(talosctl: Talosctl, config: string): Promise<string> {
  return patchConfig(talosctl, config, ['{"machine":{}}']);
}

/** Not `--strict`, which also refuses what is merely deprecated. */
export async function validateConfig(talosctl: Talosctl, config: string): Promise<void> {
  await talosctl.run(["validate", "--config", { content: config }, "--mode", "metal"]);
}

function patchArguments(talosctl: Talosctl, flag: string, patches: readonly string[]) {
  patches.forEach((patch) => talosctl.masker.addYaml(patch));
  return patches.flatMap((content) => [flag, { prefix: "@", content }]);
}
