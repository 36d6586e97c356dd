import { render } from "../project/templates";
import type { Declaration } from "./declarations";
import type { PreparedStack } from "./prepare-stack";

export const GUIDE_FILE = "CONVERT.md";
export const GUIDE_MARKER = "<!-- Written by create-talos-stack convert";

const DELETE = "Delete it.";

function adviceOnSecrets(stacks: readonly PreparedStack[], passesSecrets: boolean): string {
  if (!stacks.some(({ hasOwnSecrets }) => hasOwnSecrets))
    return "Keep it, since the TalosCluster does not take its keys.";
  const own = passesSecrets
    ? "Keep it, and pass it to the TalosCluster."
    : "Delete it. If something else needs its `machineSecrets`, keep it, and pass it to the TalosCluster as `secrets`.";
  const others = [...new Set(stacks.flatMap(({ otherSecrets }) => otherSecrets))];
  return others.length > 0 ? `${own} Leave ${others.join(", ")} alone, whose keys are not this cluster's.` : own;
}

function adviceOn(name: string, hasUserData: boolean, onSecrets: string): string {
  const advice: Record<string, string> = {
    "machine.Secrets": onSecrets,
    "machine.getConfiguration": hasUserData
      ? "Where a machine takes it as user data, keep it, and give it the versions below. Otherwise delete it."
      : DELETE,
    "cluster.Kubeconfig": "Delete it, and use `cluster.kubeconfig` or `cluster.kubernetesClientConfiguration`.",
    "cluster.getKubeconfig": "Delete it, and use `cluster.kubeconfig` or `cluster.kubernetesClientConfiguration`.",
    "cluster.getHealth": "Delete it, or keep it with `cluster.clientConfiguration`.",
    "client.getConfiguration": "Keep it, so that its text stays the same, and give it `cluster.clientConfiguration`.",
    "imagefactory.Schematic": "Keep it if a disk image or a stack output uses it. Otherwise delete it.",
  };
  return advice[name] ?? DELETE;
}

/** The edit that is left to the operator. `strangers` are files that lie where patches apply by themselves. */
export function guideText(
  stacks: readonly PreparedStack[],
  declarations: readonly Declaration[],
  strangers: readonly string[],
): string {
  const all = (key: "dependsOn" | "unignored" | "children") => [...new Set(stacks.flatMap((stack) => stack[key]))];
  const hasUserData = stacks.some((stack) => stack.hasUserData);
  const passesSecrets = stacks.some((stack) => stack.hasUserData && stack.hasOwnSecrets);
  const onSecrets = adviceOnSecrets(stacks, passesSecrets);
  return render("conversion/CONVERT.md", {
    stacks,
    hasUserData,
    passesSecrets,
    hasFromCode: stacks.some(({ fromCode }) => fromCode.length > 0),
    declarations: declarations.map((found) => ({ ...found, advice: adviceOn(found.name, hasUserData, onSecrets) })),
    dependsOn: all("dependsOn"),
    unignored: all("unignored"),
    children: all("children"),
    strangers,
  });
}
