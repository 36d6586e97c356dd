import { schematicAmong } from "../runtime/tools/talosctl/machine-facts";
import { InputError } from "../runtime/support/errors";
import { tryParseJson } from "../runtime/support/json";
import { listPaths, MachineConfig } from "../runtime/talos/machine-config";
import type { Role } from "../runtime/talos/node";
import { normalizeConfig } from "../runtime/tools/talosctl/configs";
import type { NodeClient } from "../runtime/tools/talosctl/node-client";
import { TalosctlError } from "../runtime/tools/talosctl/talosctl";

/** What a running node says about itself. */
export interface LiveNode {
  readonly client: NodeClient;
  /** As in Kubernetes, where it can be. */
  readonly name: string;
  /** Whether its kubelet makes a Kubernetes Node. */
  readonly registers: boolean;
  readonly role: Role;
  readonly config: MachineConfig;
  readonly version: string;
  readonly platform: string;
  readonly secureBoot: boolean;
  /** The id of the image that it runs, which its config may not name; `none` for one that no factory built. */
  readonly schematic: string;
  /** What that id is the hash of, where the factory has put it into the image. */
  readonly schematicText?: string;
  readonly extensions: readonly string[];
}

export async function readLiveNode(client: NodeClient, hostname: string): Promise<LiveNode> {
  const [configs, versionText, extensions, identity, [security]] = await Promise.all([
    client.configs(),
    client.run(["version", "--json"]),
    client.get<{ metadata?: { name?: string; version?: string; extraInfo?: string } }>("extensions"),
    client.kubernetesIdentity(),
    client.get<{ secureBoot?: boolean }>("securitystate").catch(() => []),
  ]);
  const config = await readable(client, configs.running);
  if (configs.nextBoot !== undefined && configs.nextBoot !== configs.running) {
    const staged = config.changesTo(await readable(client, configs.nextBoot));
    if (staged.length > 0) {
      throw new InputError(
        `${client.label} has a staged change to ${listPaths(staged)}, so it has two configs and either could be meant. ` +
          "Reboot it, or apply its running config again, and then run this again.",
      );
    }
  }
  const reply = tryParseJson(versionText) as { version: { tag: string }; platform?: { name?: string } };
  return {
    client,
    name: (identity.name ?? hostname).toLowerCase(),
    registers: identity.registers,
    role: config.role,
    config,
    version: reply.version.tag,
    platform: reply.platform?.name ?? "metal",
    secureBoot: security?.spec.secureBoot ?? false,
    schematic: schematicAmong(extensions),
    schematicText: extensions.find(({ spec }) => spec.metadata?.name === "schematic")?.spec.metadata?.extraInfo,
    // Their ids number them in the order of the image.
    extensions: extensions
      .toSorted((a, b) => Number(a.metadata.id) - Number(b.metadata.id))
      .flatMap(({ spec }) => spec.metadata?.name ?? []),
  };
}

async function readable({ talosctl, label }: NodeClient, text: string): Promise<MachineConfig> {
  try {
    return new MachineConfig(await normalizeConfig(talosctl, text));
  } catch (error) {
    if (!(error instanceof TalosctlError)) throw error;
    throw new InputError(
      `talosctl ${talosctl.binary.version} cannot read the config of ${label}: ${error.detail}\n` +
        "Use a talosctl that is as new as the node.",
      { cause: error },
    );
  }
}
