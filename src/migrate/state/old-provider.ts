import { OLD_PROVIDER_TYPE } from "../../runtime/formats/compat/old-urns";
import { defaultsOf, isNewerThanKnown, PUBLIC_FACTORY_URL } from "../../runtime/formats/compat/provider-defaults";
import type { ProviderDefaults } from "../../runtime/formats/compat/provider-defaults";
import { isRecord } from "../../runtime/support/json";
import { compareVersions } from "../../runtime/support/versions";
import { nameOfUrn, resourcesOf } from "../../runtime/tools/pulumi/state";
import type { StackState, StateResource } from "../../runtime/tools/pulumi/state";
import { oldText } from "./old-values";
import { defaultsShownBy } from "./shown-defaults";

/** The engine's own rule for a provider that no program declared. */
export function isDefaultProvider({ type, urn }: StateResource): boolean {
  return type.startsWith("pulumi:providers:") && nameOfUrn(urn).startsWith("default");
}

export const referenceOf = ({ urn, id }: StateResource): string => `${urn}::${id}`;

export function factoryUrlOf(provider: StateResource | undefined): string {
  return oldText(provider?.inputs, "imageFactoryUrl") ?? PUBLIC_FACTORY_URL;
}

/** The defaults of the old provider that last ran on this stack, or undefined when its state does not say. */
export function defaultsInState(state: StackState): ProviderDefaults | undefined {
  const resources = resourcesOf(state);
  const referenced = new Set(resources.map(({ provider }) => provider));
  const bridged = resources.some(({ type }) => type.startsWith("talos:index/"));
  const providers = resources
    .filter(({ type, inputs }) => type === OLD_PROVIDER_TYPE && oldText(inputs, "version"))
    .sort((a, b) => compareVersions(oldText(b.inputs, "version")!, oldText(a.inputs, "version")!));
  // An update that stopped halfway leaves the provider of an earlier release behind.
  const newest = providers.find((provider) => referenced.has(referenceOf(provider))) ?? providers[0];
  if (!newest) return undefined;
  const internal = newest.inputs?.__internal;
  const flavour = bridged || (isRecord(internal) && "parameterization" in internal) ? "bridge" : "pulumiverse";
  const imageFactoryUrl = factoryUrlOf([newest, ...providers].find(isDefaultProvider));
  const version = oldText(newest.inputs, "version")!;
  const defaults = isNewerThanKnown(version, flavour)
    ? {
        ...defaultsShownBy(resources),
        ...(flavour === "pulumiverse" && { provider: /\d+\.\d+\.\d+/.exec(version)![0] }),
      }
    : defaultsOf(version, flavour);
  return { ...defaults, imageFactoryUrl };
}
