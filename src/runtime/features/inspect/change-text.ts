import { isIP } from "node:net";
import { diffArrays } from "diff";
import { stringify } from "yaml";
import { isRecord } from "../../support/json";
import type { ConfigChange, MachineConfig } from "../../talos/machine-config";
import { MASK } from "../../talos/mask";
import { isCredentialPath } from "../../talos/credential-places";
import type { Masker } from "../../talos/mask";
import { isAt } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";

const WITHHELD = "[withheld]";

/** Settings whose text is a name, an address or a version, whoever set it. */
const HARMLESS: readonly SettingName[] = [
  "machineType",
  "clusterName",
  "endpoint",
  "machineSans",
  "apiServerSans",
  "dnsDomain",
  "cniName",
  "installDiskPath",
  "installDiskSelector",
  "installDiskExpression",
  "sysctls",
  "sysfs",
  "time",
  "nodeLabels",
  "nodeTaints",
  "nodeSubnets",
  "talosApiAccess",
  "kubePrism",
  "addressOrder",
  "automaticHostname",
  "resolver",
  "searchDomains",
];
/** In these, only the names are. */
const NAMED: readonly SettingName[] = ["links", "vips", "kernelModules"];
const HARMLESS_KEY = /^(image|hostname|interface|link|apiVersion|kind)$/;
const MEASURE = /^(true|false|yes|no|on|off|\d{1,5}|(\d+(\.\d+)?(ms|s|m|h|%|[KMGT]i?B?))+|v\d+\.\d+\.\d+|)$/;
const CONTEXT_LINES = 2;

/** Writes changes for a terminal. */
export class ChangeText {
  private readonly declared = new Set<string>();

  constructor(
    private readonly masker: Masker,
    wanted: MachineConfig,
  ) {
    mapScalars(wanted.tree, [], (value) =>
      String(value)
        .split("\n")
        .forEach((line) => this.declared.add(line.trim())),
    );
  }

  /** Lines that start with `-` for the node's value, `+` for the wanted one, or a space for what both have. */
  linesOf({ path, before, after }: ConfigChange): string[] {
    const wanted = this.show(after, path, () => true);
    // If the wanted value is a secret, the node's former value was probably one too.
    const wasSecret = !isRecord(after) && !Array.isArray(after) && wanted.some((line) => line.includes(MASK));
    const live = this.show(
      before,
      path,
      (line, at) => !wasSecret && (this.declared.has(line.trim()) || isHarmless(line, at)),
    );
    const parts = diffArrays(live, wanted);
    if (parts.every(({ added, removed }) => !added && !removed)) return ["  (a secret value differs)"];
    return parts.flatMap(({ added, removed, value: lines }, index) => {
      if (added || removed) return lines.map((line) => `${added ? "+" : "-"} ${line}`);
      const head = index === 0 ? [] : lines.slice(0, CONTEXT_LINES);
      const tail = index === parts.length - 1 ? [] : lines.slice(-CONTEXT_LINES);
      const shown = head.length + tail.length + 1 < lines.length ? [...head, "...", ...tail] : lines;
      return shown.map((line) => `  ${line}`);
    });
  }

  /** Nothing marks a value that only the node has as secret or not, so it is shown only where it cannot be one. */
  private show(value: unknown, path: readonly string[], mayShow: (line: string, path: readonly string[]) => boolean) {
    if (value === undefined || value === null) return [];
    const safe = mapScalars(value, path, (scalar, at) => {
      if (scalar === "" || scalar === null) return scalar;
      if (isCredentialPath(at)) return MASK;
      const lines = this.masker.maskValue(String(scalar), at).split("\n");
      const text = lines.map((line) => (line.trim() === MASK || mayShow(line, at) ? line : WITHHELD)).join("\n");
      return text === String(scalar) ? scalar : text;
    });
    const text = stringify(safe, { lineWidth: 0, aliasDuplicateObjects: false, blockQuote: "literal" });
    return text
      .replace(/"(\[(secret|withheld)\])"/g, "$1")
      .trimEnd()
      .split("\n");
  }
}

function isHarmless(text: string, path: readonly string[]): boolean {
  const key = path.at(-1) ?? "";
  const isHarmlessPlace = isAt(path, ...HARMLESS) || HARMLESS_KEY.test(key) || (key === "name" && isAt(path, ...NAMED));
  return isHarmlessPlace || MEASURE.test(text) || isIP(text.replace(/\/\d+$/, "")) !== 0;
}

type Scalar = string | number | boolean | null;

function mapScalars(
  value: unknown,
  path: readonly string[],
  map: (value: Scalar, path: readonly string[]) => unknown,
): unknown {
  if (Array.isArray(value)) return value.map((item) => mapScalars(item, path, map));
  if (!isRecord(value)) return map(value as Scalar, path);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapScalars(item, [...path, key], map)]));
}
