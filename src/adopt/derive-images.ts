// The spec's image keys, wherever they give exactly the installer that a node runs. They are easier to edit than a hash.
import { parseDocument } from "yaml";
import { type Image, imageSchema, ownImageSchema } from "../runtime/spec/image-schema";
import { addToImage, installerImageOf, schematicText } from "../runtime/spec/installer";
import type { Spec } from "../runtime/spec/schema";
import { sha256, stableJson } from "../runtime/support/json";
import type { LiveNode } from "./live-node";

type NodeImageFacts = Pick<LiveNode, "extensions" | "schematicText"> & {
  readonly installer: string;
  readonly factory?: string;
};

export interface ImageKeys {
  readonly image?: Partial<Image>;
  readonly installerImage?: string;
}

interface SchematicDocument {
  readonly overlay?: unknown;
  readonly customization?: {
    readonly extraKernelArgs?: unknown;
    readonly meta?: unknown;
    readonly bootloader?: unknown;
    readonly systemExtensions?: { readonly officialExtensions?: unknown };
    readonly secureboot?: { readonly includeWellKnownCertificates?: unknown };
  };
}

const DEFAULT_IMAGE = imageSchema.parse({});
/** Entries of `talosctl get extensions` that are not extensions one can ask the factory for. */
const BUILT_IN = ["schematic", "modules.dep"];
/** Their 40,320 orders take a fraction of a second. */
const MOST_TO_PERMUTE = 8;

const gives = (image: Image, installer: string) =>
  installerImageOf({ image, talosVersion: "" } as Spec) === `${installer}:`;

/** The cluster's keys, and by installer what a pool or a node that runs it adds. */
export function deriveImages(nodes: readonly NodeImageFacts[]): {
  cluster: ImageKeys;
  own: (installer: string) => ImageKeys;
} {
  const installers = [...new Set(nodes.map(({ installer }) => installer))];
  const images = new Map(installers.map((name) => [name, imageRunBy(nodes.find((node) => node.installer === name)!)]));
  const additions = (base: string, installer: string) => {
    const wanted = images.get(installer);
    return wanted && additionsTo(images.get(base) ?? DEFAULT_IMAGE, wanted, installer);
  };
  // Lists can only be added to, so the best base is the one that leaves fewest nodes with a bare hash.
  const scoreOf = (base: string) =>
    nodes.filter(({ installer }) => installer === base || additions(base, installer)).length * nodes.length +
    nodes.filter(({ installer }) => installer === base).length;
  const shared = installers.toSorted((a, b) => scoreOf(b) - scoreOf(a))[0]!;
  const image = images.get(shared) && additionsTo(DEFAULT_IMAGE, images.get(shared)!, shared);
  return {
    cluster: image ? { image: Object.keys(image).length > 0 ? image : undefined } : { installerImage: shared },
    own: (installer) => {
      if (installer === shared) return {};
      const added = additions(shared, installer);
      return added ? { image: added } : { installerImage: installer };
    },
  };
}

function additionsTo(base: Image, wanted: Image, installer: string): Partial<Image> | undefined {
  const changed = Object.entries({
    ...wanted,
    keepExtensionOrder:
      Boolean(wanted.keepExtensionOrder) === Boolean(base.keepExtensionOrder)
        ? undefined
        : Boolean(wanted.keepExtensionOrder),
  }).filter(
    ([key, value]) => value !== undefined && stableJson(value) !== stableJson(base[key as keyof Image] ?? null),
  );
  const added = changed
    .map(([key, value]): [string, unknown] =>
      key === "extensions" || key === "kernelArgs"
        ? [key, wanted[key].filter((item) => !base[key].includes(item))]
        : [key, value],
    )
    .filter(([, value]) => !Array.isArray(value) || value.length > 0);
  const own = Object.fromEntries(added) as Partial<Image>;
  return gives(addToImage(base, ownImageSchema.parse(own)), installer) ? own : undefined;
}

/** An id is the hash of a schematic's text, in which the order of the extensions counts. */
function imageRunBy({ installer, extensions, schematicText: told, factory }: NodeImageFacts): Image | undefined {
  const [, platform, secureBoot, id] = /\/([a-z0-9-]+)-installer(-secureboot)?\/([0-9a-f]{64})$/.exec(installer) ?? [];
  if (!id) return undefined;
  const names = extensions.filter((name) => !BUILT_IN.includes(name)).map((name) => `siderolabs/${name}`);
  const isOwnFactory = factory !== undefined && factory !== DEFAULT_IMAGE.factory && URL.canParse(factory);
  const place = {
    platform,
    secureBoot: Boolean(secureBoot),
    ...(isOwnFactory && installer.startsWith(`${new URL(factory).host}/`) && { factory }),
  };
  const images = [...(told ? [keysIn(told)] : []), { extensions: names }].flatMap(
    (keys) => imageSchema.safeParse({ ...keys, ...place }).data ?? [],
  );
  return images.reduce<Image | undefined>((found, image) => found ?? inOrderOf(image, installer, id), undefined);
}

function inOrderOf(image: Image, installer: string, id: string): Image | undefined {
  if (gives(image, installer)) return { ...image, extensions: [...new Set(image.extensions)].sort() };
  const ordered = { ...image, extensions: orderFor(image, id) ?? [], keepExtensionOrder: true };
  return gives(ordered, installer) ? ordered : undefined;
}

function keysIn(text: string): object {
  const { overlay, customization: { extraKernelArgs, meta, bootloader, systemExtensions, secureboot } = {} } =
    (parseDocument(text).toJS() ?? {}) as SchematicDocument;
  const wellKnownCertificates = secureboot?.includeWellKnownCertificates;
  return {
    overlay,
    kernelArgs: extraKernelArgs,
    meta,
    bootloader,
    wellKnownCertificates,
    extensions: systemExtensions?.officialExtensions,
  };
}

/** The order that the node gave comes first. */
function orderFor(image: Image, id: string): string[] | undefined {
  const { extensions } = image;
  const parts = schematicText({ ...image, extensions: extensions.map(() => "x/slot"), keepExtensionOrder: true }).split(
    "x/slot",
  );
  for (const order of extensions.length > MOST_TO_PERMUTE ? [extensions] : ordersOf(extensions))
    if (sha256(parts.map((part, index) => part + (order[index] ?? "")).join("")) === id) return order;
  return undefined;
}

function* ordersOf(items: readonly string[]): Iterable<string[]> {
  if (items.length === 0) yield [];
  for (const [index, first] of items.entries())
    for (const rest of ordersOf(items.toSpliced(index, 1))) yield [first, ...rest];
}
