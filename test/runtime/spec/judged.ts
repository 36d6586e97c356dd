import YAML from "yaml";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { renderBaseConfigs } from "../../../src/runtime/spec/node-config";
import { configSettingsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { judgeRenderings } from "../../../src/runtime/spec/rendered/report";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { patchConfig, throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { talosctl } from "./checked-project";

export interface Judged {
  contract?: number;
  /** Keys of the spec, in YAML. */
  spec?: string;
  /** The node that gets the patches. */
  node?: string;
}

const SPEC = `version: 1
name: lab
endpoint: https://192.0.2.10:6443
talosVersion: v1.14.1
kubernetesVersion: v1.34.3
nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  cp-2: { role: controlplane, address: 192.0.2.12 }
  w-1: { role: worker, address: 198.51.100.21 }`;

let bundle;
const made = new Map();
const once = (key, make) => made.get(key) ?? made.set(key, make()).get(key);

/** Patches are separated by `|`, and `Kind key: value, …` is short for a document. */
export const patchesIn = (text: string): string[] =>
  text
    .split(" | ")
    .filter(Boolean)
    .map((patch) => {
      const [, kind, body] = /^([A-Z]\w+) (.*)/s.exec(patch) ?? [];
      return kind ? `{ apiVersion: v1alpha1, kind: ${kind}, ${body} }` : patch;
    });

/** One node's config before and after the patches, for one start of talosctl. */
export async function rendered(
  patches: string | string[],
  { contract = 13, spec: more = "", node: name = "cp-1" }: Judged = {},
) {
  const data = { ...YAML.parse(SPEC), contract: `v1.${contract}`, ...YAML.parse(more) };
  const texts = Array.isArray(patches) ? patches : patchesIn(patches);
  data.nodes[name].patches = texts.map((text, index) => ({ text, source: `${index + 1}.yaml` }));
  const { spec, findings } = inspectSpec(data);
  if (!spec) throw new Error(JSON.stringify(findings));
  const node = planNodes(spec).find((plan) => plan.name === name);
  const settings = configSettingsOf(spec);
  const secrets = await (bundle ??= throwawaySecrets(talosctl, "v1.12"));
  const base = (await once(JSON.stringify(settings), () => renderBaseConfigs(talosctl, secrets, settings)))[node.role];
  const unpatched = await once(base + node.generated, () => patchConfig(talosctl, base, node.generated));
  const config = new MachineConfig(await patchConfig(talosctl, unpatched, texts));
  return { spec, node, members: [node], unpatched: new MachineConfig(unpatched), config };
}

/** Each finding as `refused FILE …` or `warned FILE …`. */
export async function judged(patches: string, options: Judged = {}): Promise<string[]> {
  const rendering = await rendered(patches, options);
  const { problems, warnings } = judgeRenderings(rendering.spec, [rendering], talosctl.masker);
  const lines = (list, verdict) =>
    list.map(({ file, message, fix }) => `${verdict} ${file ?? "spec"} ${message} ${fix}`);
  return [...lines(problems, "refused"), ...lines(warnings, "warned")];
}
