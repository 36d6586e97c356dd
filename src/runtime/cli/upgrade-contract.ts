import type { Command } from "commander";

export interface ContractOptions {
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
      const { upgradeFile, upgradeProject } = await import("./upgrade-contract-run.js");
      await (file === undefined ? upgradeProject(contract, options) : upgradeFile(contract, file, options));
    });
}
