import { sha256 } from "../../support/json";
import { MachineConfig } from "../../talos/machine-config";
import type { ConfigChange } from "../../talos/machine-config";
import { isDocumentKey } from "../../talos/setting-places";
import { normalizeConfig } from "./configs";
import type { Talosctl } from "./talosctl";

export interface LiveConfigs {
  readonly running: string;
  readonly nextBoot?: string;
}

/** A stored format. By this hash a later step knows a config that this version of talosctl has written. */
export function spellingOf(talosctl: Talosctl, config: string): string {
  return sha256(talosctl.binary.version + config).slice(0, 16);
}

/** In v1alpha1, talosctl spells some absent fields as empty or zero, but never with another value. */
function isPlainAddition({ path, before, after }: ConfigChange): boolean {
  const isFilled = after === true || (typeof after === "string" && /^[^0]/.test(after));
  return before === undefined && isFilled && !isDocumentKey(path[0]!);
}

/**
 * A node's configs in the spelling that `wanted` has, so that one written by hand differs only where its meaning does.
 * talosctl runs only for a config whose differences may be those of spelling, and that does not have that `spelling`.
 * One that it cannot read stays as it is.
 */
export async function comparableConfigs(
  talosctl: Talosctl,
  live: LiveConfigs,
  wanted: MachineConfig,
  spelling?: string,
): Promise<LiveConfigs> {
  const respell = async (text: string) =>
    text === wanted.text ||
    spellingOf(talosctl, text) === spelling ||
    new MachineConfig(text).changesTo(wanted).every(isPlainAddition)
      ? text
      : normalizeConfig(talosctl, text).catch(() => text);
  const running = await respell(live.running);
  return {
    running,
    nextBoot: live.nextBoot === live.running ? running : live.nextBoot && (await respell(live.nextBoot)),
  };
}
