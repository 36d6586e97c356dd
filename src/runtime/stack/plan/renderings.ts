import type { NodeRequest, RenderRequest } from "../../formats/cluster/request-types";
import { patchesOfNode, renderBaseConfigs } from "../../spec/node-config";
import type { StoredConfigs } from "../../spec/node-config";
import { configSettingsOf, patchTextsOf } from "../../spec/node-plan";
import type { NodePlan } from "../../spec/node-plan";
import { stableJson } from "../../support/json";
import { selectsBy } from "../../talos/disk-traits";
import { diskLabel } from "../../talos/disks";
import type { MachineConfig } from "../../talos/machine-config";
import { COMMAND_TYPE, nameOfUrn } from "../../tools/pulumi/state";
import { throwawaySecrets } from "../../tools/talosctl/configs";
import { stashOf } from "../cluster-entries";
import { requestOf } from "../read";
import { EditShapes, once } from "./alike";
import { compareConfigs, installDiskOf, renderConfig } from "./config-edit";
import type { ConfigEdit, ConfigSource } from "./config-edit";
import type { PlanInput } from "./input";

const INSTALL = /install/i;

/** Has talosctl render what a plan needs, once for all nodes that are alike. */
export class Renderings {
  private readonly shapes = new EditShapes();
  private readonly edits = new Map<string, Promise<ConfigEdit>>();
  private readonly disks = new Map<string, Promise<MachineConfig>>();
  private bases?: Promise<StoredConfigs>;

  constructor(private readonly input: PlanInput) {}

  editOf(last: NodeRequest, node: NodePlan): Promise<ConfigEdit> {
    const { talosctl } = this.input;
    const key = this.shapes.keyOfEdit(last, { base: node.role, patches: patchesOfNode(node) });
    return once(this.edits, node.talosVersion + key, async () =>
      compareConfigs(talosctl, [last, await this.sourceOf(node)], () => node.talosVersion, { provesLayout: true }),
    );
  }

  /** A patch can name another disk than the spec does. */
  async diskOf(node: NodePlan): Promise<string> {
    const { talosctl } = this.input;
    const disk = node.installDisk;
    if (!node.patches.some(({ text }) => INSTALL.test(text))) return diskLabel(disk);
    const texts = patchTextsOf(node);
    const config = await once(this.disks, node.role + this.shapes.keyOf(texts, texts, INSTALL), async () =>
      renderConfig(talosctl, await this.sourceOf(node)),
    );
    const isByTraits = typeof disk !== "string" && selectsBy(config, disk);
    return isByTraits ? diskLabel(disk) : installDiskOf(config, talosctl.masker.mask);
  }

  private async sourceOf(node: NodePlan): Promise<ConfigSource> {
    return { base: (await (this.bases ??= this.readBases()))[node.role], patches: patchesOfNode(node) };
  }

  /**
   * The base configs. The stored ones are used until their settings change, even if another talosctl would render
   * others.
   */
  private async readBases(): Promise<StoredConfigs> {
    const { talosctl, spec, bundle, resources, entries, state } = this.input;
    const settings = configSettingsOf(spec);
    const stash = entries.component && stashOf(resources, entries.component.urn, "config");
    const command = resources.find(
      ({ type, parent, urn }) =>
        stash && type === COMMAND_TYPE && parent === stash.parent && nameOfUrn(urn) === nameOfUrn(stash.urn),
    );
    if (command && stableJson(requestOf<RenderRequest>(command, state).settings) === stableJson(settings))
      return JSON.parse(state.get(command.urn)!.stdout as string) as StoredConfigs;
    return renderBaseConfigs(talosctl, bundle ?? (await throwawaySecrets(talosctl, spec.contract)), settings);
  }
}
