import { installDiskSchema } from "../runtime/spec/disk-schema";
import { isRecord, stableJson, tryParseJson } from "../runtime/support/json";
import { expressionOf, installSectionOf, pathInExpression } from "../runtime/talos/disk-traits";
import { type DiskTraits, SIZE_UNITS } from "../runtime/talos/disks";
import type { MachineConfig } from "../runtime/talos/machine-config";

/**
 * The spec's installDisk for a config. A selector is taken only if the key generates that very selector: otherwise a
 * patch would override the key, and an edit of it would choose no other disk.
 */
export function diskOf(config: MachineConfig): string | DiskTraits | undefined {
  const match = config.textOf("installDiskExpression");
  const selector = config.get("installDiskSelector");
  const valid = (candidate: unknown) => installDiskSchema.safeParse(candidate).data;
  if (match !== undefined) {
    const disk = valid(pathInExpression(match) ?? traitsOfExpression(match));
    return disk && expressionOf(disk) === match ? disk : undefined;
  }
  const traits = isRecord(selector) ? valid(traitsOfSelector(selector)) : undefined;
  if (traits && stableJson(installSectionOf(traits)) === stableJson({ diskSelector: selector })) return traits;
  const path = config.textOf("installDiskPath");
  return valid(path) === path ? path : undefined;
}

function traitsOfSelector({ model, serial, wwid, size, type }: Record<string, unknown>): object {
  const [, bound, amount = ""] = /^([<>])= ?(.*)$/.exec(String(size)) ?? [];
  const transport = type === "sd" ? "mmc" : type;
  const traits = {
    model,
    serial,
    wwid,
    transport,
    ...(bound && { [bound === ">" ? "minSize" : "maxSize"]: withUnit(amount) }),
  };
  return Object.fromEntries(Object.entries(traits).filter(([, value]) => value !== undefined));
}

function traitsOfExpression(match: string): object {
  const entries = match.split(" && ").flatMap((term): [string, unknown][] => {
    const [, pattern, key] = /^glob\((".*"), disk\.(\w+)\)$/.exec(term) ?? [];
    const [, bound, bytes] = /^disk\.size ([<>])= (\d+)u$/.exec(term) ?? [];
    const transport = /^disk\.transport == "(.*)"$/.exec(term)?.[1];
    if (key) return [[key, tryParseJson(pattern!)]];
    if (bound) return [[bound === ">" ? "minSize" : "maxSize", withUnit(bytes!)]];
    return transport ? [["transport", transport]] : [];
  });
  return Object.fromEntries(entries);
}

function withUnit(amount: string): string {
  const units = Object.entries(SIZE_UNITS).toSorted(([, a], [, b]) => b - a);
  const [unit, factor] = units.find(([, bytes]) => Number(amount) % bytes === 0) ?? [];
  return unit ? `${Number(amount) / factor!}${unit}` : amount;
}
