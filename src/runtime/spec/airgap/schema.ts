import * as z from "zod";
import * as field from "../fields";
import { imageReference } from "../releases/schema";

export const airgapSchema = z.strictObject({
  bundle: field
    .matching(/^[^/].*$/, "Use a path from the project's folder, such as site.bundle.tar. It may be a symbolic link.")
    .describe("The bundle's path."),
  sha256: field
    .matching(/^[0-9a-fA-F]{64}$/, "Use the 64 hexadecimal digits that talos-stack bundle create printed.")
    .optional()
    .describe("Accepts only the bundle with this digest."),
  registry: field.webUrl
    .refine((url) => /^\w+:\/\/[^/?#]+\/?$/.test(url), "Leave out the path, as in http://10.0.0.5:5000.")
    .describe("The URL of bundle serve, or another mirror."),
  registryCa: z
    .string()
    .regex(/^\s*(-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----\s*)+$/, "Use certificates in PEM form.")
    .optional()
    .describe("Its CA, as PEM text."),
  checkRegistry: field.flag.default(true).describe("Asks the registry for every image first."),
  timeServers: z.array(field.host).describe("NTP servers, since Talos waits for the time. [] turns that off."),
  platforms: z
    .array(field.matching(/^linux\/(amd64|arm64)$/, "Use linux/amd64 or linux/arm64."))
    .min(1)
    .default(["linux/amd64"])
    .describe("The nodes' architectures."),
  images: z.array(imageReference).default([]).describe("More images for the bundle."),
  binaries: z.array(field.text).default([]).describe("Files to bundle: paths, or programs on PATH."),
});

export type SpecAirgap = z.output<typeof airgapSchema>;
