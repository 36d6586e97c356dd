import type { ReleaseRequest } from "../../formats/cluster/releases";
import { valuesOfPatch } from "../../spec/patch-values";
import type { Patch } from "../../spec/patches";
import { idOf } from "../../spec/releases/release-plan";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import { stableJson } from "../../support/json";
import { requestOf } from "../read";
import { actionOf, oneLine } from "./config-edit";
import { releaseEntries } from "./due";
import { isUnknownAt } from "./input";
import type { PlanInput } from "./input";
import { leavingOf } from "./plan";
import type { ReleaseAction } from "./plan";

/** Each changed key either upgrades a release, or is among the `settings` that Helm never sees. */
export function planReleases(input: PlanInput): { releases: ReleaseAction[]; settings: string[] } {
  const entries = releaseEntries(input.resources, input.entries);
  const stored = new Map(
    [...entries].map(([id, entry]) => [id, requestOf<ReleaseRequest>(entry, input.state).release]),
  );
  const releases: ReleaseAction[] = [];
  const settings: string[] = [];
  for (const [index, release] of input.releases.entries()) {
    const name = idOf(release);
    const last = stored.get(name);
    stored.delete(name);
    const [from, to] = [last?.chart.version, release.chart.version];
    const version = to === undefined || from === to ? undefined : { from, to };
    const { mode } = release;
    if (!last) {
      releases.push({ name, action: "install", mode, version, changes: [] });
      continue;
    }
    const differing = (keysOf: (plan: ReleasePlan) => Record<string, unknown>) => {
      const [was, is] = [keysOf(last), keysOf(release)];
      return Object.keys(is).filter((key) => stableJson(was[key] ?? null) !== stableJson(is[key] ?? null));
    };
    const unknown = isUnknownAt(input, `releases/${index}`) ? ["values"] : [];
    const changes = [...new Set([...differing(deployedKeys), ...unknown])];
    const values = changes.includes("values") && unknown.length === 0 ? changedValues(last, release) : undefined;
    if (version ?? changes.length > 0)
      releases.push({ name, action: mode ? "leave" : "upgrade", mode, version, changes, values });
    settings.push(...differing(storedKeys).map((key) => `${key} of ${name}`));
  }
  for (const [name, { onRemove }] of stored) {
    const entry = entries.get(name)!;
    if (onRemove === "keep" || entry.retainOnDelete === true) releases.push({ name, action: "keep", changes: [] });
    else releases.push({ name, action: "uninstall", changes: [], ...leavingOf(entry) });
  }
  return { releases, settings };
}

/**
 * Warns that a new cluster would have no pod network. A running one is not warned about, since its Cilium may have been
 * handed over to Flux or Argo CD.
 */
export function missingCniWarnings({ spec, releases, entries }: PlanInput): string[] {
  const hasCilium = releases.some(({ name, chart }) => `${name} ${chart.reference}`.includes("cilium"));
  if (spec.cni !== "cilium" || hasCilium || entries.bootstrap) return [];
  return [
    "The CNI is cilium, but no release installs it, so no Node will be Ready until something else does. Flux and Argo CD " +
      "need it in order to start, so add Cilium as the first of the releases, with mode: once if they are to take it over.",
  ];
}

/** Undefined where a secret file differs, since even its keys may be secret. */
function changedValues(last: ReleasePlan, release: ReleasePlan): ReleaseAction["values"] {
  const sides = [last.values ?? [], release.values ?? []];
  const isSecret = ({ secret, encrypted }: Patch) => secret === true || encrypted === true;
  if (new Set(sides.map((files) => stableJson(files.filter(isSecret).map(({ text }) => text)))).size > 1)
    return undefined;
  const [was, is] = sides.map((files) => {
    const byPath = new Map<string, string>();
    for (const { path, text } of files.flatMap((file) => (isSecret(file) ? [] : valuesOfPatch(file.text))))
      byPath.set(path.join("."), `${byPath.get(path.join(".")) ?? ""}\n${text}`);
    return byPath;
  }) as [Map<string, string>, Map<string, string>];
  const paths = [...new Set([...was.keys(), ...is.keys()])].filter((path) => was.get(path) !== is.get(path));
  return paths.map((path) => ({
    path: oneLine(path),
    action: actionOf({ before: was.get(path), after: is.get(path) }),
  }));
}

function deployedKeys({ chart, values, namespaceLabels, mode }: ReleasePlan) {
  return { chart: { ...chart, version: undefined }, values: values?.map(({ text }) => text), namespaceLabels, mode };
}

function storedKeys({ probes, timeout, images, apiVersions, onFailure, onRemove }: ReleasePlan) {
  return { probes, timeout, images, apiVersions, onFailure, onRemove };
}
