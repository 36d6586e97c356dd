import * as z from "zod";
import * as field from "../fields";
import { probeSchema } from "../probe-schema";

const dnsLabel = (longest: number) =>
  field.matching(
    new RegExp(`^[a-z0-9]([a-z0-9-]{0,${longest - 2}}[a-z0-9])?$`),
    `Use up to ${longest} lower-case letters, digits and hyphens.`,
  );

const values = z.union([z.string(), z.record(z.string(), z.unknown())]);

export const imageReference = field.matching(
  /^[a-z0-9][\w.-]*(:\d+)?(\/[a-z0-9][a-z0-9_.-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$/,
  "Use an image reference, such as ghcr.io/example/app:1.2.3.",
);

export const releaseSchema = z.strictObject({
  chart: field
    .matching(
      /^(\w[\w.-]*|bundle:\w[\w.-]*|oci:\/\/[\w.:-]+(\/[\w.-]+)+|\.\.?\/.*)$/,
      "Use a name with a repository, oci://HOST/PATH with no tag, a path that starts with ./, or bundle:NAME.",
    )
    .describe("A name, an oci:// reference, ./PATH or bundle:NAME."),
  repository: field.webUrl.optional().describe("The repository's URL."),
  version: field
    .matching(/^v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?$/, "Use one exact version, such as 1.2.3.")
    .optional()
    .describe("An exact version. Optional for a path or bundle."),
  name: dnsLabel(53).optional().describe("By default, the chart's name."),
  namespace: dnsLabel(63).default("default").describe("Created if missing."),
  namespaceLabels: z
    .record(field.kubernetesKey, field.labelValue)
    .default({})
    .describe("Privileged pods need pod-security.kubernetes.io/enforce: privileged."),
  values: z
    .union([values, z.array(values)], "Give a mapping, the path of a YAML or .age file, or a list of these.")
    .optional()
    .describe("A mapping, a path, or a list in which the last wins."),
  probes: z
    .array(probeSchema)
    .default([])
    .describe("If one fails, the release is rolled back, unless onFailure is keep."),
  timeout: field.duration.default("10m").describe("For helm, and again for the probes."),
  plainHttp: field.flag.default(false).describe("Reaches an OCI registry without TLS."),
  images: z.array(imageReference).default([]).describe("For bundles: images that its manifests do not name."),
  apiVersions: z
    .array(field.matching(/^[\w./-]+$/, "Use an API such as monitoring.coreos.com/v1."))
    .default([])
    .describe("For bundles: APIs that the chart needs to render."),
  mode: field
    .oneOf("always", "once")
    .optional()
    .describe("once installs it if it is absent, and then leaves it alone. The default is always."),
  onFailure: field
    .oneOf("undo", "keep")
    .optional()
    .describe(
      "keep leaves a failed install or upgrade as it is, for a chart that cannot go back. The default is undo.",
    ),
  onRemove: field.oneOf("keep", "uninstall").default("keep").describe("keep or uninstall."),
});

export type SpecRelease = z.output<typeof releaseSchema>;
