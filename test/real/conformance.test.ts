import { createWriteStream, readFileSync } from "node:fs";
import path from "node:path";
import { expect } from "vitest";
import { EMPTY_SCHEMATIC } from "../../src/runtime/talos/schematics";
import { SLOW_SWAP } from "../conformance/health";
import { recordAnswers } from "../conformance/suite";
import { simulate } from "../simulator";
import { CHECKOUT } from "../support/checkout";
import { succeeds } from "../support/run";
import { useTalosctl } from "../toolchain/each-talosctl";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { byHandPatches } from "./by-hand";
import { scenario } from "./scenario";

const { bench, operator, step } = await scenario("conformance");
const machine = bench.machine(11);
const answers = bench.path("logs", "answers.json");
const common = {
  talosVersion: talosVersions.newer,
  installerImage: `factory.talos.dev/metal-installer/${EMPTY_SCHEMATIC}:${talosVersions.newer}`,
  kubernetesVersion: kubernetesVersions.newer,
  patches: Object.values(byHandPatches()).flat(),
  timeoutMs: 600_000,
};

useTalosctl();

step("records a real machine's answers", async () => {
  await operator.boot(machine);
  const args = ["--import=tsx", path.join("test", "conformance", "record.ts")];
  const subject = JSON.stringify({ ...common, address: machine.address });
  const echo = createWriteStream(bench.path("logs", "answers.log"));
  await succeeds(operator.workspace.run(process.execPath, [...args, subject, answers], { cwd: CHECKOUT, echo }));
  await machine.powerOff();
});

step("gets the same answers from a simulated one", async () => {
  const [{ address }] = (await simulate({ talosVersion: common.talosVersion, timings: SLOW_SWAP })).nodes;
  expect(await recordAnswers({ ...common, address })).toEqual(JSON.parse(readFileSync(answers, "utf8")));
});
