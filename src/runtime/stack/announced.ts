// How a step checks that the plan announced a harm. A destroy has no program and so no plan, and must not use this.
import { clusterKey } from "../formats/cluster/records";
import { machineKeyIn } from "../formats/compat/requests";
import { covers, describeHarm, HARM_KINDS, harmPhrase } from "../formats/harms";
import type { Harm } from "../formats/harms";
import { readUpdateLog } from "../formats/update-log";
import { isConfirmed } from "../spec/confirm";
import { TalosStackError } from "../support/errors";

export interface Announced {
  /** Whether the plan or a phrase allows it. */
  readonly allows: (harm: Harm) => boolean;
  /**
   * Throws unless the harm is allowed, with the phrase that would allow it. Check a reboot before its drain, since
   * allowing the reboot allows the drain too.
   */
  readonly allow: (harm: Harm) => void;
  readonly confirmed: (phrase: string) => boolean;
  /** The file that holds `confirm`. */
  readonly place: string;
}

/** What the running update may do to a node. For a migrated program, `name` is the resource's. */
export function announcedFor(
  { stack, clusterId = "" }: { readonly stack: string; readonly clusterId?: string },
  { name, address }: { readonly name: string; readonly address: string },
): Announced {
  const log = readUpdateLog(stack);
  const cluster = clusterKey(clusterId);
  const scopes = [cluster, machineKeyIn(clusterId, address)];
  const harms = log.announced.flatMap(({ scope, harms }) => (scopes.includes(scope) ? harms : []));
  const phrases = log.phrases.find(({ scope }) => scope === cluster) ?? log.phrases.find(({ scope }) => !scope);
  const place = phrases?.place ?? "the spec";
  const confirmed = (phrase: string) => isConfirmed(phrases?.confirm, phrase);
  const allows = (harm: Harm) =>
    // Kubernetes is upgraded through one node for all.
    harms.some(({ node, kind }) => covers(kind, harm) && (node === name || kind === "kubernetes")) ||
    HARM_KINDS.some((kind) => covers(kind, harm) && confirmed(harmPhrase({ node: name, kind })));
  const allow = (kind: Harm) => {
    if (allows(kind)) return;
    const harm = { node: name, kind };
    throw new TalosStackError(
      `This update needs the ${describeHarm(harm)}, which its plan did not announce, so that was not done. ` +
        `If you mean it, add ${JSON.stringify(harmPhrase(harm))} to confirm in ${place}, and run the update again.`,
    );
  };
  return { allows, allow, confirmed, place };
}
