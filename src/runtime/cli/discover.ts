import type { Command } from "commander";
import type { DiscoveredMachine } from "../features/discover";
import { ExitCode } from "../support/errors";
import { printJson, printTable } from "./program";

const TIMEOUT_MS = 10_000;

export function addDiscoverCommand(program: Command): void {
  program
    .command("discover")
    .description("show the version, platform, disks, links and fingerprint of machines in maintenance mode")
    .argument("<address...>", "the machines; no other address is dialled")
    .option("--json", "print the result as JSON")
    .action(async (texts: string[], options: { json?: boolean }) => {
      const { discoverMachines, parseAddresses } = await import("../features/discover.js");
      const { Talosctl } = await import("../tools/talosctl/talosctl.js");
      const { findTalosctl } = await import("../tools/talosctl/binary.js");
      const addresses = parseAddresses(texts);
      const machines = await discoverMachines(new Talosctl(await findTalosctl()), addresses, TIMEOUT_MS);
      if (machines.some(({ problem }) => problem)) process.exitCode = ExitCode.failed;
      if (options.json) printJson({ version: 1, machines });
      else machines.forEach(printMachine);
    });
}

function printMachine(machine: DiscoveredMachine, index: number): void {
  const { address, problem, talosVersion, platform, secureBoot, fingerprint, disks = [], links = [] } = machine;
  const boot = [talosVersion && `Talos ${talosVersion}`, platform, secureBoot && "Secure Boot", problem];
  const lines = [
    `${address}: ${boot.filter(Boolean).join(", ")}`,
    ...(fingerprint ? [`  fingerprint ${fingerprint}`] : []),
  ];
  process.stdout.write(`${index > 0 ? "\n" : ""}${lines.join("\n")}\n`);
  const section = (head: string[], rows: string[][]) =>
    rows.length > 0 && printTable([head, ...rows].map((row) => ["", ...row]));
  section(
    ["DISK", "SIZE", "TRANSPORT", "MODEL", "SERIAL", "WWID"],
    disks.map(({ path, prettySize, transport, model, serial, wwid }) => [
      path,
      prettySize,
      transport,
      model,
      serial,
      wwid,
    ]),
  );
  section(
    ["LINK", "HARDWARE ADDRESS", "STATE"],
    links.map(({ name, hardwareAddress = "", up }) => [name, hardwareAddress, up ? "up" : "down"]),
  );
}
