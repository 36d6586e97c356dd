import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, it } from "vitest";
import { simulate } from "../simulator";
import { hasTools, useTalosctl } from "../toolchain";
import { SLOW_SWAP } from "./health";
import { recordAnswers } from "./suite";

useTalosctl();

it.runIf(hasTools("talosctl-newer"))("a simulated machine answers as a real one did", async () => {
  const talosVersion = "v1.14.1";
  const real = JSON.parse(readFileSync(path.join(__dirname, "answers", `${talosVersion}.json`), "utf8"));
  const [{ address }] = (await simulate({ talosVersion, timings: SLOW_SWAP })).nodes;
  const images = { installerImage: `example.test/installer:${talosVersion}`, kubernetesVersion: "v1.34.3" };

  expect(await recordAnswers({ address, talosVersion, ...images, timeoutMs: 60_000 })).toEqual(real);
});
