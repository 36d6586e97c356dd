// The defaults of a provider that is newer than any that we know. Whatever they decided is in the stack's configs, and
// whatever the program set itself they did not decide. So a wrong one shows in the proof, or does not matter.
import { OLD_TYPES } from "../../runtime/formats/compat/old-urns";
import { type ProviderDefaults, UNPINNED_DEFAULTS } from "../../runtime/formats/compat/provider-defaults";
import { minorOf, parseVersion } from "../../runtime/support/versions";
import { EMPTY_SCHEMATIC } from "../../runtime/talos/schematics";
import { tagOf } from "../../runtime/talos/image-names";
import { MachineConfig } from "../../runtime/talos/machine-config";
import type { StateResource } from "../../runtime/tools/pulumi/state";
import { oldText, plain } from "./old-values";

export function defaultsShownBy(resources: readonly StateResource[]): ProviderDefaults {
  const configs = [...new Set(resources.flatMap(({ inputs }) => configsIn(plain(inputs))))].map(
    (text) => new MachineConfig(text),
  );
  const images = configs.flatMap(({ installerImage }) => installerImage ?? []);
  const stock = images.find((image) => image.includes("/siderolabs/installer:") || image.includes(EMPTY_SCHEMATIC));
  const secrets = resources.filter(({ type }) => OLD_TYPES.get(type) === "secrets");
  // Secrets that were given no version record the provider's own.
  const own = secrets.find(({ inputs }) => !oldText(inputs, "talosVersion"));
  const seen = [
    UNPINNED_DEFAULTS.contract,
    tagOf(stock ?? ""),
    ...secrets.map((s) => oldText(s.outputs, "talosVersion")),
  ];
  const versions = [oldText(own?.outputs, "talosVersion")].filter(isVersion);
  const minor = Math.max(...(versions.length > 0 ? versions : seen.filter(isVersion)).map(minorOf));
  const kubernetes = configs.flatMap(({ kubernetesVersions }) => kubernetesVersions.kubelet ?? []).find(isVersion);
  return {
    ...UNPINNED_DEFAULTS,
    contract: `v1.${minor}`,
    kubernetesVersion: kubernetes ?? UNPINNED_DEFAULTS.kubernetesVersion,
    installerImage: stock ?? images[0] ?? UNPINNED_DEFAULTS.installerImage,
  };
}

const isVersion = (text: string | undefined): text is string => parseVersion(text ?? "") !== undefined;

/** An apply's input, or a machine's user data. */
function configsIn(value: unknown): string[] {
  if (typeof value !== "string") return Object.values(value ?? {}).flatMap(configsIn);
  const text = value.startsWith("dmVyc2lvbjogdjFhbHBoYT") ? Buffer.from(value, "base64").toString() : value;
  return text.startsWith("version: v1alpha1") ? [text] : [];
}
