import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { expect, it } from "vitest";
import { loadClusterSpec } from "../../src/runtime/program/cluster/load-cluster-spec";
import { scratch } from "./scratch";
import { SAMPLE } from "./spec/sample";

it("reads the file that it is given, as a text or as an option", async () => {
  await pulumi.runtime.setMocks({ newResource: () => ({ id: "", state: {} }), call: () => ({}) }, "lab", "prod");
  const file = join(scratch({ "a.yaml": SAMPLE.replace(/^name: .*/m, "name: other") }), "a.yaml");
  expect([loadClusterSpec(file).name, loadClusterSpec({ file }).name]).toEqual(["other", "other"]);
});
