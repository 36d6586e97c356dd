import { expect, it } from "vitest";
import { replacementTriggerOf } from "../../../src/runtime/program/cluster/cluster-plan";

function triggerFor(wanted, record?, replacementTrigger?) {
  const live = new Map(record ? [["a", { resource: { replacementTrigger }, record: { name: "a", ...record } }]] : []);
  return replacementTriggerOf({ live } as never, { name: "a", ...wanted });
}

const [before, after] = [{ address: "10.0.0.1" }, { address: "10.0.0.2", machine: "new" }];

it("is the address and the machine, as released stacks have stored it", () => {
  expect([triggerFor(before), triggerFor(before, before, "10.0.0.1")]).toEqual(["10.0.0.1", "10.0.0.1"]);
  expect(triggerFor(after, before, "10.0.0.1")).toBe("10.0.0.2 new");
});

it("replaces a node once when destroy --run-program has stored its next trigger", () => {
  const marked = triggerFor(after, before, "10.0.0.2 new");
  expect(marked).not.toBe("10.0.0.2 new");
  expect(triggerFor(after, after, marked)).toBe(marked);
  expect(triggerFor(after, before, marked)).not.toBe(marked);
});

it("stays when the machine key is added or dropped, and changes with its value", () => {
  const named = (machine: string) => ({ ...before, machine });
  expect(triggerFor(named("a"), before, "10.0.0.1")).toBe("10.0.0.1");
  expect(triggerFor(before, named("a"), "10.0.0.1 a")).toBe("10.0.0.1 a");
  expect(triggerFor(named("b"), named("a"), "10.0.0.1")).not.toBe("10.0.0.1");
  expect(triggerFor(named("a"), named("b"), "10.0.0.1 a")).not.toBe("10.0.0.1 a");
});
