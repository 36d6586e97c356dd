import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { ExitCode, ProblemsError } from "../support/errors";
import { projectDirectory } from "../support/project";
import { confirm } from "./confirm";

interface ContractOptions {
  readonly spec?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function addUpgradeContractCommand(program: Command): void {
  program
    .command("upgrade-contract")
    .description(
      "rewrite the spec and all patches, or one patch, in the layout of a newer contract; exits 3 if something is left for you to do",
    )
    .argument("<contract>", "the contract to write them for: v1.14")
    .argument("[file]", "just this patch, which is changed in place")
    .option("--spec <file>", "a spec that is not named cluster.yaml or cluster.STACK.yaml")
    .option("--dry-run", "say what would change, or print the one converted patch, and change nothing")
    .option("-y, --yes", "do not ask")
    .action(async (contract: string, file: string | undefined, options: ContractOptions) => {
      await (file === undefined ? upgradeProject(contract, options) : upgradeFile(contract, file, options));
    });
}

const print = (lines: readonly string[], stream: NodeJS.WriteStream = process.stdout) =>
  stream.write(lines.map((line) => `${line}\n`).join(""));

async function upgradeFile(contract: string, file: string, { dryRun }: ContractOptions): Promise<void> {
  const { convertPatchFile, saveText, shownField } = await import("../features/contract/patch-file.js");
  const { moved, kept, forControlPlanes, isSecret, text, content } = await convertPatchFile(contract, file);
  const reachesWorkers = /(^|[\\/])(all|worker)[\\/][^\\/]+$/.test(file) && forControlPlanes.length > 0;
  const lines = [
    ...moved.map(
      ({ field, kinds }) =>
        `${shownField(field, isSecret)} ${kinds.length > 0 ? `is now in ${kinds.join(" and ")}` : "is left out, as it is no longer needed"}.`,
    ),
    ...kept.map(({ field, reason }) => `${shownField(field, isSecret)} stays: ${reason}.`),
    ...(reachesWorkers
      ? [`Workers refuse ${forControlPlanes.join(", ")}. Move each such document to patches/controlplane/.`]
      : []),
  ];
  if (dryRun) {
    if (!isSecret) process.stdout.write(text);
    print([...lines, ...(isSecret ? [`${file} is encrypted, so it is not printed.`] : [])], process.stderr);
  } else {
    const converted = await content();
    if (converted !== undefined) saveText(file, converted);
    print([
      ...lines,
      converted === undefined ? `${file} is unchanged.` : `Rewrote ${file}. Check it with talos-stack validate.`,
    ]);
  }
  if (kept.length > 0 || reachesWorkers) process.exitCode = ExitCode.finding;
}

async function upgradeProject(contract: string, { spec, dryRun, yes }: ContractOptions): Promise<void> {
  const { NEW_CONTRACT, requireNewContract, saveText } = await import("../features/contract/patch-file.js");
  const { checkConversion } = await import("../features/contract/project-check.js");
  const { readProject } = await import("../features/contract/project-patches.js");
  const { ContractPlan } = await import("../features/contract/project-plan.js");
  const { requireContract } = await import("../tools/talosctl/binary.js");
  const { Talosctl } = await import("../tools/talosctl/talosctl.js");

  requireNewContract(contract);
  const start = projectDirectory();
  const [talosctl, project] = await Promise.all([Talosctl.open(start), readProject(start, spec && resolve(spec))]);
  requireContract(talosctl.binary, NEW_CONTRACT);
  const plan = await ContractPlan.of(project);
  const problems = await checkConversion(talosctl, plan);
  const { changes, kept, raisesContract } = plan;
  const pathOf = (file: string) => resolve(project.directory, file);
  const left = [...plan.left, ...(problems.length > 0 ? new ProblemsError(problems).message.split("\n") : [])];
  const part = (heading: string, lines: readonly string[]) =>
    lines.length > 0 ? [heading, ...lines.map((line) => `  ${line}`)] : [];
  const verbOf = ({ file, content }: (typeof changes)[number]) =>
    content === undefined ? "delete " : existsSync(pathOf(file)) ? "rewrite" : "create ";
  print([
    ...part(
      `For contract ${NEW_CONTRACT}:`,
      changes.map((change) => `${verbOf(change)} ${change.file}${change.note && `: ${change.note}`}`),
    ),
    ...part("What stays in the older layout:", kept),
    ...part("Left for you to do:", left),
  ]);

  if (changes.length === 0) print(["No file needs a change."]);
  else if (dryRun) print(["This was a dry run. Nothing was changed."]);
  else {
    await confirm(`Change these ${changes.length} files?`, yes);
    for (const { file, content, like = file } of changes) {
      if (content === undefined) rmSync(pathOf(file));
      else saveText(pathOf(file), content, pathOf(like));
    }
    print([
      `Changed ${changes.length} file${changes.length === 1 ? "" : "s"}, and no node. Patches that your program makes in code are yours to convert.`,
      `Next: ${left.length > 0 ? "do what is left, " : ""}read the diff, and run ${raisesContract ? "pulumi up with no other change" : "talos-stack validate"}.`,
    ]);
  }
  if (left.length > 0) process.exitCode = ExitCode.finding;
}
