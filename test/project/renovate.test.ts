import { expect, it } from "vitest";
import { newSpecText } from "../../src/project/new-spec";
import { exampleProject } from "./projects";

it("finds the Talos, Kubernetes and talosctl versions of every stack, and never the contract", async () => {
  const project = await exampleProject({ ci: "github", stacks: ["prod", "test"] });
  project.write({
    "cluster.test.yaml": 'contract: v1.12.0\r\ntalosVersion: "1.12.6"\r\n# kubernetesVersion: v1.1.1\r\n',
    "nested/talos-stack.json": JSON.stringify({ talosctl: { sha256: { "linux-amd64": "0" }, version: "v1.13.2" } }),
    "base.yaml": newSpecText({ name: "lab", cni: "cilium" }, { platform: "metal" }),
    "patches/all/cluster.txt": "talosVersion: v1.0.0",
  });
  const found = [];
  for (const { managerFilePatterns, matchStrings, depNameTemplate } of project.json("renovate.json").customManagers) {
    const files = Object.entries(project.tree()).filter(([file]) =>
      new RegExp(managerFilePatterns[0].slice(1, -1)).test(file),
    );
    for (const [file, text] of files) {
      for (const match of text.matchAll(new RegExp(matchStrings[0], "g"))) {
        found.push(`${file} ${depNameTemplate ?? match.groups!.depName} ${match.groups!.currentValue}`);
      }
    }
  }
  expect(found).toEqual([
    "cluster.test.yaml talos 1.12.6",
    "cluster.yaml talos 1.14.1",
    "cluster.yaml kubernetes 1.37.0",
    "base.yaml cilium 1.20.3",
    "nested/talos-stack.json talosctl 1.13.2",
    "talos-stack.json talosctl 1.14.1",
  ]);
});
