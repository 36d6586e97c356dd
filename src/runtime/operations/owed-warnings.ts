// What a node has stored, and no apply can make take effect.
import { compareVersions, parseVersion } from "../support/versions";
import { withEffect } from "../talos/change-classes";
import type { ClassifiedChange } from "../talos/change-classes";
import { schematicIdOf, tagOf } from "../talos/image-names";
import { listPaths } from "../talos/machine-config";
import type { MachineConfig } from "../talos/machine-config";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { schematicAmong } from "../tools/talosctl/machine-facts";

/** The installer image is left to `warnAboutUpgrade`, since an upgrade has usually gone before. */
export function warnAboutInstall(
  cluster: Cluster,
  node: NodeClient,
  changes: readonly ClassifiedChange[],
  { installerImage }: MachineConfig,
): void {
  const waiting = withEffect(changes, "install").filter(({ after }) => after === undefined || after !== installerImage);
  for (const reason of new Set(waiting.map((change) => change.reason))) {
    const paths = listPaths(waiting.filter((change) => change.reason === reason));
    cluster.log.warn(`${node.label} stays as it is for now: ${paths} ${reason}.`);
  }
}

/** `declared` is the spec's version. Without a spec, only a change of the installer image names one. */
export async function warnAboutUpgrade(
  cluster: Cluster,
  node: NodeClient,
  { running, wanted, version }: { running: MachineConfig; wanted: MachineConfig; version: string },
  declared?: string,
): Promise<void> {
  const image = wanted.installerImage === running.installerImage ? "" : (wanted.installerImage ?? "");
  const [target = "", schematic] = [declared ?? tagOf(image), schematicIdOf(image)];
  const advice = declared
    ? "Run pulumi up without --target; if that shows no change, talos-stack diff says how to go on."
    : "A new config does not upgrade Talos. Declare a machine.Upgrade for that.";
  const warn = (found: string) => cluster.log.warn(`${node.label} ${found}, so its upgrade is still owed. ${advice}`);
  if (parseVersion(target) && compareVersions(version, target) !== 0)
    return warn(`runs Talos ${version}, not ${target}`);
  if (schematic === undefined || schematic === schematicIdOf(running.installerImage ?? "")) return;
  const extensions = await cluster.wait(`the extensions of ${node.label}`, "node", () => node.get("extensions"), node);
  if (schematicAmong(extensions) !== schematic) warn("does not run the schematic of its installer image");
}
