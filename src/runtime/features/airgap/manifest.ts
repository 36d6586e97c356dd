import * as z from "zod";
import { isRecord, tryParseJson } from "../../support/json";
import { BadBundle, requireInside } from "./archive";

export const MANIFEST_FILE = "bundle.json";
/** Holds the manifest's own SHA-256, in the form of `sha256sum`. */
export const CHECKSUM_FILE = "bundle.json.sha256";
export const BUNDLE_VERSION = 1;

const manifestSchema = z.object({
  version: z.literal(BUNDLE_VERSION),
  createdAt: z.string(),
  talosVersion: z.string(),
  platforms: z.array(z.string()),
  /** What this Talos release pulls by itself, whatever the Kubernetes version: etcd, CoreDNS and so on. */
  systemImages: z.array(z.string()),
  images: z.array(z.string()),
  charts: z.array(z.object({ name: z.string(), version: z.string(), source: z.string(), path: z.string() })),
  files: z.array(z.object({ path: z.string(), size: z.int().min(0), sha256: z.string().regex(/^[0-9a-f]{64}$/) })),
});

/** A stored format. */
export type BundleManifest = z.output<typeof manifestSchema>;
export type ManifestFile = BundleManifest["files"][number];

export function parseManifest(text: string): BundleManifest {
  const data = tryParseJson(text);
  if (isRecord(data) && Number(data.version) > BUNDLE_VERSION) {
    throw new BadBundle(`it has format ${Number(data.version)}, from a newer create-talos-stack`);
  }
  const manifest = manifestSchema.safeParse(data).data;
  if (!manifest) throw new BadBundle(`its ${MANIFEST_FILE} is not a bundle's manifest`);
  [...manifest.files, ...manifest.charts].forEach(({ path }) => requireInside(path));
  return manifest;
}
