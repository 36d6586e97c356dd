import { Option } from "commander";
import type { Command } from "commander";
import type { NodeDrift } from "../features/inspect/drift";
import { ExitCode } from "../support/errors";
import { aimed } from "./aim";
import { placeOf, projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { describeFindings, describeHandedOver, repairCommand } from "./findings";
import { printJson } from "./program";
import { stackOption } from "./stack-option";

export interface IntentOptions extends PlaceOptions, ClusterFlags {
  readonly spec?: string;
  readonly applied?: boolean;
}

interface DiffOptions extends IntentOptions {
  readonly pathsOnly?: boolean;
  readonly json?: boolean;
}

/** The flags of a command that renders the nodes' configs without the program. */
export function withIntentOptions(command: Command): Command {
  return command
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--spec <file>", "the spec's file, if the program names one of its own")
    .addOption(new Option("--applied", "use what the last update sent instead of the spec").conflicts("spec"));
}

export function addDiffCommand(program: Command): void {
  withIntentOptions(program.command("diff"))
    .description(
      "show what differs from the spec or is owed; exits 3 if anything is, and 1 if something cannot be read",
    )
    .option("--paths-only", "show which settings differ, and no value")
    .option("--json", "print the result as JSON")
    .action(diff);
}

async function diff(options: DiffOptions): Promise<void> {
  const [{ openCluster }, { readDesired }, { findDrift }, { remedyFor }] = await Promise.all([
    import("../features/open-cluster.js"),
    import("../stack/desired.js"),
    import("../features/inspect/drift.js"),
    import("../features/inspect/remedy.js"),
  ]);
  const place = await placeOf(options);
  const { talosctl, cluster, resources } = await openCluster(place, options.cluster);
  const desired = await readDesired(talosctl, cluster, resources, {
    ...place,
    file: options.spec,
    applied: options.applied,
  });
  const found = await findDrift(talosctl, cluster, desired, options);
  const { nodes, owed, unknown, strays, handedOver } = found;
  const repair = repairCommand(place.stack, options.cluster);
  const { advice, command } = remedyFor(found, cluster, { stack: place.stack, repair, spec: desired.spec });
  const remedy = { advice: advice.map(aimed), command };
  const count = (state: NodeDrift["state"]) => nodes.filter((node) => node.state === state).length;
  const drifted = nodes.length - count("matches") - count("unreachable") - count("skipped");
  const drift = drifted + owed.length > 0 || strays.some(({ isDead }) => isDead || cluster.entries);
  const isIncomplete = count("unreachable") + unknown.length > 0;
  process.exitCode = isIncomplete ? ExitCode.failed : drift ? ExitCode.finding : ExitCode.done;
  const result = { drift, nodes, owed, unknown, strays, handedOver, remedy };
  if (options.json) return printJson({ version: 1, cluster: cluster.clusterName, ...result });

  const source = desired.spec ? "the spec" : "what the last up sent";
  const shown = nodes.filter(({ state }) => state !== "matches");
  // A node's own lines tell of its staged config.
  const findings = describeFindings({
    owed: owed.filter(({ kind, subject }) => kind !== "staged" || !shown.some(({ name }) => name === subject)),
    unknown,
  });
  const skips = count("skipped") > 0 ? ` ${count("skipped")} skipped.` : "";
  const lines = [
    ...shown.flatMap((node) => [...describeNode(node), ""]),
    ...(findings.length > 0 ? [...findings, ""] : []),
    ...strays.map(({ text }) => text),
    ...describeHandedOver(found),
    shown.length + findings.length === 0
      ? `Every node matches ${source} (${nodes.length} asked).`
      : `Of ${nodes.length} node(s), ${count("matches")} match ${source}, ${drifted} differ and ${count("unreachable")} could not be asked.${skips}`,
    ...(findings.length > 0 ? [`${owed.length} item(s) are owed, and ${unknown.length} unknown.`] : []),
    ...(shown.some(({ changes }) => changes.some((change) => change.lines))
      ? [`- is on the node, + is in ${source}.`]
      : []),
    ...remedy.advice,
    ...(remedy.command ? ["To bring the cluster in line:", `  ${remedy.command}`] : []),
  ];
  process.stdout.write(`${lines.join("\n")}\n`);
}

const VERSION_NAMES = { talos: "Talos", schematic: "schematic", kubernetes: "Kubernetes" };

function describeNode(node: NodeDrift): string[] {
  const { name, address, state, reason, pending, needsReboot, staged, versions, changes } = node;
  const cause = pending
    ? "the project has changed since the last up"
    : "it changed outside the project, or an up stopped halfway";
  const summary = {
    matches: "matches",
    differs: staged
      ? "has its config staged; it needs a reboot"
      : `differs, as ${cause}; ${needsReboot ? "it needs a reboot" : "no reboot is needed"}`,
    added: "is in the spec and not yet in the cluster",
    removed: "is in the cluster and not in the spec",
    misplaced: "is not the machine at that address",
    maintenance: "is in maintenance mode",
    foreign: "has a certificate that is not from this stack's CA",
    skipped: "is skipped, and was not asked",
    unreachable: `could not be asked: ${reason}`,
  }[state];
  return [
    `${name}${address && address !== name ? ` (${address})` : ""} ${summary}`,
    ...versions.map(({ of, live, wanted }) => `  runs ${VERSION_NAMES[of]} ${live}, not ${wanted}`),
    ...changes.flatMap(({ path, needsReboot: reboots, atNextBoot, lines = [] }) => [
      `  ${path}${reboots ? " (reboot)" : ""}${atNextBoot ? " (staged for its next boot)" : ""}`,
      ...lines.map((line) => `    ${line}`),
    ]),
  ];
}
