import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import {
  convertPatchFile,
  NEW_CONTRACT,
  requireNewContract,
  saveText,
  shownField,
} from "../features/contract/patch-file";
import { checkConversion } from "../features/contract/project-check";
import { readProject } from "../features/contract/project-patches";
import { ProjectPlan } from "../features/contract/project-plan";
import { ExitCode, ProblemsError } from "../support/errors";
import { projectDirectory } from "../support/project";
import { requireContract } from "../tools/talosctl/binary";
import { Talosctl } from "../tools/talosctl/talosctl";
import { confirm } from "./confirm";
import type { ContractOptions } from "./upgrade-contract";

const print = (lines: readonly string[], stream: NodeJS.WriteStream = process.stdout) =>
  stream.write(lines.map((line) => `${line}\n`).join(""));

export async function upgradeFile(contract: string, file: string, { dryRun }: ContractOptions): Promise<void> {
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

export async function upgradeProject(contract: string, { spec, dryRun, yes }: ContractOptions): Promise<void> {
  requireNewContract(contract);
  const start = projectDirectory();
  const [talosctl, project] = await Promise.all([Talosctl.open(start), readProject(start, spec && resolve(spec))]);
  requireContract(talosctl.binary, NEW_CONTRACT);
  const plan = await ProjectPlan.of(project);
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
