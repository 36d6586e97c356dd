// The guard for data of machines that Pulumi deletes with no step of ours before it. It only reads.
import type { ApplyRequest } from "../../formats/compat/requests";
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
import { MachineAccess } from "./access";

const PATIENCE_MS = 5_000;

export interface LeftMachines {
  /** What their applies last sent. All are of one cluster. */
  readonly requests: readonly ApplyRequest[];
  /** Their applies have gone to other addresses. Where nothing answers any more, the machine has moved or is gone. */
  readonly areReplaced: boolean;
  /** Ends each refusal. */
  readonly outcome: string;
}

export async function requireNoDataLeft(session: Session, { requests, areReplaced, outcome }: LeftMachines) {
  const accesses = requests.map((request) => new MachineAccess(request, { ...session, verb: "delete" }));
  const first = accesses[0]!;
  const cluster = first.cluster(first.controlPlanes());
  const plan = announcedFor(first.request, first.node.route);
  const isOwed = ({ name }: { name: string }) => !plan.confirmed(erasePhrase(name));
  if (cluster.options.withoutKubernetes || !requests.some(isOwed)) return;

  const states = await mapLimited(accesses, 8, async ({ node }) => (await node.presence(undefined, PATIENCE_MS)).state);
  const machines = accesses
    .map(({ node }, index) => ({ node, request: requests[index]!, answers: states[index] === "ours" }))
    .filter(({ answers }) => answers || !areReplaced);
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
