import { messageOf } from "../runtime/support/errors";
import { KubernetesApi } from "../runtime/tools/kubernetes/api";
import type { NodeClient } from "../runtime/tools/talosctl/node-client";

const CONTROLLERS = [
  ["tuppr", "TalosUpgrade", "/apis/tuppr.home-operations.com/v1alpha1/talosupgrades"],
  ["tuppr", "KubernetesUpgrade", "/apis/tuppr.home-operations.com/v1alpha1/kubernetesupgrades"],
  ["system-upgrade-controller", "Plan", "/apis/upgrade.cattle.io/v1/plans"],
] as const;

/** Notes on controllers in the cluster that upgrade it too, and would undo the spec's versions or race with an update. */
export async function upgradeControllerNotes(controlPlane: NodeClient): Promise<string[]> {
  try {
    const api = KubernetesApi.fromKubeconfig(await controlPlane.kubeconfig());
    return await notesFrom(api);
  } catch (error) {
    return [`Whether an upgrade controller in the cluster also owns the versions is unknown: ${messageOf(error)}`];
  }
}

export async function notesFrom(api: Pick<KubernetesApi, "call">): Promise<string[]> {
  const notes = CONTROLLERS.map(async ([controller, kind, path]) => {
    const { status, data, message } = await api.call<{ items?: { metadata: { name: string } }[] }>("GET", path);
    if (status !== 200 && status !== 404) throw new Error(`GET ${path} gave ${status}: ${message}`);
    const names = (data?.items ?? []).map(({ metadata }) => metadata.name);
    if (names.length === 0) return [];
    return (
      `${controller} also upgrades this cluster, through ${kind} ${names.join(", ")}. Only one can own the versions: ` +
      "delete that before you change one in the spec, or an update and the controller undo each other's work."
    );
  });
  return (await Promise.all(notes)).flat();
}
