import { beforeAll } from "vitest";
import YAML from "yaml";
import { stateOfSpec } from "../../../src/runtime/features/against/state-of-spec";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { renderBaseConfigs } from "../../../src/runtime/spec/node-config";
import { configSettingsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { findCluster } from "../../../src/runtime/stack/cluster-entries";
import { planChanges } from "../../../src/runtime/stack/plan/cluster";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { useTalosctl } from "../../toolchain";
import { SAMPLE } from "../spec/sample";

type Edit = (spec: ReturnType<typeof YAML.parse>) => unknown;

const stack = "organization/lab/prod";
useTalosctl();
let opened: Talosctl;
let bundle;
beforeAll(async () => {
  opened = await Talosctl.open();
  bundle = await throwawaySecrets(opened, "v1.12");
});
/** Rendering has no effects, so the tests share what talosctl has answered. */
const answers = new Map<string, ReturnType<Talosctl["call"]>>();
const bases = new Map<string, ReturnType<typeof renderBaseConfigs>>();

function specAfter(...edits: Edit[]) {
  const spec = YAML.parse(SAMPLE);
  spec.nodes["w-2"] = { role: "worker", address: "192.0.2.22" };
  for (const edit of edits) edit(spec);
  const { spec: checked, findings } = inspectSpec(spec);
  if (!checked) throw new Error(JSON.stringify(findings));
  return checked;
}

/** The entries that a finished up of the spec leaves, with nothing encrypted. */
async function stateOf(spec: ReturnType<typeof specAfter>) {
  const facts = { stack, spec, nodes: planNodes(spec), bundle };
  const key = JSON.stringify(configSettingsOf(spec));
  if (!bases.has(key)) bases.set(key, renderBaseConfigs(opened, bundle, configSettingsOf(spec)));
  return stateOfSpec(facts, await bases.get(key)!);
}

/** The plan of `edit`, for a stack of cp-1, w-1 and w-2 that was brought up with `applied`. */
export async function planOf(applied: Edit, edit: Edit, { tamper = (state) => state, unknown = [] as string[] } = {}) {
  const resources = tamper(await stateOf(specAfter(applied)));
  const [spec, talosctl] = [specAfter(applied, edit), new Talosctl(opened.binary)];
  const calls: string[] = [];
  talosctl.call = (args, options) => {
    const key = JSON.stringify(args);
    calls.push(args[0] as string);
    if (!answers.has(key)) answers.set(key, opened.call(args, options));
    return answers.get(key)!;
  };
  const result = await planChanges({
    ...{ stack, spec, bundle, resources, talosctl, unknown },
    file: "cluster.yaml",
    nodes: planNodes(spec),
    releases: spec.releases.map((release) => planRelease(release)),
    entries: findCluster(resources, bundle.cluster.id),
    state: new Map(resources.map(({ urn, outputs }) => [urn, outputs])),
  });
  const text = result.plan ? formatPlan(result.plan) : "";
  const lines = text
    .split("\n")
    .slice(1)
    .map((line) => line.trim().replace(/ {2,}/, " | "));
  const refusal = result.problems.map(({ message, fix }) => `${message} ${fix}`).join("\n");
  return { ...result, text, lines, refusal, calls };
}

export const asItIs = () => {};
export const patchAll =
  (...patches: object[]) =>
  (spec) =>
    (spec.patches = { all: patches });
