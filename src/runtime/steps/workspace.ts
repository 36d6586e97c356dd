import type { Request } from "../formats/request";
import { exportStack } from "../tools/pulumi/cli";
import { resourcesOf } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import type { TalosctlBinary } from "../tools/talosctl/binary";
import type { Handler } from "./handler";

/** What an inline program cannot find out by itself. It is never stored, and its secrets stay encrypted. */
export interface InlineWorkspace {
  readonly directory: string;
  readonly talosctl: TalosctlBinary;
  readonly resources: StateResource[];
  /** The environment variables that name them. */
  readonly planFiles: Record<string, string | undefined>;
}

export const handleWorkspace: Handler<Request> = async ({ stack }, { talosctl }) => {
  const resources = resourcesOf(await exportStack(stack));
  const { TALOS_STACK_PLAN, TALOS_STACK_SAVE_PLAN } = process.env;
  const planFiles = { TALOS_STACK_PLAN, TALOS_STACK_SAVE_PLAN };
  return JSON.stringify({
    directory: process.cwd(),
    talosctl: talosctl.binary,
    resources,
    planFiles,
  } satisfies InlineWorkspace);
};
