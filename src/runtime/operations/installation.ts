import { setTimeout as sleep } from "node:timers/promises";
import { TalosStackError } from "../support/errors";
import { chooseDisk } from "../talos/disk-choice";
import { selectsBy } from "../talos/disk-traits";
import type { DiskTraits } from "../talos/disks";
import { schematicIdOf } from "../talos/image-names";
import { describeDisk, findInstallDisk, isWritable, listDisks } from "../talos/install-disk";
import * as fit from "../talos/installer-fit";
import { MachineConfig } from "../talos/machine-config";
import { EMPTY_SCHEMATIC, recallSchematic } from "../talos/schematics";
import { describeLinks, linksForVips, missingLinks } from "../talos/vip-links";
import { patchConfig } from "../tools/talosctl/configs";
import { MachineFacts } from "../tools/talosctl/machine-facts";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";

/** What a first config will do to a machine that it was found to fit. */
export interface Installation {
  /** What to send. */
  readonly config: string;
  /** Completes "The machine ...". */
  readonly effect: string;
  /** For when Talos itself refuses the config's disk. */
  readonly disks?: string;
}

interface InstallationCheck {
  readonly refusals: string[];
  readonly warnings: string[];
}

/** A machine that has just booted may not have found all its disks and links yet. */
export const settlingMs = (nodeTimeoutMs: number): number => Math.min(5_000, nodeTimeoutMs / 10);

/** Holds a config against a machine in maintenance mode, and refuses what would install and then not work. It only reads. */
export async function planInstallation(
  cluster: Cluster,
  node: NodeClient,
  text: string,
  traits?: DiskTraits,
): Promise<Installation> {
  const config = new MachineConfig(text);
  const look = () =>
    cluster.wait(
      `the disks and links of ${node.label}`,
      "node",
      () => inspect(new MachineFacts(node, "maintenance"), config, traits),
      node,
    );
  let found = await look();
  if (found.refusals.length > 0) found = await sleep(settlingMs(cluster.options.timeouts.node)).then(look);
  const { refusals, warnings, patches, ...installation } = found;
  if (refusals.length > 0) {
    const lines = refusals.map((refusal) => `${node.label} ${refusal}`);
    throw new TalosStackError([...lines, "Nothing was sent to it."].join("\n"), { code: "nothing-changed" });
  }
  for (const warning of warnings) cluster.log.warn(`${node.label} ${warning}`);
  return { ...installation, config: patches.length > 0 ? await patchConfig(node.talosctl, text, patches) : text };
}

async function inspect(facts: MachineFacts, config: MachineConfig, traits?: DiskTraits) {
  const findings: InstallationCheck = { refusals: [], warnings: [] };
  const installed = await facts.isInstalled();
  const [boot, disk] = await Promise.all([
    facts.boot(),
    !installed && traits && selectsBy(config, traits)
      ? checkTraits(facts, config, traits, findings)
      : installed === false
        ? checkDisk(facts, config, findings)
        : undefined,
  ]);
  const image = config.installerImage ?? "";
  checkInstaller(config, boot, installed, findings);
  await checkLinks(facts, config, installed, findings);
  if (installed) await checkDiskImage(facts, image, findings);
  if (installed === undefined) {
    findings.warnings.push(
      boot.platform
        ? "runs a Talos before 1.8, which does not list its disks, so its install disk is not checked."
        : "does not tell this talosctl its disks, links or platform, so they are not checked. talosctl 1.12 can ask a Talos before 1.13.",
    );
  }
  const wanted = config.textOf("installDiskExpression") ?? config.textOf("installDiskPath");
  const target = disk?.chosen ?? (config.get("installDiskSelector") ? undefined : wanted);
  const kernelArgs = installed || fit.bootsImageCmdline(config, boot) ? undefined : fit.kernelArgsPatch(config, image);
  return {
    ...findings,
    effect: installed ? "has Talos on disk already, and installs nothing" : `erases ${target ?? "its install disk"}`,
    disks: disk?.listing,
    patches: [kernelArgs, disk?.patch].filter((patch) => patch !== undefined),
  };
}

interface DiskCheck {
  readonly chosen?: string;
  readonly listing?: string;
  readonly patch?: string;
}

