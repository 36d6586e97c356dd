// The difference between two configs of one node, in a form that may be shown. Both APIs use it.
import { renderNodeConfig } from "../../spec/node-config";
import { isRecord } from "../../support/json";
import { classifyChanges } from "../../talos/change-classes";
import type { ClassifiedChange } from "../../talos/change-classes";
import { pathInExpression } from "../../talos/disk-traits";
import { differingSettings, isLayoutMove } from "../../talos/layouts";
import { MachineConfig } from "../../talos/machine-config";
import { MASK } from "../../talos/mask";
import { isNetworkPath } from "../../talos/network-changes";
import { isDocumentKey, kindOf } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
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
  /** For a move to another layout, the settings that would change with it. */
  readonly otherSettings?: readonly SettingName[];
}

export async function renderConfig(talosctl: Talosctl, source: ConfigSource): Promise<MachineConfig> {
  return new MachineConfig(await renderNodeConfig(talosctl, source));
}

export async function compareConfigs(
  talosctl: Talosctl,
  sources: readonly [before: ConfigSource, after: ConfigSource],
  talosVersionOf: (after: MachineConfig) => string,
  { provesLayout = false } = {},
): Promise<ConfigEdit> {
  const [before, after] = await Promise.all([renderConfig(talosctl, sources[0]), renderConfig(talosctl, sources[1])]);
  const isPublic = publicKeysOf(sources);
  const { mask } = talosctl.masker;
  const found = classifyChanges(before, after, talosVersionOf(after));
  const otherSettings = provesLayout && isLayoutMove(before, after) ? differingSettings(before, after) : undefined;
  if (otherSettings?.length === 0) return { before, after, changes: layoutChanges(found, after) };
  const classified = withWholeDocuments(found, before, after);
  const changes = classified.map((change): PlannedChange => {
    const { path, effect, reason } = change;
    // A reason can name the document's volume.
    const name = path[0]!.split("/")[1];
    const shown = name && !/^(STATE|EPHEMERAL)$/.test(name) && !isPublic(name) ? reason?.replace(name, MASK) : reason;
    const network = isNetworkPath(path) && (provesLayout || !isLayoutMove(before, after));
    return {
      path: shownPath(path, isPublic, mask),
      action: actionOf(change),
      effect,
      ...(shown && { reason: shown }),
      ...(network && { network }),
    };
  });
  const distinct = [...new Map(changes.map((change) => [JSON.stringify(change), change])).values()];
  return { before, after, changes: distinct, otherSettings };
}

/** A move to another layout changes nearly every path but no setting, so the plan shows it as one change. */
function layoutChanges(found: readonly ClassifiedChange[], { role }: MachineConfig): PlannedChange[] {
  const first = role === "controlplane" ? "takes an etcd snapshot and restarts the API server; " : "";
  const reason = `${first}is undone if any setting turns out different`;
  const syncs = found.some(({ effect }) => effect === "sync");
  return [
    { path: "the config's layout", action: "change", effect: "immediate", reason, network: true },
    ...(syncs ? [{ path: "the manifest of kube-proxy", action: "change", effect: "sync" } as const] : []),
  ];
}

export function actionOf({ before, after }: { before?: unknown; after?: unknown }): PlannedChange["action"] {
  const isAbsent = (value: unknown) =>
    value === undefined || value === null || (Array.isArray(value) && value.length === 0);
  return isAbsent(before) ? "add" : isAbsent(after) ? "remove" : "change";
}

const UNMOUNTED = "Talos unmounts it, so pods lose its files, which stay on the disk";
/** Talos wipes no volume whose document goes. */
const WHEN_REMOVED: Partial<Record<string, string>> = {
  UserVolumeConfig: UNMOUNTED,
  ExistingVolumeConfig: UNMOUNTED,
  ExternalVolumeConfig: "Talos unmounts it, so pods lose its files",
  RawVolumeConfig: "its partition and data stay on the disk",
  SwapVolumeConfig: "the node stops swapping to it, and its partition stays on the disk",
};

/** A document that is added or removed is listed once for each effect that it has, and not key by key. */
function withWholeDocuments(changes: readonly ClassifiedChange[], before: MachineConfig, after: MachineConfig) {
  return changes.flatMap((change): ClassifiedChange[] => {
    const top = change.path[0]!;
    const [was, is] = [before.tree[top], after.tree[top]];
    if (!isDocumentKey(top) || (was && is)) return [change];
    const takesMore = changes.some(({ path, effect }) => path[0] === top && effect !== "immediate");
    if (change.effect === "immediate" && takesMore) return [];
    const reason = change.reason ?? (is ? undefined : WHEN_REMOVED[kindOf(top)]);
    return [{ ...change, path: [top], before: was, after: is, reason }];
  });
}

/**
 * A key can be a secret too, such as a registry's host. It may be shown only if it also occurs in a source that is not
 * secret.
 */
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
export const oneLine = (text: string) => (/\p{C}/u.test(text) ? JSON.stringify(text) : text);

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
