import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { mapLimited } from "../../src/runtime/support/concurrency";
import { aimCommands } from "../../src/runtime/support/own-command";

it("starts no more tasks once one has failed", async () => {
  const started: number[] = [];
  const work = async (item: number) => {
    started.push(item);
    if (item === 0) throw new Error("the first");
    await setImmediate();
  };
  await expect(mapLimited([...Array(20).keys()], 8, work)).rejects.toThrow("the first");
  for (let turn = 0; turn < 5; turn++) await setImmediate();
  expect(started).toHaveLength(8);
});

it.each([
  ["To go on: talos-stack reboot w-2", "To go on: talos-stack reboot --stack staging --cluster 'a b' w-2"],
  ["talos-stack talosctl -- reset", "talos-stack talosctl --stack staging --cluster 'a b' -- reset"],
  ["Run talos-stack backup.", "Run talos-stack backup --stack staging."],
  ["talos-stack repair --stack prod", "talos-stack repair --stack prod"],
  ["create-talos-stack restore, talos-stack validate", "create-talos-stack restore, talos-stack validate"],
])("aims the commands in %j at their stack and cluster", (text, expected) => {
  expect(aimCommands(text, { stack: "organization/lab/staging", cluster: "a b" })).toBe(expected);
});
