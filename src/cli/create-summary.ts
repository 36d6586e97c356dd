import { relative } from "node:path";
import { BASE_FILE } from "../project/base-spec";
import type { ProjectPlan } from "../project/create";
import { hasExampleAddresses } from "../project/new-spec";
import { firstSteps } from "../project/next-steps";
import { commandsOf } from "../project/package-managers";
import { shellWord } from "../runtime/support/shell";
import type { CreateFlags } from "./create-flags";

export function summary({ directory, answers, changes }: ProjectPlan, flags: CreateFlags): string[] {
  const path = relative(process.cwd(), directory);
  const examples = changes.filter(
    (change) =>
      "content" in change && change.path.startsWith("cluster.") && hasExampleAddresses(String(change.content)),
  );
  const shared = changes.some((change) => change.path === BASE_FILE) ? BASE_FILE : "cluster.yaml";
  const steps = [
    ...(path ? [`cd ${shellWord(/^(\.\.|-)/.test(path) ? directory : path)}`] : []),
    ...(flags.install ? [] : [`${commandsOf(answers.packageManager).program} install`]),
    ...firstSteps(answers),
  ];
  return [
    `Created ${directory}.`,
    ...examples.map(({ path }) => `${path} has example addresses (192.0.2.x). Edit them before the first up.`),
    ...(answers.platform === "metal" && !flags.installDisk
      ? [`Check installDisk in ${shared}: Talos wipes that disk.`]
      : []),
    ...(answers.platform === "proxmox" ? ["Check proxmox.hosts and proxmox.gateway in cluster.yaml."] : []),
    ...(answers.platform === "hcloud" ? [`Set hcloud.snapshot in ${shared}. A preview names the image for it.`] : []),
    "",
    "Next:",
    ...steps.map((step) => `  ${step}`),
  ];
}
