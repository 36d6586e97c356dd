// Every change to a node is a talosctl call, so no operation of either API can make one that goes unreported.
import type { Argument } from "../../support/process";
import type { Attempt } from "../../support/step-log";
import { tagOf } from "../../talos/image-names";

export const APPLIED = "config applied";
export const STAGED = "config staged";
export const REBOOTED = "rebooted";

/** What a call asked of a node. Undefined for a read, and for a call that was refused or never arrived. */
export function attemptOf(
  node: string,
  args: readonly Argument[],
  { code, stderr }: { code: number | null; stderr: string },
): Attempt | undefined {
  const words = args.filter((argument) => typeof argument === "string");
  const flag = (name: string) => words.find((word) => word.startsWith(`--${name}=`))?.slice(name.length + 3);
  const attempt = (request: string, outcome: string, subject = node) => ({ subject, request, outcome });
  // A node that goes down can drop the connection before it answers.
  const wasCutOff = /code = (Unavailable|DeadlineExceeded|Canceled)|no answer within/.test(stderr);
  const mayHaveArrived = code === 0 || (wasCutOff && !/while dialing/.test(stderr));
  // Talos takes back a config that it only tries.
  if (words.includes("--dry-run") || flag("mode") === "try") return undefined;
  // It changes one component after another, so even a failure may have changed some.
  if (words[0] === "upgrade-k8s")
    return attempt("an upgrade-k8s", `components and manifests brought to ${flag("to")}`, "Kubernetes");
  if (!mayHaveArrived) return undefined;
  switch (words[0]) {
    case "apply-config":
      if (words.includes("--insecure")) return attempt("its first config", "given its first config");
      return words.includes("staged") ? attempt("a config for its next boot", STAGED) : attempt("a config", APPLIED);
    case "reboot":
      return attempt("a reboot", REBOOTED);
    case "upgrade":
      // The same request also takes a node back to an older release.
      return attempt("an upgrade", `switched to ${tagOf(flag("image") ?? "") ?? flag("image")} and ${REBOOTED}`);
    case "shutdown":
      return attempt("a shutdown", "shut down");
    case "reset":
      return attempt("a reset", "wiped");
    case "bootstrap":
      return attempt("a bootstrap", "bootstrapped etcd");
    default:
      return undefined;
  }
}
