import type { MachineConfig } from "../../talos/machine-config";
import type { ConfigPath } from "../../talos/setting-places";
import type { NodePlan } from "../node-plan";
import type { Spec } from "../schema";

/** One config, which stands for all the nodes that have its role and patches. */
export interface Rendering {
  readonly spec: Spec;
  /** The node that it was rendered for: the only member, or a stand-in for several. */
  readonly node: NodePlan;
  readonly members: readonly NodePlan[];
  /** With the spec's own settings, and none of the operator's patches. */
  readonly unpatched: MachineConfig;
  readonly config: MachineConfig;
}

/** Something wrong with a config that talosctl calls valid. */
export interface ConfigFinding {
  /** By which to find the patch that brought it in. */
  readonly paths: readonly ConfigPath[];
  /** Tells that patch from others that set the same path. */
  readonly value?: string;
  /** By default, all members. */
  readonly nodes?: readonly NodePlan[];
  readonly message: string;
  readonly fix: string;
  /** Makes it a refusal, which this phrase in `confirm` lets through. Without one it is a warning. */
  readonly phrase?: string;
}

/** A value of the config as a member has it, whose templates were filled with its own name and addresses. */
export function valueFor({ node }: Pick<Rendering, "node">, member: NodePlan, value: string): string {
  const own = node.patches.map(
    ({ filled }, at) => filled && member.patches[at]!.filled!.texts[filled.texts.indexOf(value)],
  );
  return own.findLast((text) => text !== undefined) ?? value;
}
