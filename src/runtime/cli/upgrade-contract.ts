import type { Command } from "commander";
import { ExitCode } from "../support/errors";

export function addUpgradeContractCommand(program: Command): void {
  program
    .command("upgrade-contract")
    .description("rewrite one patch file in the layout of a newer contract; exits 3 if something is left for you to do")
    .argument("<contract>", "the contract to write it for: v1.14")
    .argument("<file>", "the patch, which is changed in place")
    .option("--dry-run", "print the converted patch, and change nothing")
    .action(async (contract: string, file: string, { dryRun }: { dryRun?: boolean }) => {
      const { convertPatchFile, saveConversion } = await import("../features/upgrade-contract.js");
      const conversion = convertPatchFile(contract, file);
      const { moved, kept, forControlPlanes } = conversion;
      const reachesWorkers = /(^|[\\/])(all|worker)[\\/][^\\/]+$/.test(file) && forControlPlanes.length > 0;
      const lines = [
        ...moved.map(
          ({ field, kinds }) =>
            `${field} ${kinds.length > 0 ? `is now in ${kinds.join(" and ")}` : "is left out, as it is no longer needed"}.`,
        ),
        ...kept.map(({ field, reason }) => `${field} stays: ${reason}.`),
        ...(reachesWorkers
          ? [`Workers refuse ${forControlPlanes.join(", ")}. Move each such document to patches/controlplane/.`]
          : []),
      ];
      if (kept.length > 0 || reachesWorkers) process.exitCode = ExitCode.finding;
      if (dryRun) {
        process.stdout.write(conversion.text);
        process.stderr.write(lines.map((line) => `${line}\n`).join(""));
        return;
      }
      const ending = saveConversion(file, conversion)
        ? `Rewrote ${file}. Check it with talos-stack validate.`
        : `${file} is unchanged.`;
      process.stdout.write([...lines, ending].map((line) => `${line}\n`).join(""));
    });
}
