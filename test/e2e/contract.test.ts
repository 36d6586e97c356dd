import { expect, it } from "vitest";
import { simulate } from "../simulator";
import { clusterProject, succeeds, workspaceForTest } from "../support";

const MIRROR = "patches/worker/mirror.yaml";

it("finishes a move to contract 1.14 that a wrong conversion has stopped halfway", async () => {
  const sim = await simulate({ controlPlanes: 1, workers: 1, talosVersion: "v1.14.1" });
  const project = await clusterProject(workspaceForTest(), sim, {
    contract: "v1.12",
    timeouts: { node: "1m", health: "30s" },
  });
  project.write({
    "patches/all/kubelet.yaml": "machine: { kubelet: { extraConfig: { maxPods: 123 } } }",
    [MIRROR]: "machine: { registries: { mirrors: { a.example: { endpoints: [https://right.example] } } } }",
  });
  await project.up();
  const haveMoved = () => sim.nodes.map(({ config }) => config!.text.includes("kind: KubeletConfig"));

  await succeeds(project.talosStack(["upgrade-contract", "v1.14", "--yes"]));
  const converted = project.read(MIRROR);
  project.write({ [MIRROR]: converted.replace("right.example", "wrong.example") });
  const { output } = await project.tryUp();
  const [, listed] =
    /\n +error: .* other settings on w-1 .*:\n([^]*?)\n +w-1 .* has its former config back/.exec(output) ?? [];
  expect(listed?.trim(), output).toMatch(/^registryconfigs\/\S+ mirrors\.a\.example\.endpoints$/);
  expect(haveMoved()).toEqual([true, false]);

  project.write({ [MIRROR]: converted });
  await project.up();
  expect([haveMoved(), sim.journal.count("reboot")]).toEqual([[true, true], 0]);
  await succeeds(project.talosStack(["diff"]));
});
