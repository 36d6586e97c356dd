import { parseAllDocuments } from "yaml";
import { imageReference } from "../../spec/releases/schema";
import { InputError } from "../../support/errors";
import { isRecord } from "../../support/json";
import type { Bundle } from "./bundle";

export interface ImageReference {
  readonly registry: string;
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

/** Completes a reference as containerd does: `nginx` is `docker.io/library/nginx:latest`. */
export function parseImage(reference: string): ImageReference {
  const [named, digest] = reference.split("@") as [string, string?];
  const [, name = named, tag] = /^(.*):([\w.-]+)$/.exec(named) ?? [];
  const [first, ...rest] = name.split("/") as [string, ...string[]];
  const hasRegistry = rest.length > 0 && (/[.:]/.test(first) || first === "localhost");
  const registry = hasRegistry && first !== "index.docker.io" ? first : "docker.io";
  const parts = hasRegistry ? rest : [first, ...rest];
  const repository = [...(registry === "docker.io" && parts.length === 1 ? ["library"] : []), ...parts].join("/");
  return { registry, repository, tag: tag ?? (digest ? undefined : "latest"), digest };
}

export function formatImage({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}

/** Each once, in full and in order. */
export function distinctImages(references: readonly string[]): string[] {
  return [...new Set(references.map((reference) => formatImage(parseImage(reference))))].sort();
}

/** Where talosctl's image cache keeps a repository's manifests. */
export function cacheFolderOf({ registry, repository }: ImageReference): string {
  return `manifests/${registry.replace(/:(\d+)$/, "_$1_")}/${repository}`;
}

/** A digest wins over a tag, as it does in a pull. */
function manifestPathOf(image: ImageReference): string {
  const file = image.digest ? `digest/${image.digest.replace(":", "-")}` : `reference/${image.tag}`;
  return `images/${cacheFolderOf(image)}/${file}`;
}

/** Asks the bundle's files, not its list of images, since the files are what gets served. */
export function missingImages({ manifest }: Pick<Bundle, "manifest">, references: readonly string[]): string[] {
  const files = new Set(manifest.files.map(({ path }) => path));
  return distinctImages(references).filter((reference) => !files.has(manifestPathOf(parseImage(reference))));
}

export function requireImages(bundle: Pick<Bundle, "manifest">, references: readonly string[]): void {
  const missing = missingImages(bundle, references);
  if (missing.length === 0) return;
  throw new InputError(
    [
      `The bundle lacks ${missing.length === 1 ? "an image" : `${missing.length} images`}:`,
      ...missing.map((reference) => `  ${reference}`),
      "Run talos-stack bundle create again. List an image that it does not find by itself under airgap.images.",
    ].join("\n"),
  );
}

/** Every `image` in Kubernetes manifests or Talos patches, and in the manifests that a patch holds as text. */
export function imagesIn(yaml: string): string[] {
  const documents = [...parseAllDocuments(yaml, { logLevel: "silent", uniqueKeys: false, merge: true })];
  return documents.filter(({ errors }) => errors.length === 0).flatMap((document) => collect(document.toJS(), ""));
}

function collect(value: unknown, parent: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => collect(item, parent));
  if (!isRecord(value) || /^(Secret|ConfigMap|CustomResourceDefinition)$/.test(String(value.kind))) return [];
  // `helm test` runs these, and an install does not.
  const annotations = isRecord(value.metadata) ? value.metadata.annotations : undefined;
  if (isRecord(annotations) && /^test(-success)?$/.test(String(annotations["helm.sh/hook"]))) return [];
  return Object.entries(value).flatMap(([key, item]) => {
    if (typeof item !== "string") return collect(item, key);
    if (key === "contents" || key === "manifest") return imagesIn(item);
    // Outside a container, a bare word under `image` is as likely a setting as an image.
    const isImage = key === "image" && (/containers$/i.test(parent) || /[:@]/.test(item));
    return isImage && imageReference.safeParse(item).success ? [item.trim()] : [];
  });
}
