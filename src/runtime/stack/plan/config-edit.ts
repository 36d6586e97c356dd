// The difference between two configs of one node, in a form that may be shown. Both APIs use it.
import { renderNodeConfig } from "../../spec/node-config";
import { isRecord } from "../../support/json";
import { classifyChanges } from "../../talos/change-classes";
import { pathInExpression } from "../../talos/disk-traits";
import { MachineConfig } from "../../talos/machine-config";
import { MASK } from "../../talos/mask";
import { isNetworkPath } from "../../talos/network-changes";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import type { PlannedChange } from "./plan";

export interface ConfigSource {
  readonly base: string;
  /** A secret patch went into it. */
  readonly isBaseSecret?: boolean;
  readonly patches: readonly { readonly text: string; readonly secret?: boolean }[];
}

export interface ConfigEdit {
  readonly before: MachineConfig;
  readonly after: MachineConfig;
  readonly changes: readonly PlannedChange[];
}

export async function renderConfig(talosctl: Talosctl, source: ConfigSource): Promise<MachineConfig> {
  return new MachineConfig(await renderNodeConfig(talosctl, source));
}

export async function compareConfigs(
  talosctl: Talosctl,
  sources: readonly [before: ConfigSource, after: ConfigSource],
  talosVersionOf: (after: MachineConfig) => string,
  { triesNetwork = false } = {},
): Promise<ConfigEdit> {
  const [before, after] = await Promise.all([renderConfig(talosctl, sources[0]), renderConfig(talosctl, sources[1])]);
  const isPublic = publicKeysOf(sources);
  const { mask } = talosctl.masker;
  const changes = classifyChanges(before, after, talosVersionOf(after)).map(({ path, effect, reason }) => {
    // A reason can name the document's volume.
    const name = path[0]!.split("/")[1];
    const shown = name && !/^(STATE|EPHEMERAL)$/.test(name) && !isPublic(name) ? reason?.replace(name, MASK) : reason;
    const network = triesNetwork && isNetworkPath(path);
    return {
      path: shownPath(path, isPublic, mask),
      effect,
      ...(shown && { reason: shown }),
      ...(network && { network }),
    };
  });
  return { before, after, changes: [...new Map(changes.map((change) => [JSON.stringify(change), change])).values()] };
}

/** A key can be a secret too, such as a registry's host. One is public if something that is not secret spells it. */
function publicKeysOf(sources: readonly ConfigSource[]): (key: string) => boolean {
  const parts = sources.flatMap(({ base, isBaseSecret, patches }) => [
    { text: base, secret: isBaseSecret },
    ...patches,
  ]);
  const texts = parts.flatMap(({ text, secret }) => (secret ? [] : text));
  if (texts.length === parts.length) return () => true;
  return (key) => texts.some((text) => text.includes(key));
}

/** The first two keys are always Talos's own, apart from a document's name. */
function shownPath(path: readonly string[], isPublic: (key: string) => boolean, mask: (text: string) => string) {
  const shown = (key: string) => (isPublic(key) ? oneLine(mask(key)) : MASK);
  const keys = path.slice(2).map(shown);
  const end = keys.indexOf(MASK);
  const top = path[0]!.replace(/(?<=\/).*/s, shown);
  return [top, ...path.slice(1, 2), ...(end < 0 ? keys : keys.slice(0, end + 1))].join(".");
}

/** A line break or an escape sequence in a key must not pass for a line of the plan. */
const oneLine = (text: string) => (/\p{C}/u.test(text) ? JSON.stringify(text) : text);

/** Talos prefers a selector to a path. */
export function installDiskOf(config: MachineConfig, mask: (text: string) => string): string {
  const selector = config.get("installDiskExpression") ?? config.get("installDiskSelector");
  const text = isRecord(selector) ? JSON.stringify(selector) : (selector as string | undefined);
  const path =
    text === undefined || text === "{}"
      ? (config.textOf("installDiskPath") ?? "the disk that it boots from")
      : pathInExpression(text);
  return oneLine(mask(path ?? `the disk that matches ${text}`));
}
