import * as pulumi from "@pulumi/pulumi";
import { isStandIn } from "../../spec/from-code";
import { ownImageSchema } from "../../spec/image-schema";
import { addToImage, installerImageOf, schematicText } from "../../spec/installer";
import { poolOf } from "../../spec/pools";
import { specSchema } from "../../spec/schema";
import { messageOf } from "../../support/errors";
import { sha256 } from "../../support/json";
import { EMPTY_SCHEMATIC } from "../../talos/schematics";
import { isMocked } from "../sdk-internals";
import type { LoadedClusterSpec } from "./cluster-spec";
import { readInputs } from "./spec-inputs";

export interface DiskImageOptions {
  /** As the Image Factory spells it, such as `qcow2`, `raw.xz` or `iso`. */
  format: string;
  /** The default is `amd64`. */
  architecture?: "amd64" | "arm64";
  /** Gives the image of this node, with the `image` and `talosVersion` of its own and of its pool. */
  node?: string;
}

export interface DiskImage {
  /** The id of its schematic. */
  schematic: string;
  /** Resolves once the factory knows the schematic. */
  url: pulumi.Output<string>;
}

const FACTORY_PATIENCE_MS = 10_000;

/** The Image Factory's image with the spec's Talos version, platform, extensions and kernel arguments. */
export function diskImageOf(
  spec: Pick<LoadedClusterSpec, "image" | "talosVersion"> & Partial<Pick<LoadedClusterSpec, "pools" | "nodes">>,
  { format, architecture = "amd64", node: name }: DiskImageOptions,
): DiskImage {
  const node = name === undefined ? undefined : spec.nodes?.[name];
  if (name !== undefined && !node) throw new pulumi.RunError(`diskImageOf: the spec has no node ${name}.`);
  const pool = poolOf(spec.pools, node?.pool);
  const version = node?.talosVersion ?? pool?.talosVersion ?? spec.talosVersion;
  const image = [pool?.image, node?.image]
    .flatMap((own) => (own ? ownImageSchema.parse(own) : []))
    .reduce(addToImage, specSchema.shape.image.parse(spec.image));
  const text = schematicText(image);
  const schematic = sha256(text);
  const file = `${image.platform}-${architecture}${image.secureBoot ? "-secureboot" : ""}.${format}`;
  const url = `${image.factory.replace(/\/+$/, "")}/image/${schematic}/${version}/${file}`;
  const known = schematic === EMPTY_SCHEMATIC || isMocked() ? Promise.resolve() : announce(image.factory, text);
  return { schematic, url: pulumi.output(known.then(() => url)) };
}

/** The installer that the spec gives its nodes, or this one. It is for `machine.install.image` in a machine's user data. */
export function installerOf(spec: LoadedClusterSpec, node?: string): string {
  const { shape } = readInputs(spec);
  if (node !== undefined && !shape.nodes[node]) throw new pulumi.RunError(`installerOf: the spec has no node ${node}.`);
  const image = installerImageOf(shape, node === undefined ? undefined : shape.nodes[node]);
  if (isStandIn(image)) throw new pulumi.RunError("installerOf: installerImage is an Output. Use that Output itself.");
  return image;
}

/** Only a new machine needs the image, so a factory that is down must not stop an up. */
async function announce(factory: string, text: string): Promise<void> {
  const { registerSchematic } = await import("../../tools/image-factory.js");
  await registerSchematic(factory, text, FACTORY_PATIENCE_MS).catch((error: unknown) =>
    pulumi.log.warn(`The disk image may not be there to download: ${messageOf(error)}`),
  );
}
