import { hasCode } from "../../support/errors";
import { completeDisk } from "../../talos/disks";
import type { DiskSpec } from "../../talos/disks";
import type { Boot } from "../../talos/installer-fit";
import type { MachineIdentity } from "../../talos/machine-identity";
import { EMPTY_SCHEMATIC } from "../../talos/schematics";
import type { Link } from "../../talos/vip-links";
import { parseResources } from "./node-client";
import type { NodeClient, TalosResource } from "./node-client";

/**
 * What a machine says of its hardware and of how it booted. Each answer is undefined where it cannot be had: an old
 * Talos lacks the resource, and talosctl 1.14 reads nothing from a Talos before 1.13 in maintenance mode.
 */
export class MachineFacts {
  private unreadable = false;

  constructor(
    private readonly node: NodeClient,
    private readonly mode: "maintenance" | "ours",
  ) {}

  /** From a resource, since before Talos 1.13 maintenance mode has no version call. */
  async version(): Promise<string | undefined> {
    return (await this.read<{ version?: string }>("versions"))?.[0]?.spec.version;
  }

  async identity(): Promise<MachineIdentity> {
    return identityAmong(...(await Promise.all([this.read("identity"), this.read("systeminformation")])));
  }

  async uuid(): Promise<string | undefined> {
    return identityAmong([], await this.read("systeminformation")).uuid;
  }

  async disks(): Promise<DiskSpec[] | undefined> {
    return (await this.read<Partial<DiskSpec>>("disks"))?.map(({ spec }) => completeDisk(spec));
  }

  /** Whether Talos is on a disk already, as after a disk image or a reset. A first config then installs nothing. */
  async isInstalled(): Promise<boolean | undefined> {
    const disks = await this.read("systemdisk");
    return disks && disks.length > 0;
  }

  async links(): Promise<Link[] | undefined> {
    const links = await this.read<Omit<Link, "name">>("links");
    return links?.map(({ metadata, spec }) => ({ ...spec, name: metadata.id }));
  }

  async boot(): Promise<Boot> {
    const [metadata, security] = await Promise.all([
      this.read<{ platform?: string }>("platformmetadata"),
      this.read<{ secureBoot?: boolean; bootedWithUKI?: boolean }>("securitystate"),
    ]);
    const state = security?.[0]?.spec;
    return { platform: metadata?.[0]?.spec.platform, secureBoot: state?.secureBoot, fromUki: state?.bootedWithUKI };
  }

  async schematic(): Promise<string | undefined> {
    const extensions = await this.read("extensions");
    return extensions && schematicAmong(extensions);
  }

  private async read<Spec>(type: string): Promise<TalosResource<Spec>[] | undefined> {
    if (this.unreadable) return undefined;
    try {
      if (this.mode === "ours") return await this.node.get<Spec>(type);
      // The `get` of talosctl 1.12 takes no fingerprint.
      return parseResources(await this.node.runInsecure(["get", type, "--output", "json"], undefined));
    } catch (error) {
      this.unreadable = hasCode(error, "not-in-maintenance-mode");
      if (this.unreadable || hasCode(error, "no-such-resource")) return undefined;
      throw error;
    }
  }
}

export function identityAmong(
  identities: readonly TalosResource<unknown>[] = [],
  systems: readonly TalosResource<unknown>[] = [],
): MachineIdentity {
  const { nodeId } = (identities[0]?.spec ?? {}) as { nodeId?: string };
  const { uuid } = (systems[0]?.spec ?? {}) as { uuid?: string };
  return { id: nodeId || undefined, uuid: uuid || undefined };
}

/** From a node's `extensions` resources. */
export function schematicAmong(resources: readonly TalosResource<unknown>[]): string {
  const extensions = resources.map(({ spec }) => (spec as { metadata?: { name?: string; version?: string } }).metadata);
  // The plain installer is the empty schematic by another name.
  return (
    extensions.find((extension) => extension?.name === "schematic")?.version ??
    (extensions.length === 0 ? EMPTY_SCHEMATIC : "none")
  );
}
