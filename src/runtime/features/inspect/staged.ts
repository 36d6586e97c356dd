import type { NodeRequest } from "../../formats/cluster/request-types";
import { routeOfMachine } from "../../formats/compat/requests";
import type { ApplyRequest } from "../../formats/compat/requests";
import { decodeRequest } from "../../formats/packed-request";
import { withPatchesOfProgram } from "../../stack/patch-texts";
import { patchedConfig, renderNodeConfig } from "../../spec/node-config";
import { mapLimited } from "../../support/concurrency";
import type { ReportEntry } from "../../support/run-report";
import { shellWord } from "../../support/shell";
import { classifyChanges, withEffect } from "../../talos/change-classes";
import { MachineConfig } from "../../talos/machine-config";
import { DAY_MS } from "../../talos/pki/certificate";
import { issueTalosAdmin } from "../../talos/pki/credentials";
import { comparableConfigs } from "../../tools/talosctl/live-configs";
import type { LiveConfigs } from "../../tools/talosctl/live-configs";
import { configsAmong, NodeClient } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { surveyNodes } from "./survey";

/**
 * Whether a node's next boot brings another config than it runs. Talos before 1.10 does not show that config, so
 * there `staged` renders the one that the stack says it staged, if any.
 */
export async function waitsForBoot(
  talosctl: Talosctl,
  { running, nextBoot }: LiveConfigs,
  staged?: () => Promise<string>,
): Promise<boolean> {
  const next = nextBoot ?? (await staged?.()) ?? running;
  if (next === running) return false;
  const wanted = new MachineConfig(next);
  const live = await comparableConfigs(talosctl, { running }, wanted);
  return new MachineConfig(live.running).changesTo(wanted).length > 0;
}

/** Asks the nodes of these requests, of either API, whether their staged configs have come into effect. */
export async function stagedAmong(
  talosctl: Talosctl,
  stdins: readonly string[],
  stack: string,
): Promise<ReportEntry[]> {
  const nodes = stdins.map((stdin) =>
    nodeOf(talosctl, withPatchesOfProgram(decodeRequest<NodeRequest | ApplyRequest>(stdin)!, stack)),
  );
  const repair = `talos-stack repair --stack ${shellWord(stack)}`;
  const askCluster = async (ca: string) => {
    const own = nodes.filter((node) => node.ca === ca);
    const answers = await surveyNodes(own, ["machineconfig"]);
    return mapLimited([...own.entries()], 4, async ([index, { client, render }]): Promise<ReportEntry[]> => {
      const answer = answers[index]!;
      const owed = (text: string) => [
        { kind: "owed", subject: talosctl.masker.mask(client.route.name), text } as const,
      ];
      if (answer.state === "unreachable")
        return owed("A staged config may still wait for a reboot. The node did not answer.");
      if (answer.state !== "up") return [];
      const configs = configsAmong(answer.resources.machineconfig!);
      if (!(await waitsForBoot(talosctl, configs, render))) return [];
      const [running, next] = [configs.running, configs.nextBoot ?? (await render())].map(
        (text) => new MachineConfig(text),
      );
      const breaks = withEffect(classifyChanges(running!, next!, answer.version), "breaks").length > 0;
      return owed(
        breaks
          ? "A staged change of encryption needs its volume to be wiped. Do not reboot the node, but use talosctl reset --system-labels-to-wipe"
          : `A staged config waits for a reboot. To reboot safely, run: ${repair}`,
      );
    });
  };
  return (await Promise.all([...new Set(nodes.map(({ ca }) => ca))].map(askCluster))).flat(2);
}

function nodeOf(talosctl: Talosctl, request: NodeRequest | ApplyRequest) {
  talosctl.masker.addData(request);
  if ("route" in request) {
    const client = new NodeClient(talosctl, request.route, issueTalosAdmin(request.ca, DAY_MS));
    return { ca: request.ca.crt, role: request.role, client, render: () => renderNodeConfig(talosctl, request) };
  }
  const client = new NodeClient(talosctl, routeOfMachine(request), request.credentials);
  // Its role is in a config that has not been rendered, and matters only to who forwards the calls.
  return {
    ca: request.credentials.ca,
    role: "worker" as const,
    client,
    render: () => patchedConfig(talosctl, request),
  };
}