async function checkTraits(
  facts: MachineFacts,
  config: MachineConfig,
  traits: DiskTraits,
  { refusals }: InstallationCheck,
): Promise<DiskCheck> {
  const choice = chooseDisk(await facts.disks(), traits, config.hasDocument("install"));
  if ("disk" in choice) return { chosen: describeDisk(choice.disk), patch: choice.patch };
  refusals.push(`${choice.problem}\n${choice.fix}`);
  return {};
}

async function checkDisk(
  facts: MachineFacts,
  config: MachineConfig,
  { refusals, warnings }: InstallationCheck,
): Promise<DiskCheck | undefined> {
  const disks = await facts.disks();
  if (!disks) return undefined;
  const listing = listDisks(disks);
  const target = await findInstallDisk(config, disks);
  const [first, ...others] = target?.matches ?? [];
  const chosen = first && describeDisk(first);
  if (target && !(first && isWritable(first))) {
    const problem = first
      ? `would install to ${chosen}, which is read-only`
      : `has no disk that matches ${target.wanted}`;
    refusals.push(`${problem}. Correct installDisk. ${listing}`);
  } else if (others.length > 0) {
    warnings.push(
      `has ${others.length + 1} disks that match ${target!.wanted}, and Talos erases the first: ${chosen}.`,
    );
  }
  return { chosen, listing };
}

function checkInstaller(
  config: MachineConfig,
  boot: fit.Boot,
  installed: boolean | undefined,
  findings: InstallationCheck,
) {
  const installer = fit.installerTraits(config.installerImage ?? "");
  if (!installer || boot.platform === "container") return;
  const report = (misfit: string | undefined, certain: boolean) => {
    if (!misfit) return;
    if (installed) findings.warnings.push(`installs nothing now, but mind its next upgrade: it ${misfit}`);
    else (certain && installed === false ? findings.refusals : findings.warnings).push(misfit);
  };
  // GRUB may keep the platform, and a machine that came from the network does not show whether it will get GRUB.
  const takesPlatform = fit.bootsImageCmdline(config, boot);
  if (takesPlatform || !installed) report(fit.platformMisfit(installer, boot), takesPlatform);
  report(fit.secureBootMisfit(installer, boot), true);
}

async function checkLinks(
  facts: MachineFacts,
  config: MachineConfig,
  installed: boolean | undefined,
  findings: InstallationCheck,
) {
  const needed = linksForVips(config);
  const links = needed.length > 0 ? await facts.links() : undefined;
  const missing = links ? missingLinks(needed, links) : [];
  if (!links || missing.length === 0) return;
  const problem = `has no link ${missing.join(" or ")} for the VIP. Its links are: ${describeLinks(links)}.`;
  if (!installed && (await mayGetOtherLinks(facts, config))) {
    findings.warnings.push(`${problem} The installed image may name or find others.`);
  } else {
    findings.refusals.push(`${problem} Correct vip.link, or give this node a vipLink.`);
  }
}

/** An image can rename links through a kernel argument, and find more through firmware. */
async function mayGetOtherLinks(facts: MachineFacts, config: MachineConfig): Promise<boolean> {
  const image = config.installerImage ?? "";
  const renames = (args: readonly string[]) => args.some((argument) => /^-?net\.ifnames/.test(argument));
  if (renames(fit.configuredKernelArgs(config))) return true;
  const id = schematicIdOf(image);
  if (id === undefined || id === EMPTY_SCHEMATIC || id === (await facts.schematic())) return false;
  const schematic = recallSchematic(image);
  return (
    !schematic || renames(schematic.kernelArgs) || schematic.extensions.some((name) => /firmware|ethernet/.test(name))
  );
}

async function checkDiskImage(facts: MachineFacts, image: string, { warnings }: InstallationCheck): Promise<void> {
  const wanted = schematicIdOf(image);
  if (wanted === undefined || wanted === EMPTY_SCHEMATIC || wanted === (await facts.schematic())) return;
  const { extensions = [], kernelArgs = [] } = recallSchematic(image) ?? {};
  const contents = [...extensions, ...(kernelArgs.length > 0 ? ["its kernel arguments"] : [])].join(", ");
  warnings.push(
    `boots a disk image of another schematic and installs nothing, so it may lack what ${image} has${contents && ` (${contents})`}. ` +
      "Once the cluster is up, talos-stack repair upgrades it to that image, as does a machine.Upgrade in a migrated program.",
  );
}
