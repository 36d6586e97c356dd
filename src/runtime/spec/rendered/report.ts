import type { Problem } from "../../support/errors";
import type { Masker } from "../../talos/mask";
import { isWithin, touches } from "../../talos/setting-places";
import type { ConfigPath } from "../../talos/setting-places";
import { unlessConfirmed } from "../confirm";
import { emptiesOfPatch, valuesOfPatch } from "../patch-values";
import { listNames, problemIn } from "../patches";
import type { Patch } from "../patches";
import type { Spec } from "../schema";
import { addressingFindings } from "./addressing";
import { argumentFindings } from "./arguments";
import { bootFindings } from "./at-boot";
import { ciliumFindings } from "./cilium";
import type { ConfigFinding, Rendering } from "./finding";
import { firewallFindings } from "./firewall";
import { imageFindings } from "./image-needs";
import { kubernetesFindings } from "./kubernetes-configs";
import { losses } from "./losses";
import { sharedNames } from "./names";
import { addressFindings, subnetFindings } from "./network";
import { overriddenKeys } from "./spec-keys";
import { volumeFindings } from "./volumes";

const CHECKS = [
  losses,
  overriddenKeys,
  subnetFindings,
  addressFindings,
  bootFindings,
  argumentFindings,
  kubernetesFindings,
  addressingFindings,
  firewallFindings,
  imageFindings,
  volumeFindings,
  ciliumFindings,
];

function findingsIn(renderings: readonly Rendering[]): ConfigFinding[] {
  return [
    ...renderings.flatMap((rendering) =>
      CHECKS.flatMap((check) => [...check(rendering)]).map((finding) => ({ nodes: rendering.members, ...finding })),
    ),
    ...sharedNames(renderings),
  ].filter(({ nodes }) => nodes?.length !== 0);
}

/** What `confirm` must hold for these configs to pass. */
export function phrasesFor(renderings: readonly Rendering[]): string[] {
  return [...new Set(findingsIn(renderings).flatMap(({ phrase }) => phrase ?? []))];
}

/** Each finding once, with the patch and line that bring it in and the nodes that it concerns. */
export function judgeRenderings(
  spec: Spec,
  renderings: readonly Rendering[],
  masker: Masker,
): { problems: Problem[]; warnings: Problem[] } {
  const findings = findingsIn(renderings);
  const merged = new Map<string, { problem: Problem; phrase?: string; names: Set<string> }>();
  const origins = new Map<string, ReturnType<typeof originOf>>();
  for (const { nodes = [], ...finding } of findings) {
    const patches = [...new Set(nodes.flatMap((node) => node.patches))];
    const search = JSON.stringify([finding.paths, finding.value, patches.map(({ source, line }) => [source, line])]);
    if (!origins.has(search)) origins.set(search, originOf(finding, patches));
    const origin = origins.get(search);
    const show = (text: string) =>
      (origin ? [origin.patch] : patches).some(({ secret }) => secret) ? masker.mask(text) : text;
    const [message, fix] = [show(finding.message), show(finding.fix)];
    const problem = origin ? problemIn(origin.patch, origin.line, message, fix) : { message, fix };
    const key = JSON.stringify(problem);
    if (!merged.has(key))
      merged.set(key, { problem, phrase: finding.phrase && show(finding.phrase), names: new Set() });
    for (const { name } of nodes) merged.get(key)!.names.add(name);
  }
  const result = { problems: [] as Problem[], warnings: [] as Problem[] };
  for (const { problem, phrase, names } of merged.values()) {
    const named = { ...problem, message: `${listNames([...names])}: ${problem.message}` };
    if (phrase === undefined) result.warnings.push(named);
    else result.problems.push(...unlessConfirmed(spec.confirm, { ...named, phrase }));
  }
  return result;
}

/** The last patch that sets one of the paths, or deletes what holds it. */
function originOf({ paths, value }: Omit<ConfigFinding, "nodes">, patches: readonly Patch[]) {
  const isConcerned = (path: ConfigPath) =>
    paths.some((place) => touches(path.at(-1) === "$patch" ? path.slice(0, -1) : path, place));
  const among = (valuesOf: typeof valuesOfPatch) =>
    patches.flatMap((patch) =>
      valuesOf(patch.text).flatMap(({ path, text, line }) => (isConcerned(path) ? [{ patch, text, line }] : [])),
    );
  const found = among(valuesOfPatch);
  // An empty mapping above one of the paths, such as `cluster: {}`, sets nothing there.
  const emptiesWithin = (patch: string) =>
    emptiesOfPatch(patch).filter(({ path }) => paths.some((place) => isWithin(path, place)));
  return found.findLast(({ text }) => text === value) ?? found.at(-1) ?? among(emptiesWithin).at(-1);
}
