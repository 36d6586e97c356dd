import { beforeAll } from "vitest";
import YAML from "yaml";
import { bootstrapRecord, CLUSTER_TYPE, clusterKey } from "../../../src/runtime/formats/cluster/records";
import * as requests from "../../../src/runtime/formats/cluster/requests";
import { LAUNCHER } from "../../../src/runtime/formats/request";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { renderBaseConfigs } from "../../../src/runtime/spec/node-config";
import { configSettingsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { findCluster } from "../../../src/runtime/stack/cluster-entries";
import { planChanges } from "../../../src/runtime/stack/plan/cluster";
import { ownResetsOf } from "../../../src/runtime/stack/plan/machines";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { COMMAND_TYPE, STASH_TYPE } from "../../../src/runtime/tools/pulumi/state";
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
  const configs = await bases.get(key)!;
  const parent = `urn:pulumi:prod::lab::${CLUSTER_TYPE}::cluster`;
  const urnOf = (name: string, type = COMMAND_TYPE) => `urn:pulumi:prod::lab::${CLUSTER_TYPE}$${type}::cluster-${name}`;
  const command = (name: string, request: object, result: object, more = {}) => {
    const triggers = name === "upgrade" ? requests.upgradeTriggers(spec, facts.nodes) : undefined;
    const inputs = { interpreter: LAUNCHER, triggers };
    const outputs = { stdin: JSON.stringify(request), stdout: JSON.stringify(result) };
    return { urn: urnOf(name), type: COMMAND_TYPE, parent, inputs, outputs, ...more };
  };
  const common = { version: 1, cluster: clusterKey(bundle.cluster.id) };
  const nodes = facts.nodes.map((node) => {
    const request = requests.nodeRequest(facts, node, configs[node.role], 0);
    const { route, role, hostname, machine, digest } = request;
    const resets = node.onRemove === "reset" || undefined;
    const record = { ...common, kind: "node", ...route, role, hostname, machine, digest, attempt: 0, resets };
    return command(`node-${node.name}`, request, { ...record, nonce: node.name });
  });
  const { talosVersion, kubernetesVersion, contract } = spec;
  const canaries = facts.nodes.filter((node) => node.talosVersion !== talosVersion);
  const own = canaries.map((node) => [node.name, { talosVersion: node.talosVersion, kubernetesVersion }]);
  const versions = { talosVersion, kubernetesVersion, own: own.length > 0 ? Object.fromEntries(own) : undefined };
  const upgraded = { ...common, kind: "upgrade", contract, ...versions };
  return [
    { urn: parent, type: CLUSTER_TYPE, outputs: { ownResets: ownResetsOf(spec, []) } },
    command("config", requests.renderRequest(facts), configs),
    { urn: urnOf("config", STASH_TYPE), type: STASH_TYPE, parent, outputs: {} },
    command("upgrade", {}, upgraded),
    ...nodes,
    command("bootstrap", requests.bootstrapRequest(facts), JSON.parse(bootstrapRecord(bundle.cluster.id)), {
      dependencies: nodes.map(({ urn }) => urn),
    }),
    ...spec.releases.map((written) => {
      const release = planRelease(written);
      const id = `${release.namespace}/${release.name}`;
      return command(`release-${id}`, { release }, { version: 1, kind: "release", release: id });
    }),
  ];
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
