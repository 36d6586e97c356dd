import { availableParallelism, tmpdir } from "node:os";
import { basename } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { fastFiles } from "./test/toolchain/fast-files.mts";

const notTests = ["**/fixtures/**", "**/expected/**"];
const fast = fastFiles(import.meta.dirname);
const build = "test/toolchain/build.ts";
/** They take simulated clusters through whole operations, which is most of the time of the tests without an engine. */
const rollouts = [
  "test/runtime/{operations,gates,rotation,repair}/**/*.test.ts",
  "test/runtime/compat/operations.test.ts",
];

/** These take minutes. Started late, one would run on alone while the other workers idle. */
const slowFiles = [
  ...["situations", "upgrade-cluster", "upgrade-mending", "every-read", "apply-config", "secrets", "one-batch"],
  ...["package", "model", "identity", "releases", "scaling", "upgrading", "drift-and-recovery", "adoption"],
  ...["create", "create-interrupted", "older-sdks", "newest-sdk", "user-data", "inside-apply", "two-stacks"],
  ...["releases-up", "helm-release", "migrated-recovery", "rotate-secrets", "rotate-ca", "airgap-up", "contract"],
];

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = (file: TestSpecification) => (slowFiles.includes(basename(file.moduleId, ".test.ts")) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

/** The tests start thousands of short-lived programs, which run faster when they collect garbage less often. */
const speed = { GOGC: "400", NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ""} --max-semi-space-size=64`.trim() };
/** macOS has no folder in memory for a decrypted snapshot. */
const env = { ...speed, ...(process.platform === "darwin" && { TALOS_STACK_SCRATCH: tmpdir() }) };

const withTalosctl = {
  env,
  globalSetup: [build, "test/toolchain/setup-slow.ts"],
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

function refuseBuild(file: string): undefined {
  if (file.startsWith(`${import.meta.dirname}/lib/`)) throw new Error(`A fast test may not load ${file}.`);
}

export default defineConfig({
  test: {
    // Tests spend much of their time waiting for simulated nodes, so one more worker than cores keeps them busy.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        // Vite would load a compiled module by itself, unseen by the guard.
        plugins: [{ name: "no-build", enforce: "pre", load: refuseBuild }],
        test: { name: "fast", env, include: fast, setupFiles: "test/toolchain/fast-guard.ts", testTimeout: 60_000 },
      },
      {
        test: {
          ...withTalosctl,
          name: "slow",
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "test/real/**", ...rollouts, ...notTests, ...fast],
        },
      },
      { test: { ...withTalosctl, name: "rollouts", include: rollouts, exclude: [...notTests, ...fast] } },
      {
        test: {
          name: "e2e",
          env,
          include: ["test/e2e/**/*.test.ts"],
          exclude: notTests,
          globalSetup: [build, "test/toolchain/setup-e2e.ts"],
          testTimeout: 900_000,
          hookTimeout: 900_000,
        },
      },
      {
        test: {
          name: "real",
          env,
          include: ["test/real/*.test.ts"],
          globalSetup: [build, "test/real/setup.ts"],
          // One scenario's machines fill two cores.
          fileParallelism: false,
          testTimeout: 2_700_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
