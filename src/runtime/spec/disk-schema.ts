import * as z from "zod";
import { parseSize } from "../talos/disks";
import * as field from "./fields";

const pattern = field.matching(/^[ -~]{1,255}$/, "Use up to 255 ASCII characters, where * stands for any text.");
const size = field.text.refine(
  (text) => parseSize(text) !== undefined,
  "Use a size with its unit, such as 500GB or 1TiB.",
);

const selector = z
  .strictObject({
    model: pattern.optional().describe("A pattern, in which * matches anything."),
    serial: pattern.optional().describe("Also a pattern."),
    wwid: pattern.optional().describe("Also a pattern."),
    transport: field
      .matching(/^[a-z]{2,20}$/, "Use a transport in lower case, such as nvme, sata, virtio or usb.")
      .optional()
      .describe("Such as nvme, sata or virtio."),
    minSize: size.optional().describe("Such as 500GB."),
    maxSize: size.optional().describe("Such as 2TB."),
  })
  .refine((given) => Object.values(given).some(Boolean), "Give a model, serial, wwid, transport, minSize or maxSize.")
  .refine(
    ({ minSize = "", maxSize = "" }) => (parseSize(minSize) ?? 0) <= (parseSize(maxSize) ?? Infinity),
    "Make minSize no greater than maxSize.",
  );

export const installDiskSchema = z.union(
  [field.disk, selector],
  "Use a device path, such as /dev/sda, or a mapping such as { serial: S4EVNX0N }.",
);
