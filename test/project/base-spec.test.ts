import path from "node:path";
import { expect, it } from "vitest";
import YAML from "yaml";
import { createProject, planProject } from "../../src/project/create";
import { newSpecText } from "../../src/project/new-spec";
import { patchesBeside } from "../../src/project/spec-patches";
import { checkSpecText, loadSpec } from "../../src/runtime/spec/load";
import { planRelease } from "../../src/runtime/spec/releases/release-plan";
import { CHECKOUT } from "../support/checkout";
import { folderAt, scratchFolder } from "./projects";

async function generated(specText: string, stacks: string[]) {
  const directory = path.join(scratchFolder(), "lab");
  const plan = await planProject({
    directory,
    answers: { packageManager: "npm", stacks },
    specText,
    isGenerated: true,
  });
  await createProject(plan, { install: false, git: false });
  return { ...folderAt(directory), specOf: (stack: string) => loadSpec({ directory, stack }) };
}

it("gives several stacks one base, which changes nothing of the first stack's spec and shares no machine", async () => {
  const controlPlanes = [{ name: "solo", address: "fd00::11" }];
  const text = newSpecText({ name: "lab", cni: "cilium", controlPlanes }, { platform: "proxmox" });
  const project = await generated(text, ["prod", "staging"]);

  const { releases, ...whole } = checkSpecText(text, "cluster.yaml");
  expect(project.specOf("prod")).toMatchObject({ ...whole, releases: [{ chart: releases[0].chart }] });

  project.write({ "base.yaml": project.read("base.yaml").replace("/dev/sda", "/dev/vda") });
  await project.update({ stacks: ["prod", "staging", "test"] });
  for (const stack of ["staging", "test"]) {
    const spec = project.specOf(stack);
    expect(spec).toMatchObject({ name: `lab-${stack}`, installDisk: "/dev/vda", podSubnets: ["10.244.0.0/16"] });
    expect(spec).toMatchObject({
      cni: "cilium",
      image: { platform: "nocloud" },
      allowSchedulingOnControlPlanes: false,
    });
    expect(spec.nodes).not.toHaveProperty("solo");
  }

  project.write({ "base.yaml": `${project.read("base.yaml")}nodes: { x: { role: worker, address: "fd00::12" } }\n` });
  await project.update({ stacks: ["prod", "staging", "test", "lab"] });
  expect(project.specOf("lab").nodes).not.toHaveProperty("x");
});

it("copies a spec's base, templates and pools' patches along with it", () => {
  const file = path.join(CHECKOUT, "examples/fleet/cluster.prod.yaml");
  expect(patchesBeside(file, loadSpec({ file })).map((copy) => copy.path)).toEqual([
    "patches/all/10-network.yaml.tpl",
    "patches/pool/gpu/10-modules.yaml",
    "patches/pool/storage/10-vlan.yaml.tpl",
    "base.yaml",
  ]);
});

it.each([
  ["as it was generated", (text: string) => text],
  ["with a BOM and CRLF", (text: string) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
  ["with its owner's keys", (text: string) => `${text}confirm:\n- remove w-9\ntimeouts: { drain: 7m }\n# The end`],
])("factors a base out of a single stack's spec %s, which then means the same", async (_, edit) => {
  const project = await generated(newSpecText({ name: "lab", cni: "cilium" }, { platform: "metal" }), ["prod"]);
  project.write({ "cluster.yaml": edit(project.read("cluster.yaml").replace("/dev/sda", "/dev/vda")) });
  const deployed = () => {
    const spec = project.specOf("prod");
    return { ...spec, releases: spec.releases.map((release) => planRelease(release)) };
  };
  const linesOf = (...files: string[]) =>
    files.flatMap((file) =>
      project
        .read(file)
        .split("\n")
        .map((line) => line.trim()),
    );
  const [before, lines] = [deployed(), linesOf("cluster.yaml")];

  expect((await project.update({ stacks: ["prod", "test"] })).done).toContain("create base.yaml");
  expect(deployed()).toEqual(before);
  expect(linesOf("cluster.yaml", "base.yaml")).toEqual(expect.arrayContaining(lines));
  expect(project.specOf("test")).toMatchObject({
    installDisk: "/dev/vda",
    confirm: [],
    releases: [{ chart: "cilium" }],
  });
  expect(project.read("cluster.test.yaml")).not.toContain("/dev/");
});

it("leaves a spec whole whose parts share an anchor", async () => {
  const text = `${newSpecText({ name: "lab" }, { platform: "metal" })}timeouts: { drain: &long 7m }\nvars: { wait: *long }\n`;
  const project = await generated(text, ["prod"]);
  const { done } = await project.update({ stacks: ["prod", "test"] });
  expect(done.filter((line) => line.endsWith(".yaml"))).toEqual(["create cluster.test.yaml"]);
});

it("pairs Cilium with a Kubernetes that it is tested with, and turns on each IP family that pods have", () => {
  const specOf = (more: object) => {
    const text = newSpecText({ name: "lab", cni: "cilium", ...more }, { platform: "metal" });
    return { text, ...checkSpecText(text, "cluster.yaml"), cilium: YAML.parse(text).releases[0] };
  };
  expect(specOf({})).toMatchObject({ kubernetesVersion: "v1.36.3", cilium: { version: "1.20.3" } });
  expect(specOf({ kubernetesVersion: "1.32.4" }).cilium.version).toBe("1.19.5");
  expect(specOf({ kubernetesVersion: "1.37.0" }).text).toContain("does not test this one with Kubernetes v1.37.0");
  const { podSubnets, serviceSubnets, cilium } = specOf({ dualStack: true });
  expect([podSubnets.length, serviceSubnets.length, cilium.values.ipv4, cilium.values.ipv6]).toEqual([
    2,
    2,
    undefined,
    { enabled: true },
  ]);
});
