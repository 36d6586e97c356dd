import { parse, stringify } from "yaml";
import { unsupportedPair } from "../runtime/spec/checks";
import { checkSpecText } from "../runtime/spec/load";
import { configSettingsOf, type NodePlan, planNodes } from "../runtime/spec/node-plan";
import { isEmptyPatch } from "../runtime/spec/patches";
import type { Spec } from "../runtime/spec/schema";
import { InputError, ProblemsError } from "../runtime/support/errors";
import { MachineConfig } from "../runtime/talos/machine-config";
import type { Role } from "../runtime/talos/node";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import { generateConfig, patchConfig } from "../runtime/tools/talosctl/configs";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { type AdoptedNode, deriveSpecText, type SpecExtras } from "./derive-spec";

/** A spec under one contract, and its renderings. */
export interface SpecDraft {
  /** Without the phrases of `confirm`, which are not all known yet. */
  readonly specText: string;
  readonly spec: Spec;
  readonly plans: ReadonlyMap<string, NodePlan>;
  /** What talosctl generates. */
  readonly baseOf: (role: Role) => Promise<MachineConfig>;
  /** With what the spec's keys give. */
  readonly unpatched: (node: AdoptedNode) => Promise<MachineConfig>;
  /** Patches apply by their folders, and within one as they are listed. */
  readonly render: (node: AdoptedNode, patches: readonly { folder: string; text: string }[]) => Promise<MachineConfig>;
}

/** Makes drafts, and starts talosctl only once for each distinct rendering. */
export class Drafter {
  private readonly renderings = new Map<string, Promise<MachineConfig>>();

  constructor(
    private readonly talosctl: Talosctl,
    private readonly bundle: SecretsBundle,
    private readonly extras: SpecExtras,
  ) {}

  private once(inputs: unknown, render: () => Promise<string>): Promise<MachineConfig> {
    const key = JSON.stringify(inputs);
    if (!this.renderings.has(key))
      this.renderings.set(
        key,
        render().then((text) => new MachineConfig(text)),
      );
    return this.renderings.get(key)!;
  }

  draftOf(nodes: readonly AdoptedNode[], contract: number): SpecDraft {
    const specText = deriveSpecText(nodes, contract, this.extras);
    const pair = unsupportedPair(parse(specText) as Spec);
    const spec = checked(withPhrases(specText, pair ? [pair.phrase] : []));
    const settings = configSettingsOf(spec);
    const plans = new Map(planNodes(spec).map((plan) => [plan.name, plan]));
    const baseOf = (role: Role) =>
      this.once([settings, role], () => generateConfig(this.talosctl, this.bundle, role, settings));
    const render: SpecDraft["render"] = ({ name, role }, patches) => {
      const { pool } = spec.nodes[name]!;
      const own = ["all", role, ...(pool ? [`pool/${pool}`] : []), `node/${name}`].flatMap((folder) =>
        patches.filter((patch) => patch.folder === folder && !isEmptyPatch(patch.text)),
      );
      const texts = [...plans.get(name)!.generated, ...own.map(({ text }) => text)];
      return this.once([settings, role, texts], async () =>
        patchConfig(this.talosctl, (await baseOf(role)).text, texts),
      );
    };
    return { specText, spec, plans, baseOf, render, unpatched: (node) => render(node, []) };
  }
}

export function withPhrases(specText: string, phrases: readonly string[]): string {
  if (phrases.length === 0) return specText;
  const comment =
    "# The cluster runs with things that the checks would refuse in a new one. To see why, take a phrase out and run\n" +
    "# talos-stack validate.\n";
  return `${specText}\n${comment}${stringify({ confirm: phrases }, { lineWidth: 0 })}`;
}

export function checked(specText: string): Spec {
  try {
    return checkSpecText(specText, "cluster.yaml");
  } catch (error) {
    if (!(error instanceof ProblemsError)) throw error;
    const lines = error.problems.map(({ message, fix }) => `  ${message} ${fix}`);
    throw new InputError(
      ["The cluster cannot be written as a cluster.yaml, so nothing was written:", ...lines].join("\n"),
      { cause: error },
    );
  }
}
