// What the schema cannot say of a probe, since CEL's parser loads only when a probe needs it.
import * as z from "zod";
import { ProblemsError } from "../support/errors";
import { problemsOf } from "../support/zod-problems";
import type { Finding, KeyPath } from "../support/zod-problems";
import { rolloutRulesOf } from "../talos/rollout-rules";
import type { RolloutRules } from "../talos/rollout-rules";
import type { Settings } from "../talos/settings";
import { SETTINGS_FILE } from "../talos/talosctl-pin";
import type { Probe } from "../tools/kubernetes/probes";
import { probeSchema } from "./probe-schema";
import type { Spec } from "./schema";

async function expressionFindings(path: KeyPath, probes: readonly Probe[] = []): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const [index, { expr }] of probes.entries()) {
    const fault = expr && (await (await import("../tools/kubernetes/resource-probe.js")).expressionFault(expr));
    const fix = 'Use CEL over object and status, such as status.phase == "Ready".';
    if (fault) findings.push({ path: [...path, index, "expr"], message: `The probe's expression ${fault}.`, fix });
  }
  return findings;
}

export async function probeFindings({ probes, pools, releases }: Spec): Promise<Finding[]> {
  const lists = [
    expressionFindings(["probes"], probes),
    ...Object.entries(pools).map(([name, pool]) => expressionFindings(["pools", name, "probes"], pool.probes)),
    ...releases.map((release, index) => expressionFindings(["releases", index, "probes"], release.probes)),
  ];
  return (await Promise.all(lists)).flat();
}

export interface MigratedGates extends RolloutRules {
  readonly probes?: readonly Probe[];
  readonly storageTimeout?: string;
}

const listedProbes = z.object({ probes: z.array(probeSchema).optional() });

/** What talos-stack.json says of a migrated program's rollouts. */
export function migratedGatesOf(settings: Settings): MigratedGates {
  const { data, error } = listedProbes.safeParse(settings, { reportInput: true });
  if (error) throw inSettings(problemsOf(error, listedProbes));
  return { ...rolloutRulesOf(settings), probes: data.probes, storageTimeout: settings.storageTimeout };
}

export async function requireExpressions({ probes }: MigratedGates): Promise<void> {
  const findings = await expressionFindings([], probes);
  if (findings.length > 0) throw inSettings(findings);
}

const inSettings = (findings: readonly Finding[]) =>
  new ProblemsError(findings.map(({ message, fix }) => ({ file: SETTINGS_FILE, message, fix })));
