import type { ImageUrls } from "../../formats/compat/shapes";
import { InputError } from "../../support/errors";
import { compareVersions, withV } from "../../support/versions";

interface PlatformAssets {
  /** The suffix of its disk image, if it has one. */
  readonly disk?: string;
  readonly iso?: boolean;
  readonly pxe?: boolean;
  /** The first release of the old provider that gave Secure Boot URLs for it. */
  readonly secureBootFrom?: string;
}

const PLATFORMS: Record<string, PlatformAssets> = {
  akamai: { disk: "raw.gz" },
  aws: { disk: "raw.xz" },
  azure: { disk: "vhd.xz" },
  cloudstack: { disk: "raw.gz", secureBootFrom: "0.7.0" },
  "digital-ocean": { disk: "raw.gz" },
  equinixMetal: { pxe: true },
  exoscale: { disk: "qcow2" },
  gcp: { disk: "raw.tar.gz" },
  hcloud: { disk: "raw.xz" },
  metal: { disk: "raw.zst", iso: true, pxe: true, secureBootFrom: "0.1.0" },
  nocloud: { disk: "raw.xz", iso: true, pxe: true, secureBootFrom: "0.6.0" },
  opennebula: { disk: "raw.zst", iso: true },
  openstack: { disk: "raw.xz", iso: true, pxe: true },
  oracle: { disk: "qcow2" },
  scaleway: { disk: "raw.zst", iso: true },
  upcloud: { disk: "raw.xz" },
  vmware: { disk: "ova", iso: true },
  vultr: { iso: true, pxe: true },
};

export interface ImageChoice {
  readonly schematicId: string;
  readonly talosVersion: string;
  readonly architecture: string;
  /** Absent for a single-board computer. */
  readonly platform?: string;
}

/** The URLs that this release of the old provider gave. They end up in configs and in other resources' inputs. */
export function imageUrls(factoryUrl: string, provider: string, choice: ImageChoice): Partial<ImageUrls> {
  const { schematicId, architecture, platform } = choice;
  const since = (release: string) => compareVersions(provider, release) >= 0;
  const version = since("0.6.0") ? withV(choice.talosVersion) : choice.talosVersion;
  const [, scheme, host] = /^(https?):\/\/(?:[^/@]*@)?([^/?#]+)/.exec(factoryUrl) ?? [];
  if (!host) throw new InputError("The Image Factory's URL must start with https:// or http://.");
  const image = (file: string) => `${factoryUrl}/image/${schematicId}/${version}/${file}`;
  const installer = (suffix: string, named = since("0.6.0")) =>
    `${host}/${named ? `${platform ?? "metal"}-` : ""}installer${suffix}/${schematicId}:${version}`;
  if (platform === undefined) return { installer: installer(""), diskImage: image("metal-arm64.raw.xz") };

  if (!Object.hasOwn(PLATFORMS, platform)) {
    throw new InputError(`platform is ${JSON.stringify(platform)}. Use one of ${Object.keys(PLATFORMS).join(", ")}.`);
  }
  const { iso, pxe, secureBootFrom, ...traits } = PLATFORMS[platform]!;
  const disk = platform === "oracle" && !since("0.8.0") ? "raw.xz" : traits.disk;
  const name = `${platform}-${architecture}`;
  const secure = secureBootFrom !== undefined && since(secureBootFrom);
  return {
    installer: installer(""),
    ...(disk && { diskImage: image(`${name}.${disk}`) }),
    ...(iso && { iso: image(`${name}.iso`) }),
    ...(pxe && { pxe: `${scheme}://pxe.${host}/pxe/${schematicId}/${version}/${name}` }),
    ...(secure && { installerSecureboot: installer("-secureboot", since(platform === "metal" ? "0.6.0" : "0.6.1")) }),
    ...(secure && disk && { diskImageSecureboot: image(`${name}-secureboot.${disk}`) }),
    ...(secure && iso && { isoSecureboot: image(`${name}-secureboot.iso`) }),
    ...(platform === "metal" && {
      initramfs: image(`initramfs-${architecture}.xz`),
      kernel: image(`kernel-${architecture}`),
      kernelCommandLine: image(`cmdline-${name}`),
      uki: image(`${name}-secureboot-uki.efi`),
    }),
  };
}
