import { join } from "node:path";
import type { Command } from "commander";
import { InputError } from "../support/errors";
import { placeOf, projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { printJson } from "./program";
import { stackOption } from "./stack-option";

export function addExportCommand(program: Command): void {
  program
    .command("export")
    .description("write secrets.yaml, a talosconfig and each node's config, as plain talosctl takes them")
    .argument("<dir>", "a new or empty folder that git would not commit")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--json", "list the files and their nodes as JSON")
    .action(exportCluster);
}

async function exportCluster(directory: string, flags: PlaceOptions & ClusterFlags & { json?: boolean }) {
  if (directory.trim() === "") throw new InputError("Name the folder to export to.");
  const { openCluster } = await import("../features/open-cluster.js");
  const { clusterFiles, writeExport } = await import("../features/export.js");
  const { talosctl, cluster } = await openCluster(await placeOf(flags), flags.cluster);
  const files = await clusterFiles(talosctl, cluster);
  await writeExport(directory, files);
  if (cluster.nodes.length === 0) {
    process.stderr.write("warning: The stack has recorded no node yet, so there are no configs and no endpoints.\n");
  }
  process.stderr.write(
    `Exported cluster ${cluster.clusterName}. These files hold its keys in plain text: keep them safe, or delete them.\n`,
  );
  const listed = files.map(({ path, node }) => ({ path: join(directory, path), node }));
  if (flags.json) printJson({ cluster: cluster.clusterName, files: listed });
  else process.stdout.write(listed.map(({ path }) => `${path}\n`).join(""));
}
