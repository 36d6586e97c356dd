import { withoutProject } from "./project";
import { shellWord } from "./shell";

/** Where the dependencies are not installed, npx would otherwise run whatever the public registry has by that name. */
export const LOCAL_NPX = "npx --no-install";

/** A command of this runtime, ready to be pasted into a shell. */
export function ownCommand(...args: string[]): string {
  return [LOCAL_NPX, "talos-stack", ...args.map(shellWord)].join(" ");
}

/** The commands that act on a stack, and of them those that take `--cluster`. */
const STACK_COMMAND =
  /(?<![\w-])talos-stack (backup|restore|(defrag|diff|status|repair|reboot|recover|resume|rotate-ca|secrets import|talosctl|talosconfig|kubeconfig))\b(?![^\n]{0,40}--stack)/g;

/** Makes each command that a message names go to this stack and cluster, and not to whichever is selected. */
export function aimCommands(text: string, { stack, cluster }: { stack: string; cluster?: string }): string {
  const flags = (takesCluster: boolean) =>
    ` --stack ${shellWord(withoutProject(stack))}${cluster && takesCluster ? ` --cluster ${shellWord(cluster)}` : ""}`;
  return text.replace(
    STACK_COMMAND,
    (command, _, takesCluster?: string) => command + flags(takesCluster !== undefined),
  );
}
