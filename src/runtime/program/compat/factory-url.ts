import * as pulumi from "@pulumi/pulumi";
import * as config from "../../config/vars";
import { PUBLIC_FACTORY_URL } from "../../formats/compat/provider-defaults";
import { InputError } from "../../support/errors";
import { valueOf } from "../sdk-internals";
import { stackDefaults } from "./stack-defaults";

interface ProviderOrParent {
  readonly provider?: pulumi.ProviderResource;
  readonly parent?: pulumi.Resource;
}

/** Of each `Provider`, and of each resource that hands one on to its children. */
const urls = new WeakMap<pulumi.Resource, pulumi.Output<string | undefined>>();

export function registerProvider(resource: pulumi.Resource, url: pulumi.Output<string | undefined> | undefined): void {
  if (url) urls.set(resource, url);
}

export function isTalosProvider(provider: pulumi.Resource | undefined): boolean {
  return provider !== undefined && urls.has(provider);
}

export function providerUrl({ provider, parent }: ProviderOrParent): pulumi.Output<string | undefined> | undefined {
  const candidates = [provider, parent, parent?.getProvider("talos:index:Provider")];
  return candidates.map((candidate) => candidate && urls.get(candidate)).find(Boolean);
}

/** An explicit `Provider` ignores the stack's config, as explicit providers do in Pulumi. */
export function factoryUrl(placement: ProviderOrParent): pulumi.Output<string> {
  const explicit = providerUrl(placement);
  if (explicit) return explicit.apply((url) => url || PUBLIC_FACTORY_URL);
  return pulumi.output(config.imageFactoryUrl || stackDefaults().then((defaults) => defaults.imageFactoryUrl));
}

/** For a function, whose result cannot wait for a URL that a preview does not know. */
export async function knownFactoryUrl(placement: ProviderOrParent): Promise<string> {
  const url = await valueOf(factoryUrl(placement));
  if (url !== undefined) return url;
  throw new InputError("The provider's imageFactoryUrl is not known yet. Use the function's Output form.");
}
