import * as z from "zod";
import * as field from "./fields";

const extensions = z
  .array(field.matching(/^[\w.-]+\/[\w.-]+$/, "Use the full name, such as siderolabs/iscsi-tools."))
  .default([])
  .describe("Official system extensions.");
const kernelArgs = z
  .array(field.matching(/^[!-~]+$/, "Give each kernel argument its own entry, with no spaces."))
  .default([])
  .describe("Extra kernel arguments.");
const platform = field.matching(/^[a-z0-9-]+$/, "Use a Talos platform, such as metal.");

const overlay = z
  .strictObject({
    name: field.text.describe("Such as rpi_generic."),
    image: field.text.describe("Such as siderolabs/sbc-raspberrypi."),
    options: z.record(z.string(), z.unknown()).optional().describe("Its options."),
  })
  .optional()
  .describe("For a single-board computer.");
const meta = z
  .array(
    z.strictObject({
      key: field.whole(0, 255).describe("In decimal."),
      value: z.string().describe("Its value."),
    }),
  )
  .optional()
  .describe("Initial META values.");
const bootloader = field
  .matching(/^(auto|grub|sd-boot|dual-boot)$/, "Use auto, grub, sd-boot or dual-boot.")
  .optional()
  .describe("auto, grub, sd-boot or dual-boot.");
const wellKnownCertificates = field.flag.optional().describe("Also enrols Microsoft's UEFI certificates.");
const keepExtensionOrder = field.flag
  .optional()
  .describe("Leaves extensions unsorted, to keep an existing schematic's id.");
const SCHEMATIC = { overlay, meta, bootloader, wellKnownCertificates, keepExtensionOrder };

export const imageSchema = z.strictObject({
  extensions,
  kernelArgs,
  platform: platform.default("metal").describe("Such as metal, nocloud or hcloud."),
  secureBoot: field.flag.default(false).describe("Uses the Secure Boot installer."),
  factory: field.webUrl.default("https://factory.talos.dev").describe("The Image Factory's URL."),
  ...SCHEMATIC,
  // These defaults are only shown. Left out, the keys stay out of the schematic and of stored requests.
  bootloader: bootloader.meta({ default: "auto" }),
  wellKnownCertificates: wellKnownCertificates.meta({ default: false }),
  keepExtensionOrder: keepExtensionOrder.meta({ default: false }),
});

/** With no defaults of its own, which would hide the cluster's values. */
export const ownImageSchema = z.strictObject({
  extensions,
  kernelArgs,
  platform: platform.optional().describe("Replaces the cluster's platform."),
  secureBoot: field.flag.optional().describe("Replaces the cluster's secureBoot."),
  factory: field.webUrl.optional().describe("Replaces the cluster's factory."),
  ...SCHEMATIC,
});

export type Image = z.output<typeof imageSchema>;
export type OwnImage = z.output<typeof ownImageSchema>;
