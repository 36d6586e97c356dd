import { InputError } from "../../support/errors";
import { compareVersions, withoutV } from "../../support/versions";

/** What a release of the old provider filled in when a program left it out. Stored in talos-stack.json. */
export interface ProviderDefaults {
  /** The `@pulumiverse/talos` release whose image URLs, disk fields and config comments are reproduced. */
  readonly provider: string;
  /** The config layout when `talosVersion` is left out, and the newest one that `talosVersion` can select. */
  readonly contract: string;
  readonly kubernetesVersion: string;
  readonly installerImage: string;
  readonly imageFactoryUrl: string;
}

/** `bridge` is Pulumi's generic bridge over Sidero's Terraform provider, which goes by the latter's version. */
export type ProviderFlavour = "pulumiverse" | "bridge";

export const PUBLIC_FACTORY_URL = "https://factory.talos.dev";

const release = (provider: string, pulumiverse: RegExp, bridge: RegExp, talos: string, kubernetes: string) => ({
  pulumiverse,
  bridge,
  defaults: {
    provider,
    contract: `v${talos.replace(/\.\d+$/, "")}`,
    kubernetesVersion: `v${kubernetes}`,
    installerImage: `ghcr.io/siderolabs/installer:v${talos}`,
    imageFactoryUrl: PUBLIC_FACTORY_URL,
  },
});

const RELEASES = [
  release("0.1.3", /^0\.1\.[0-3]$/, /^0\.3\.[0-2]$/, "1.5.0", "1.28.0"),
  release("0.1.8", /^0\.1\.[4-8]$/, /^0\.3\.[34]$/, "1.5.2", "1.28.1"),
  release("0.2.1", /^0\.2\.[01]$/, /^0\.4\.0$/, "1.6.0", "1.29.0"),
  release("0.3.0", /^0\.3\.0$/, /^0\.5\.0$/, "1.7.0", "1.30.0"),
  release("0.4.0", /^0\.4\.0$/, /^0\.6\.0$/, "1.8.0", "1.31.1"),
  release("0.4.1", /^0\.4\.1$/, /^0\.6\.1$/, "1.8.1", "1.31.1"),
  release("0.5.1", /^0\.5\.[01]$/, /^0\.7\.0$/, "1.9.0", "1.32.0"),
  release("0.5.2", /^0\.5\.2$/, /^0\.7\.1$/, "1.9.2", "1.32.0"),
  release("0.6.0", /^0\.6\.0$/, /^0\.8\.[01]$/, "1.10.0", "1.33.0"),
  release("0.6.1", /^0\.6\.1$/, /^0\.9\.0$/, "1.11.0", "1.34.0"),
  release("0.7.1", /^0\.7\.[01]$/, /^0\.10\.[01]$/, "1.12.0", "1.35.0"),
  release("0.8.1", /^0\.8\.[01]$/, /^0\.11\.0$/, "1.13.0", "1.36.0"),
];

/** Refuses a version that it does not know, since a guess would change every node's config. */
export function defaultsOf(version: string, flavour: ProviderFlavour = "pulumiverse"): ProviderDefaults {
  const exact = withoutV(version).replace(/\+.*/, "");
  const found = RELEASES.find((candidate) => candidate[flavour].test(exact));
  if (found) return { ...found.defaults, provider: flavour === "pulumiverse" ? exact : found.defaults.provider };
  const [name, known] =
    flavour === "pulumiverse"
      ? ["@pulumiverse/talos", "0.1.0 to 0.8.1"]
      : ["the Terraform provider siderolabs/talos", "0.3.0 to 0.11.0"];
  throw new InputError(
    `The defaults of ${name} ${version} are unknown; those of the releases ${known} are known. ` +
      "Move to one of them and run pulumi up first, or use create-talos-stack adopt.",
  );
}

/** For a release after the last one above, whose defaults a migration reads from the stack. */
export function isNewerThanKnown(version: string, flavour: ProviderFlavour = "pulumiverse"): boolean {
  const exact = withoutV(version).replace(/\+.*/, "");
  return /^\d+\.\d+\.\d+(-|$)/.test(exact) && compareVersions(exact, flavour === "bridge" ? "0.11.0" : "0.8.1") > 0;
}

/** For projects that never had the old provider. Never change these: stacks depend on them. */
export const UNPINNED_DEFAULTS: ProviderDefaults = defaultsOf("0.8.1");

/** The key of `migrated` for stacks that have none of their own, such as those created after the migration. */
export const OTHER_STACKS = "*";

/** By short stack name. Null is a pin left open, until the provider's version is read from the stack's state. */
export type Pins = Readonly<Record<string, ProviderDefaults | null>>;

export function pinOf(pins: Pins, stack: string): ProviderDefaults {
  const pin = pins[Object.hasOwn(pins, stack) ? stack : OTHER_STACKS];
  if (pin) return pin;
  throw new InputError(
    `talos-stack.json does not say which defaults stack ${stack} had under the old Talos provider, and a guess could ` +
      `change every node's config. Run: create-talos-stack migrate --stack ${stack}\n` +
      `For a new stack, copy another stack's entry under "migrated" to "${stack}".`,
  );
}
