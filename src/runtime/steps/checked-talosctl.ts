import { statSync } from "node:fs";
import { addToUpdateLog, readUpdateLog } from "../formats/update-log";
import { findTalosctl, locateTalosctl } from "../tools/talosctl/binary";

/** The first step of an update checks talosctl for the others. Only a delete can run with no update around it. */
export function checkedOnce(stack: string): typeof findTalosctl {
  return async (pin) => {
    const path = locateTalosctl();
    const { ino, size, ctimeMs } = statSync(path);
    const stamp = JSON.stringify([path, ino, size, ctimeMs, pin]);
    const known = readUpdateLog(stack).talosctl.find((one) => one.stamp === stamp);
    if (known) return known.binary;
    const binary = await findTalosctl(pin);
    addToUpdateLog(stack, { kind: "talosctl", stamp, binary });
    return binary;
  };
}
