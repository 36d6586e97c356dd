// `npm run bench` runs the usual cases, and `npm run bench -- cluster` the named ones. It exits 1 when a limit is passed.
import { cpus, totalmem } from "node:os";
import { describeEngine } from "../toolchain/plugins";
import { installTool } from "../toolchain/tools";
import { FLOOR, type Row } from "./measure";

const CASES: Record<string, () => Promise<Row[]>> = {
  scaffolding: async () => (await import("./scaffolding")).benchScaffolding(),
  cluster: async () => (await import("./cluster")).benchCluster(),
  rollout: async () => (await import("./rollout")).benchRollout(),
  operations: async () => (await import("./rollout")).benchOperations(),
  "plan-live": async () => (await import("./plan-live")).benchPlanLive(),
  manifest: async () => (await import("./cluster")).benchManifest(),
  codemod: async () => (await import("./codemod")).benchCodemod(),
  migration: async () => (await import("./migration")).benchMigration(),
  conversion: async () => (await import("./conversion")).benchConversion(),
  inspection: async () => (await import("./inspection")).benchInspection(),
  validate: async () => (await import("./validate")).benchValidate(),
  "plan-against": async () => (await import("./validate")).benchPlanAgainst(),
  contract: async () => (await import("./validate")).benchContract(),
  bundle: async () => (await import("./bundle")).benchBundle(),
  backup: async () => (await import("./backup")).benchBackup(),
  "real-machine": async () => (await import("./real-machine")).benchRealMachine(),
};

/** It builds and boots Talos, so it runs only when it is named. */
const USUAL = Object.keys(CASES).filter((name) => name !== "real-machine");

async function main() {
  const names = process.argv.length > 2 ? process.argv.slice(2) : USUAL;
  const unknown = names.find((name) => !(name in CASES));
  if (unknown) throw new Error(`There is no case ${unknown}. There are: ${Object.keys(CASES).join(", ")}.`);
  for (const tool of ["pulumi", "talosctl-newer"] as const) await installTool(tool);
  console.log(describeEngine());
  console.log(
    `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
  );
  console.log("| Case | Measured | Against | Ratio | Limit |\n| --- | --- | --- | --- | --- |");
  for (const name of names) {
    for (const { name: title, measured, baseline, ratio, limit } of await CASES[name]()) {
      if (ratio > limit) process.exitCode = 1;
      console.log(
        `| ${title} | ${measured} | ${baseline} | ${ratio.toFixed(2)} | ${limit === FLOOR ? "none" : limit}${ratio > limit ? ", missed" : ""} |`,
      );
    }
  }
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
