import { renderNodeConfig } from "../spec/node-config";
import { EXTENSION_SERVICE_KIND, extensionServicesIn } from "../talos/extension-services";
import { MachineConfig } from "../talos/machine-config";
import type { Talosctl } from "../tools/talosctl/talosctl";

export type ServicePatches = readonly { readonly text: string; readonly secret?: boolean }[];

/**
 * An extension's service waits for its ExtensionServiceConfig, and the boot waits for the service. So the documents
 * that a node lacks go before the upgrade that brings the extension; the rest of its config follows as usual.
 */
export async function withExtensionServices(talosctl: Talosctl, running: string, all: ServicePatches) {
  const present = new MachineConfig(running).documents(EXTENSION_SERVICE_KIND).map(({ name }) => name);
  const patches = all.filter(({ text }) => extensionServicesIn(text).some(({ name }) => !present.includes(name)));
  return patches.length > 0 ? renderNodeConfig(talosctl, { base: running, patches }) : undefined;
}
