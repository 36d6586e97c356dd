import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const notTests = ["**/fixtures/**", "**/expected/**"];

/** These take minutes. Started late, one would run on alone while the other workers idle. */
const slowFiles =
  /\/(upgrade-cluster|every-read|apply-config|package|model|scaling|upgrading|drift-and-recovery|create|create-interrupted|adoption)\.test/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = (file: TestSpecification) => (slowFiles.test(file.moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

/** The tests start thousands of short-lived programs, which run faster when they collect garbage less often. */
const env = { GOGC: "400", NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ""} --max-semi-space-size=64`.trim() };

export default defineConfig({
  test: {
    // Tests spend much of their time waiting for simulated nodes, so one more worker than cores keeps them busy.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        test: {
          name: "unit",
          env,
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "test/real/**", ...notTests],
          globalSetup: "test/toolchain/setup-unit.ts",
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
      {
        test: {
          name: "e2e",
          env,
          include: ["test/e2e/**/*.test.ts"],
          exclude: notTests,
          globalSetup: "test/toolchain/setup-e2e.ts",
          testTimeout: 900_000,
          hookTimeout: 900_000,
        },
      },
      {
        test: {
          name: "real",
          env,
          include: ["test/real/*.test.ts"],
          globalSetup: "test/real/setup.ts",
          // One scenario's machines fill two cores.
          fileParallelism: false,
          testTimeout: 2_700_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
