import { Scalar, stringify } from "yaml";
import { isRecord, sha256, withoutUndefined } from "../support/json";
import { tagOf } from "../talos/image-names";
import { EMPTY_SCHEMATIC } from "../talos/schematics";
import type { Image, OwnImage } from "./image-schema";
import { poolOf } from "./pools";
import type { Spec, SpecNode } from "./schema";

const READS_AS_NO_TEXT = /^(|~|null|true|false|y|n|yes|no|on|off|[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+)$/i;

/** Written the way the factory encodes it, since the id is the hash of that text. */
export function schematicText(image: Image): string {
  const { kernelArgs, meta = [], bootloader = "auto", overlay } = image;
  // Sorted, so that reordering the list upgrades nothing.
  const extensions = image.keepExtensionOrder ? image.extensions : [...new Set(image.extensions)].sort();
  const customization = {
    ...(kernelArgs.length > 0 && { extraKernelArgs: kernelArgs }),
    ...(meta.length > 0 && { meta: meta.map(({ key, value }) => ({ key, value: asGoWrites(value) })) }),
    ...(extensions.length > 0 && { systemExtensions: { officialExtensions: extensions } }),
    ...(bootloader !== "auto" && { bootloader }),
    ...(image.wellKnownCertificates && { secureboot: { includeWellKnownCertificates: true } }),
  };
  const options = Object.keys(overlay?.options ?? {}).length > 0 ? asGoWrites(overlay!.options) : undefined;
  return stringify(
    { overlay: overlay && { image: overlay.image, name: overlay.name, options }, customization },
    { indent: 4, lineWidth: 0, singleQuote: true },
  );
}

/** Go sorts a map's keys, and puts double quotes round a text that would read as something else. */
function asGoWrites(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asGoWrites);
  if (isRecord(value))
    return new Map(
      Object.keys(value)
        .sort()
        .map((key) => [key, asGoWrites(value[key])]),
    );
  if (typeof value !== "string" || !READS_AS_NO_TEXT.test(value)) return value;
  return Object.assign(new Scalar(value), { type: Scalar.QUOTE_DOUBLE });
}

type InstallerKeys = Partial<Pick<SpecNode, "pool" | "image" | "installerImage" | "talosVersion">>;

/** What the Image Factory builds for a node, or undefined if the nearest word on that is an installerImage. */
export function imageOf(spec: Spec, node: InstallerKeys = {}): Image | undefined {
  const own = [poolOf(spec.pools, node.pool)?.image, node.image].filter((image) => image !== undefined);
  if (node.installerImage ?? (own.length === 0 && spec.installerImage)) return undefined;
  return own.reduce(addToImage, spec.image);
}

export function addToImage(base: Image, own: OwnImage): Image {
  const meta = new Map([...(base.meta ?? []), ...(own.meta ?? [])].map((entry) => [entry.key, entry]));
  return {
    ...base,
    ...withoutUndefined(own),
    extensions: [...base.extensions, ...own.extensions.filter((name) => !base.extensions.includes(name))],
    kernelArgs: [...base.kernelArgs, ...own.kernelArgs],
    meta: [...meta.values()],
  };
}

/** Hundreds of nodes share a few images. */
const schematics = new Map<string, { text: string; id: string }>();

function schematicOf(image: Image): { text: string; id: string } {
  const key = JSON.stringify(image);
  if (!schematics.has(key)) schematics.set(key, { text: schematicText(image), id: sha256(schematicText(image)) });
  return schematics.get(key)!;
}

/** What each factory must be told before it can build the installers of the cluster and its nodes. The cluster's is first. */
export function schematicsOf(spec: Spec): { factory: string; text: string; image: string }[] {
  const all = [{}, ...Object.values(spec.nodes)].flatMap((node) => {
    const image = imageOf(spec, node);
    if (!image || schematicOf(image).id === EMPTY_SCHEMATIC) return [];
    return { factory: image.factory, text: schematicOf(image).text, image: installerImageOf(spec, node) };
  });
  const distinct = new Map<string, (typeof all)[number]>();
  for (const one of all) if (!distinct.has(one.factory + one.text)) distinct.set(one.factory + one.text, one);
  return [...distinct.values()];
}

export function installerImageOf(spec: Spec, node: InstallerKeys = {}): string {
  const version = node.talosVersion ?? spec.talosVersion;
  const image = imageOf(spec, node);
  if (!image) {
    const own = (node.installerImage ?? spec.installerImage)!;
    return tagOf(own) || own.includes("@") ? own : `${own}:${version}`;
  }
  const repository = `${image.platform}-installer${image.secureBoot ? "-secureboot" : ""}/${schematicOf(image).id}`;
  return `${new URL(image.factory).host}/${repository}:${version}`;
}
