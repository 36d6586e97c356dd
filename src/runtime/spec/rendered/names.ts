// Talos keeps only a hostname's first label: for the etcd member always, and for the Node unless it registers with its FQDN.
import type { MachineConfig } from "../../talos/machine-config";
import { isWithin, placesOf, placesOfKey } from "../../talos/setting-places";
import type { NodePlan } from "../node-plan";
import { oncePerText, valuesOfPatch } from "../patch-values";
import { valueFor } from "./finding";
import type { ConfigFinding, Rendering } from "./finding";

const NAME_PATHS = [...placesOf("hostname"), ...placesOfKey("kubeletArgs", "hostname-override")];

const hostnameOf = (config: MachineConfig) => config.textOf("hostname");
const firstLabel = (hostname: string) => hostname.split(".")[0]!.toLowerCase().replaceAll("_", "-");

const namesInPatch = oncePerText((patch) =>
  patch.includes("hostname")
    ? valuesOfPatch(patch).flatMap(({ path, text }) =>
        NAME_PATHS.some((place) => isWithin(path, place)) ? firstLabel(text) : [],
      )
    : [],
);

/** Those of `others` that may have the name of one of `nodes`, as far as can be told without rendering them. */
export function namesakes(nodes: readonly NodePlan[], others: readonly NodePlan[]): NodePlan[] {
  const possibleNames = ({ name, hostname = name, patches }: NodePlan) => [
    firstLabel(hostname),
    ...patches.flatMap(({ text }) => namesInPatch(text)),
  ];
  const taken = new Set(nodes.flatMap(possibleNames));
  return others.filter((other) => possibleNames(other).some((name) => taken.has(name)));
}

export function* sharedNames(renderings: readonly Rendering[]): Iterable<ConfigFinding> {
  const holders = new Map<string, { node: NodePlan; hostname: string; isPatched: boolean }[]>();
  const hold = (name: string, holder: { node: NodePlan; hostname: string; isPatched: boolean }) =>
    holders.get(name)?.push(holder) ?? holders.set(name, [holder]);
  for (const rendering of renderings) {
    const { members, unpatched, config } = rendering;
    const patched = hostnameOf(config) === hostnameOf(unpatched) ? undefined : hostnameOf(config);
    const override = config.map("kubeletArgs")["hostname-override"];
    // With no hostname in its config, a node's name in the spec is the one that it has in Kubernetes.
    const keepsDomain = hostnameOf(config) === undefined || config.get("registerWithFqdn") === true;
    for (const node of members) {
      const own = (value: string) => valueFor(rendering, node, value);
      const hostname = patched === undefined ? (node.hostname ?? node.name) : own(patched);
      const registered = typeof override === "string" ? own(override) : keepsDomain ? hostname : firstLabel(hostname);
      hold(`Node ${registered.toLowerCase()}`, { node, hostname, isPatched: (patched ?? override) !== undefined });
      if (node.role === "controlplane")
        hold(`etcd member ${firstLabel(hostname)}`, { node, hostname, isPatched: patched !== undefined });
    }
  }
  const reported = new Set<string>();
  for (const [held, group] of holders) {
    const name = held.slice(held.lastIndexOf(" ") + 1);
    if (group.length < 2 || reported.has(name)) continue;
    reported.add(name);
    const isPatched = group.some((holder) => holder.isPatched);
    const example = group.findLast(({ hostname }) => hostname.includes("."))?.hostname.replaceAll(".", "-");
    yield {
      paths: isPatched ? NAME_PATHS : [],
      nodes: group.map(({ node }) => node),
      message: `These would be one and the same ${held}${example ? ", since Talos keeps only a hostname's first label" : ""}.`,
      fix: isPatched
        ? "Take the hostname out of the patch. It is the node's name, or its hostname key, in the spec."
        : `Give each a first label of its own, such as with hostname: ${example}.`,
      phrase: `share hostname ${name}`,
    };
  }
}
