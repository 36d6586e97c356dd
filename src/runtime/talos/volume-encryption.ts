// Talos encrypts a volume only when it creates it. Later it opens it with the keys of the config, or not at all.
import { isRecord, mapOf, recordsOf, stableJson } from "../support/json";
import type { ChangeClass } from "./change-classes";
import type { MachineConfig } from "./machine-config";
import { isAt, isDocumentKey, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";
import type { SettingName } from "./setting-table";

const VOLUME_DOCUMENT = /^(User|Raw|Swap)?VolumeConfig\/(.+)$/;
const SYSTEM_VOLUMES = {
  "VolumeConfig/STATE": "stateEncryption",
  "VolumeConfig/EPHEMERAL": "ephemeralEncryption",
} as const;
const FIXED_AT_CREATION = ["cipher", "keySize", "blockSize"];

/** The class of a change to a volume's encryption, in either syntax. Undefined for any other path. */
export function encryptionChangeAt(
  path: readonly string[],
  before: MachineConfig,
  after: MachineConfig,
  minor: number,
): ChangeClass | undefined {
  const [system] = Object.entries(SYSTEM_VOLUMES).find(([, setting]) => isAt(path, setting)) ?? [];
  const isSection = system !== undefined && !isDocumentKey(path[0]!);
  const document = system ?? path[0]!;
  const [, userKind, volume] = VOLUME_DOCUMENT.exec(document) ?? [];
  if (!volume || !(isSection || path[1] === "encryption")) return undefined;
  // Any other volume comes and goes with its document.
  const isAlwaysThere = !userKind && (volume === "STATE" || volume === "EPHEMERAL");
  if (!isAlwaysThere && !(document in before.tree && document in after.tree)) return undefined;

  const [was, is] = [encryptionOf(before, document), encryptionOf(after, document)];
  if (!was !== !is) return { effect: "breaks", reason: `turns the encryption of ${volume} ${is ? "on" : "off"}` };
  if (was && is && !keysOf(was).some((key) => keysOf(is).includes(key)))
    return { effect: "breaks", reason: `keeps none of the keys that open ${volume}` };
  // Up to 1.13 Talos takes no change to this section without a reboot.
  if (isSection && minor < 14) return { effect: "reboot" };
  if (stableJson(was ?? null) === stableJson(is ?? null)) return { effect: "immediate" };
  return FIXED_AT_CREATION.includes(path.at(-1)!)
    ? { effect: "install", reason: "takes effect only when the volume is created" }
    : { effect: "reboot" };
}

function encryptionOf(config: MachineConfig, document: string): Record<string, unknown> | undefined {
  const setting = SYSTEM_VOLUMES[document as keyof typeof SYSTEM_VOLUMES] as SettingName | undefined;
  return (setting ? placesOf(setting) : [[document, "encryption"]])
    .map((place) => mapOf(config.at(place)))
    .find((encryption) => keysOf(encryption).length > 0);
}

/** The keys of every encrypted volume, by the volume's name. */
export function volumeKeysOf(
  config: MachineConfig,
): { volume: string; path: ConfigPath; keys: Record<string, unknown>[] }[] {
  const documents = [...config.documentsOf("systemVolumes"), ...config.documentsOf("dataVolumes")].map(([key]) => key);
  const places = [
    ...placesOf(...Object.values(SYSTEM_VOLUMES)).filter(([top]) => !isDocumentKey(top!)),
    ...documents.map((key) => [key, "encryption"]),
  ];
  return places
    .map((path) => ({
      volume: isDocumentKey(path[0]!) ? path[0]!.replace(/^\w+\//, "") : path.at(-1)!.toUpperCase(),
      path,
      keys: recordsOf(mapOf(config.at(path)).keys),
    }))
    .filter(({ keys }) => keys.length > 0);
}

/** What decides whether a key still opens its slot. A KMS may move, and a TPM's policy is kept with the slot. */
function keysOf({ keys }: Record<string, unknown>): string[] {
  return recordsOf(keys).map((key) => {
    const kind = ["static", "nodeID", "kms", "tpm"].find((name) => isRecord(key[name]));
    return stableJson([key.slot ?? 0, kind ?? null, key.static ?? null, key.lockToState ?? false]);
  });
}
