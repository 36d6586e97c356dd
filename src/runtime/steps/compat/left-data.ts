// The guard for data of machines that Pulumi deletes with no step of ours before it. It only reads.
import type { ApplyRequest, MachineRequest } from "../../formats/compat/requests";
import { isBootstrapped } from "../../operations/bootstrap";
import { howToConfirm } from "../../operations/change";
import { answerOrRefuse } from "../../operations/gates/answer";
import { dataAtRisk, erasePhrase } from "../../operations/gates/data";
import type { Doomed } from "../../operations/gates/data";
import { isEtcdServing } from "../../operations/gates/quorum";
import type { Session } from "../../operations/session";
import { patchedConfig } from "../../spec/node-config";
import { announcedFor } from "../../stack/announced";
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { MachineConfig } from "../../talos/machine-config";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { MachineAccess } from "./access";

const PATIENCE_MS = 5_000;

export interface LeftMachine {
  /** What its apply last sent. */
  readonly request: ApplyRequest;
  /** What that apply wants now, at another address. */
  readonly successor?: MachineRequest;
}

/** For machines of one cluster. `outcome` ends each refusal. */
export async function requireNoDataLeft(session: Session, left: readonly LeftMachine[], outcome: string) {
  const accessTo = (request: MachineRequest) => new MachineAccess(request, { ...session, verb: "delete" });
  const first = accessTo(left[0]!.request);
  const cluster = first.cluster(first.controlPlanes());
  const plan = announcedFor(first.request, first.node.route);
  const isOwed = ({ name }: ApplyRequest) => !plan.confirmed(erasePhrase(name));
  if (cluster.options.withoutKubernetes || !left.some(({ request }) => isOwed(request))) return;

  const found = await mapLimited(left, 8, async ({ request, successor }) => {
    const { node } = accessTo(request);
    const answers = (await node.presence(undefined, PATIENCE_MS)).state === "ours";
    // Where nothing answers any more, the machine has moved with its apply, or is being replaced because it is gone.
    const isLeft = !successor || (answers && !(await isOneMachine(node, accessTo(successor).node)));
    return isLeft ? { node, request, answers } : [];
  });
  const machines = found.flat();
  const names = machines.flatMap(({ request }) => (isOwed(request) ? request.name : []));
  if (names.length === 0) return;
  const advice = names.map(
    (name) => `If ${name} holds no data that you need, ${howToConfirm(plan, erasePhrase(name))}.`,
  );
  const refusal = [...advice, outcome].join("\n");
  const what = `the volumes of ${names.join(", ")}`;
  if (cluster.controlPlanes.length === 0)
    throw new TalosStackError(`This stack records no control plane to ask about ${what}.\n${refusal}`);

  // Kubernetes may know a machine by another address than its apply does.
  const named = async ({ node, request, answers }: (typeof machines)[number]): Promise<Doomed> =>
    answers
      ? { ...node.route, nodeName: await node.kubernetesName() }
      : {
          ...node.route,
          hostname: new MachineConfig(await patchedConfig(session.talosctl, request)).textOf("hostname"),
        };
  const risks = await answerOrRefuse(cluster, { what, timeout: "health", refusal }, async () => {
    // A cluster that was never bootstrapped has no volumes.
    if (!(await isEtcdServing(cluster.controlPlanes)) && !(await isBootstrapped(cluster.controlPlanes))) return [];
    return dataAtRisk(await cluster.kubernetes(), await mapLimited(machines, 8, named), plan);
  });
  if (risks.length > 0) throw new TalosStackError([...risks, outcome].join("\n"));
}

async function isOneMachine(...nodes: NodeClient[]): Promise<boolean> {
  const [former, present] = await Promise.all(nodes.map((node) => node.bootId().catch(() => undefined)));
  return former !== undefined && former === present;
}
