import { parseAllDocuments } from "yaml";
import { isRecord, sha256 } from "../../support/json";
import type { ConfigSource } from "./config-edit";

type PathAndValue = readonly [path: string, value: string];

/** Values that the checks and the classes read even where the edit leaves them alone. */
const READ_BY_CHECKS =
  /ncryption|[sS]ubnet|dnsDomain|Taints|\ntaints|\nprovisioning\n(?!diskSelector)|kubespan|KubeSpan|cni|Flannel|KubeProxy|\nproxy\ndisabled|ssuer|\nimage|\nendpoint$|NetworkRule|NetworkDefaultAction/;

/** Tells which nodes an edit changes in the same paths, so that talosctl renders one of them for all. */
export class EditShapes {
  private readonly parsed = new Map<string, PathAndValue[]>();

  /** Equal for edits that have the same changes and the same findings. */
  keyOfEdit(...sides: [before: ConfigSource, after: ConfigSource]): string {
    const [before, after] = sides.map(({ patches }) => patches.map(({ text }) => text)) as [string[], string[]];
    const rest = sides.map(({ base, patches }) => [sha256(base), patches.map(({ secret }) => (secret ? 1 : 0))]);
    return JSON.stringify([rest, this.keyOf(before, after, READ_BY_CHECKS)]);
  }

  /**
   * Equal for nodes whose patches differ only in values that the edit leaves alone, such as their hostnames. Such a
   * value is the same before and after, so it can be no part of the difference. Those at `alwaysCounts` are kept.
   */
  keyOf(before: readonly string[], after: readonly string[], alwaysCounts: RegExp): string {
    const sides = [before, after].map((patches) => patches.flatMap((text) => this.leavesOf(text)));
    const [was, is] = sides.map(valuesByPath) as [Map<string, string>, Map<string, string>];
    const counts = (path: string) => path === "" || alwaysCounts.test(path) || was.get(path) !== is.get(path);
    return sha256(JSON.stringify(sides.map((leaves) => leaves.map((leaf) => (counts(leaf[0]) ? leaf : leaf[0])))));
  }

  private leavesOf(text: string): PathAndValue[] {
    return once(this.parsed, text, () => {
      // A JSON patch can move any value to any path, so it stays whole. So does one that talosctl is left to refuse.
      const whole = [["", text] as const];
      try {
        // Values as they were typed: to Talos, 0644 is not 644.
        const documents = parseAllDocuments(text, { schema: "failsafe", merge: true, logLevel: "silent" });
        return [...documents].flatMap((document) => {
          const data: unknown = document.errors.length === 0 && document.toJS();
          return isRecord(data) ? leavesAt(JSON.stringify([data.kind, data.name]), data) : whole;
        });
      } catch {
        return whole;
      }
    });
  }
}

export function once<T>(known: Map<string, T>, key: string, make: () => T): T {
  if (!known.has(key)) known.set(key, make());
  return known.get(key)!;
}

function leavesAt(path: string, value: unknown): PathAndValue[] {
  if (!isRecord(value) || Object.keys(value).length === 0) return [[path, sha256(JSON.stringify(value))]];
  return Object.entries(value).flatMap(([key, item]) => leavesAt(`${path}\n${key}`, item));
}

function valuesByPath(leaves: readonly PathAndValue[]): Map<string, string> {
  const values = new Map<string, string>();
  for (const [path, value] of leaves) values.set(path, `${values.get(path) ?? ""} ${value}`);
  return values;
}
