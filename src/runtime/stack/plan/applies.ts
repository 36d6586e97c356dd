// The plan of a migrated program, whose nodes are its ConfigurationApply resources.
import { REBOOT_POLICIES } from "../../formats/compat/arguments";
import { entryName, isEntry, liveEntries } from "../../formats/compat/entries";
import { recordedNodes } from "../../formats/compat/records";
import { MACHINE_VARIABLE } from "../../formats/compat/requests";
import type { ApplyRequest } from "../../formats/compat/requests";
import { withoutEmptyPatches } from "../../spec/node-config";
import { parseVersion } from "../../support/versions";
import { tagOf } from "../../talos/image-names";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import { nameOfUrn } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { applyOf, compareConfigs, installDiskOf, renderConfig } from "./config-edit";
import type { ConfigSource } from "./config-edit";
import { checkEdits } from "./edit-checks";
import { requestOf } from "./input";
import { leavingOf, nodeAction } from "./plan";
import type { Findings, NodeAction, OpenState } from "./plan";

export interface ApplyContext {
  readonly talosctl: Talosctl;
  readonly resources: readonly StateResource[];
  readonly openState: () => Promise<OpenState>;
  readonly confirm?: readonly string[];
  readonly hasSecretConfigs: boolean;
}

/** For an apply whose config, patches or address are not what the state has. */
export async function planApply(
  request: ApplyRequest,
  { talosctl, resources, openState, confirm, hasSecretConfigs }: ApplyContext,
): Promise<Findings & { action?: NodeAction }> {
  const { name, node, credentials } = request;
  const { mask } = talosctl.masker;
  const sourceOf = ({ config, patches, hidden }: ApplyRequest): ConfigSource => ({
    base: config,
    isBaseSecret: hasSecretConfigs,
    patches: withoutEmptyPatches(patches).map((text) => ({ text, secret: hidden.includes("configPatches") })),
  });
  const known = recordedNodes(liveEntries(resources, "apply"), credentials.ca).filter(
    ({ address }) => address === node,
  );
  const entry = known.find((other) => other.name === name) ?? known[0];
  if (!entry) {
    const disk = installDiskOf(await renderConfig(talosctl, sourceOf(request)), mask);
    const notes = ["that is, if it is in maintenance mode: a running node only takes the config"];
    return { action: nodeAction(name, { install: { disk }, notes }), problems: [], warnings: [] };
  }

  const last = requestOf<ApplyRequest>(await openState(), entry);
  // Nothing stores which Talos the node runs. The installer that it is given is the nearest thing.
  const edit = await compareConfigs(talosctl, [sourceOf(last), sourceOf(request)], ({ installerImage = "" }) => {
    const tag = tagOf(installerImage) ?? "";
    return parseVersion(tag) ? tag : talosctl.binary.version;
  });
  const { changes } = edit;
  const apply = applyOf(changes, REBOOT_POLICIES[request.mode]);
  const reinstall = "remove its apply with onDestroy.reset and run an up, then add it again with the patch";
  const reboot = apply === "reboot";
  // The Bootstrap may be in another stack, so a node that has a config is taken to be running.
  return {
    action: apply && nodeAction(name, { changes, apply, reboot, drain: reboot }),
    ...checkEdits(new Map([[name, edit]]), { confirm, place: SETTINGS_FILE, reinstall, mask, isRunning: true }),
  };
}

/** The applies that the program has dropped. `machines` are the `machineKey`s of those that it declares. */
export function planResets(
  resources: readonly StateResource[],
  declared: { readonly names: ReadonlySet<string>; readonly machines: ReadonlySet<string> },
): NodeAction[] {
  return resources.flatMap((entry) => {
    if (!isEntry(entry, "reset") || entry.delete) return [];
    const name = nameOfUrn(entry.urn).slice(0, -entryName("", "reset").length);
    const machine = (entry.inputs?.environment as Record<string, string> | undefined)?.[MACHINE_VARIABLE] ?? "";
    if (declared.names.has(name) || declared.machines.has(machine)) return [];
    const resets = entry.inputs?.delete !== undefined && entry.retainOnDelete !== true;
    const notes = ["leaves the program, and the machine stays as it is"];
    const reset = { remove: true, drain: declared.names.size > 0, wipe: true, ...leavingOf(entry) };
    return nodeAction(name, resets ? reset : { notes });
  });
}
