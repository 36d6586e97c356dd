// The two parts of the proof that ask the nodes. A clean preview of entries that we wrote ourselves would prove little.
import { type Drift, findDrift } from "../runtime/features/inspect/drift";
import type { NodePlan } from "../runtime/spec/node-plan";
import { hasConfig } from "../runtime/stack/read";
import type { StackCluster } from "../runtime/stack/stack-cluster";
import type { MachineIdentity } from "../runtime/talos/machine-identity";
import { identityAmong } from "../runtime/tools/talosctl/machine-facts";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";

export interface NodeFindings {
  /** What `talos-stack diff` would find, apart from the configs. */
  readonly drift: readonly string[];
  readonly renderings: readonly string[];
  /** By address. */
  readonly identities: ReadonlyMap<string, MachineIdentity>;
}

/** `cluster` is the converted one. `without` names workers that are known not to be the stack's. */
export async function checkNodes(
  talosctl: Talosctl,
  cluster: StackCluster,
  planned: readonly NodePlan[],
  without: readonly string[],
) {
  // The new entries say that each node runs the spec's image, and the next upgrade would drop what that image lacks.
  const nodes = cluster.nodes.filter(hasConfig).map((node) => {
    const { talosVersion: version, installerImage: image } = planned.find(({ name }) => name === node.route.name)!;
    return { ...node, talos: { version, image } };
  });
  const found = await findDrift(talosctl, cluster, { nodes }, { pathsOnly: true });
  return findingsIn(found, without);
}

function findingsIn({ nodes, owed, unknown, strays, surveyed }: Drift, without: readonly string[]): NodeFindings {
  const foreign = strays.filter(
    ({ kind, name, address = "" }) => kind === "etcd-member" || !(without.includes(name) || without.includes(address)),
  );
  const drift = [
    ...nodes.flatMap(({ name, state, reason, versions }) => [
      ...(state === "matches" || state === "differs" ? [] : [`${name} could not be compared: ${reason ?? state}`]),
      ...versions.map(({ of, live, wanted }) => `${name} runs ${of} ${live}, and the spec has ${wanted}`),
    ]),
    ...owed.map(({ subject, text }) => `${subject} ${text}`),
    ...unknown.map(({ subject, what, reason }) => `${subject}: ${what} could not be read: ${reason}`),
    ...foreign.map(({ text }) => text),
  ];
  const renderings = nodes
    .filter(({ changes }) => changes.length > 0)
    .map(
      ({ name, changes }) =>
        `${name} differs in ${changes
          .slice(0, 8)
          .map(({ path }) => path)
          .join(", ")}`,
    );
  const identities = surveyed.flatMap(({ route, answer }) =>
    answer.state === "up"
      ? [[route.address, identityAmong(answer.resources.identity, answer.resources.systeminformation)] as const]
      : [],
  );
  return { drift, renderings, identities: new Map(identities) };
}
