import { readdirSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../support/errors";
import type { TalosctlBinary } from "../../tools/talosctl/binary";
import { createImageCache } from "../../tools/talosctl/image-cache";
import type { CacheOptions } from "../../tools/talosctl/image-cache";
import { cacheFolderOf, formatImage, parseImage } from "./images";
import type { ImageReference } from "./images";

/** By registry, or `*`: the host, and the path if any, under which a mirror has that registry's repositories. */
export type Mirrors = ReadonlyMap<string, string>;

export function parseMirrors(flags: readonly string[]): Mirrors {
  return new Map(
    flags.map((flag) => {
      const match = /^(?:([\w.:*-]+)=)?((?:localhost|[\w-]+(?=[.:])[\w.-]*)(?::\d+)?(?:\/[a-z0-9][\w.-]*)*)\/?$/.exec(
        flag.trim(),
      );
      if (match) return [match[1] ?? "*", match[2]!];
      throw new InputError(
        `--mirror ${flag} is not a mirror. Use HOST[:PORT][/PATH] with no scheme, or REGISTRY=HOST[:PORT][/PATH].`,
      );
    }),
  );
}

function throughMirror(image: ImageReference, mirrors: Mirrors): ImageReference {
  const mirror = mirrors.get(image.registry) ?? mirrors.get("*");
  if (!mirror) return image;
  const [registry, ...path] = mirror.split("/") as [string, ...string[]];
  return { ...image, registry, repository: [...path, image.repository].join("/") };
}

/** Gives the file for each path in the bundle. An image from a mirror is filed under the name that nodes ask for. */
export async function pullImages(binary: TalosctlBinary, mirrors: Mirrors, options: CacheOptions) {
  const wanted = options.images.map(parseImage).map((image) => ({ image, from: throughMirror(image, mirrors) }));
  const images = [...new Set(wanted.map(({ from }) => formatImage(from)))];
  const cache = await createImageCache(binary, { ...options, images });
  const files = new Map<string, string>();
  const add = (from: string, to: string) => {
    for (const name of readdirSync(join(cache, from))) files.set(`images/${to}/${name}`, join(cache, from, name));
  };
  add("blob", "blob");
  for (const { image, from } of wanted) {
    for (const kind of ["reference", "digest"])
      add(`${cacheFolderOf(from)}/${kind}`, `${cacheFolderOf(image)}/${kind}`);
  }
  return files;
}
