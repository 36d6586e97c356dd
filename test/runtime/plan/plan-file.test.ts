import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { harmsBeyond, readPlanFile, writePlanFile } from "../../../src/runtime/formats/plan-file";
import { flagValue } from "../../../src/runtime/support/pulumi-process";
import { scratch } from "../scratch";

const harm = (kind, node = "w-1", cluster = "lab") => ({ cluster, node, kind });

it("lets an update do less than its plan, and nothing for another node, kind or cluster", () => {
  const announced = [harm("upgrade"), harm("reset", "w-2")];
  expect(harmsBeyond(announced, [harm("reboot"), harm("remove", "w-2")])).toEqual([]);
  const others = [harm("install"), harm("reset"), harm("upgrade", "w-2"), harm("upgrade", "w-1", "other")];
  expect(harmsBeyond(announced, others)).toEqual(others);
  expect(harmsBeyond([harm("remove")], [harm("reset")])).toHaveLength(1);
});

it("reads a plan that was saved again on Windows, and refuses whatever is not this stack's whole plan", () => {
  const path = join(scratch({}), "plan.json");
  const read = () => readPlanFile(path, "acme/lab/prod");
  expect(read).toThrow("does not exist");
  writePlanFile(path, "prod", [harm("reboot")]);
  const text = readFileSync(path, "utf8");
  writeFileSync(path, `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  expect(read()).toEqual([harm("reboot")]);
  for (const [written, reason] of [
    ["", "is not a plan"],
    [text.slice(0, -20), "cut short"],
    [text.replace("reboot", "anything"), "is not a plan"],
    [text.replace("prod", "staging"), "is the plan of stack staging"],
    [text.replace("{", '{"refused":true,'), "was refused"],
    [text.replace(": 1", ": 2"), "newer talos-stack"],
  ]) {
    writeFileSync(path, written);
    expect(read).toThrow(reason);
  }
});

it("finds Pulumi's own plan among its arguments", () => {
  const lines = ["up --plan a.json", "up --plan=a.json -y", "preview --save-plan a.json"];
  expect(lines.map((line) => flagValue(line.split(" "), "--plan"))).toEqual(["a.json", "a.json", undefined]);
});
