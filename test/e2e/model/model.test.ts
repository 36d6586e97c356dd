// Random edits, flags, faults and DHCP leases on the real engine. docs/testing.md says how to play more seeds.
import { afterAll, describe, it, vi } from "vitest";
import { isThorough } from "../../toolchain/thorough";
import { movesOf } from "./moves";
import { type Api, CarelessOperator } from "./operator";

const [first, last = first] = (process.env.MODEL_SEEDS ?? (isThorough ? "1-4" : "1-2")).split("-").map(Number);
const SEEDS = Array.from({ length: last - first + 1 }, (_, index) => first + index);
const MOVES = Number(process.env.MODEL_MOVES ?? 2);
/** A first up costs more than a seed, so seeds share a cluster. To repeat a failure, start at its block of 50. */
const BLOCK = 50;

// A run of the engine waits about half of the time, so the clusters are played side by side.
vi.setConfig({ maxConcurrency: 4 });

const clusterOf = (seed: number) =>
  `${seed % 2 === 1 ? "TalosCluster" : "compatible API"}, block ${Math.floor((seed - 1) / BLOCK) + 1}`;

describe.concurrent.each([...new Set(SEEDS.map(clusterOf))])("%s", (cluster) => {
  const seeds = SEEDS.filter((seed) => clusterOf(seed) === cluster);
  let operator: CarelessOperator | undefined;
  afterAll(() => operator?.stop());

  it.sequential.each(seeds)("seed %i harms no wanted machine, keeps one cluster, and converges", async (seed) => {
    operator ??= await CarelessOperator.start(cluster.split(",")[0] as Api);
    let goesOn = false;
    try {
      for (const move of movesOf(seed, MOVES)) await operator.play(move);
      await operator.expectConverged();
      goesOn = seeds.includes(seed + 2);
      if (!goesOn) await operator.expectCleanPreview();
    } finally {
      if (!goesOn) operator = void (await operator.stop());
    }
  });
});
