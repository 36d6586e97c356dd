import { managedBy, ownerOf } from "../../features/helm/hand-over";
import { InstalledRelease } from "../../features/helm/installed-release";
import { kubernetesAccess } from "../../formats/cluster/releases";
import type { ReleaseRequest } from "../../formats/cluster/releases";
import { idOf } from "../../spec/releases/release-plan";
import { decideReleaseDelete } from "../../stack/deletes/decisions";
import { messageOf, TalosStackError } from "../../support/errors";
import { Helm } from "../../tools/helm";
import type { CommandContext } from "../handler";

export async function removeRelease(request: ReleaseRequest, { log, talosctl, roster }: CommandContext): Promise<void> {
  const { release } = request;
  const id = idOf(release);
  const decision = decideReleaseDelete(request.clusterId, id, roster);
  if (decision.action === "refuse") throw new TalosStackError(`${id} was left as it is: ${decision.reason}.`);
  if (decision.action === "leave") return log.progress(`${id} stays as it is: ${decision.reason}`);
  const byHand = `helm uninstall ${release.name} --namespace ${release.namespace}`;
  await log.step("helm", id, async () => {
    if (release.onRemove === "keep") return log.warn(`${id} keeps running. To remove it, run: ${byHand}`);
    try {
      const { api, kubeconfig } = kubernetesAccess(request);
      const owner = await ownerOf(api, release, log);
      if (owner) return log.warn(`${id} ${managedBy(owner)}, and is not uninstalled.`);
      const installed = new InstalledRelease(await Helm.open(talosctl.masker, log), kubeconfig, release);
      if ((await installed.history()).length > 0) await installed.uninstall();
      log.progress(`${id} is uninstalled`);
      log.did(id, "uninstalled");
    } catch (error) {
      throw new TalosStackError(
        `${id} could not be uninstalled: ${messageOf(error)}\n` +
          "The next up tries again. To leave it running, put it back with onRemove: keep, and remove it after an up.",
        { cause: error },
      );
    }
  });
}
