// Settings that need something of the image, and installers that do not exist.
import { mapOf, recordsOf } from "../../support/json";
import { minorOf, parseVersion } from "../../support/versions";
import { tagOf } from "../../talos/image-names";
import { installerTraits } from "../../talos/installer-fit";
import { placesOf } from "../../talos/setting-places";
import { pinnedEtcdObstacle } from "../../talos/upgrade-paths";
import { volumeKeysOf } from "../../talos/volume-encryption";
import { imageOf } from "../installer";
import type { ConfigFinding, Rendering } from "./finding";

export function* imageFindings(rendering: Rendering): Iterable<ConfigFinding> {
  yield* unpublishedInstaller(rendering);
  yield* tpmKeys(rendering);
  yield* missingExtensions(rendering);
  const obstacle = pinnedEtcdObstacle(rendering.config, rendering.node.talosVersion);
  if (obstacle) yield { paths: placesOf("etcdImage"), ...obstacle };
}

/** By the first minor version of Talos for which no installer has that name. */
const NO_INSTALLERS: readonly [name: RegExp, since: number, reason: string][] = [
  [
    /^ghcr\.io\/siderolabs\/installer:/,
    14,
    "is not published, as the Image Factory builds all installers from Talos 1.14 on",
  ],
  [/^ghcr\.io\/siderolabs\/installer:\d/, 0, "is not published, as its tags start with v"],
  [/^ghcr\.io\/talos-systems\/installer:/, 0, "is not published, as that name ended before Talos 1.0"],
  [/^ghcr\.io\/siderolabs\/(installer-base|imager|talos):/, 0, "is no installer"],
  [
    /^factory\.talos\.dev\/(?![\w-]*installer[\w-]*\/[0-9a-f]{64}:)/,
    0,
    "is not the name of an installer with a schematic's id",
  ],
];

function* unpublishedInstaller({ node: { installerImage, talosVersion } }: Rendering): Iterable<ConfigFinding> {
  // A digest names an image that somebody has seen.
  if (installerImage.includes("@")) return;
  const tag = tagOf(installerImage) ?? "";
  const minor = minorOf(parseVersion(tag) ? tag : talosVersion);
  const reason = NO_INSTALLERS.find(([name, since]) => name.test(installerImage) && minor >= since)?.[2];
  if (!reason) return;
  yield {
    paths: [],
    message: `The installer ${installerImage} ${reason}, so the pull would fail.`,
    fix: "Remove installerImage from the spec, and list any extensions under image.",
    phrase: `accept installer ${installerImage}`,
  };
}

/** Talos seals such a key to the signature of its boot measurements, which only a Secure Boot image has. */
function* tpmKeys({ node, config }: Rendering): Iterable<ConfigFinding> {
  if (installerTraits(node.installerImage)?.secureBoot !== false) return;
  for (const { volume, path } of volumeKeysOf(config).filter(({ keys }) => keys.some(({ tpm }) => tpm))) {
    yield {
      paths: [path],
      message: `The volume ${volume} has a tpm key, which Talos can seal only when it runs a Secure Boot image.`,
      fix: "Set image.secureBoot to true and boot the machine with Secure Boot, or use another kind of key.",
      phrase: `accept tpm key of ${volume}`,
    };
  }
}

/** Kernel modules that Talos itself does not have, with what the names of the extensions that bring them hold. */
const MODULES: readonly [module: RegExp, extension: string][] = [
  [/^nvidia([_-](uvm|drm|modeset|peermem))?$/, "nvidia"],
  [/^zfs$/, "zfs"],
  [/^drbd(_transport_\w+)?$/, "drbd"],
  [/^btrfs$/, "btrfs"],
  [/^(gasket|apex)$/, "gasket"],
  [/^binfmt_misc$/, "binfmt-misc"],
];
/** The services that have their official extension's name. */
const SERVICES = /^(tailscale|nut-client|cloudflared|lldpd|netbird|newt|nebula|zerotier)$/;

function* missingExtensions({ spec, node, config }: Rendering): Iterable<ConfigFinding> {
  const extensions = imageOf(spec, spec.nodes[node.name])?.extensions;
  if (!extensions) return;
  const modules = [
    ...recordsOf(config.list("kernelModules")),
    ...config.documentsOf("kernelModules").map(([, one]) => one),
  ];
  const needs = [
    ...modules.map(({ name }) => ({
      what: `The kernel module ${String(name)}`,
      extension: MODULES.find(([module]) => module.test(String(name)))?.[1],
      at: { paths: placesOf("kernelModules"), value: String(name) },
    })),
    ...config.documentsOf("extensionServices").map(([key, { name }]) => ({
      what: `The service ${String(name)}`,
      extension: SERVICES.exec(String(name))?.[0],
      at: { paths: [[key]] },
    })),
    ...config.documentsOf("dataVolumes").map(([key, { name, filesystem }]) => ({
      what: `The filesystem of the volume ${String(name)}`,
      extension: mapOf(filesystem).type === "btrfs" ? "btrfs" : undefined,
      at: { paths: [[key, "filesystem"]] },
    })),
  ];
  for (const { what, extension, at } of needs) {
    if (!extension || extensions.some((name) => name.includes(extension))) continue;
    const message = `${what} comes with a system extension, and the node's image has none for ${extension}.`;
    yield { ...at, message, fix: "Add it to image.extensions, or give this patch only to the nodes that have it." };
  }
}
