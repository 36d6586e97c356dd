import { expect, it } from "vitest";
import YAML from "yaml";
import { encodedLike, withNode } from "../../../src/runtime/features/enrolment/spec-edit";

const NODE = { role: "worker", address: "fd00::1" };
const added = (indent: string) => `${indent}w-1:\n${indent}${indent}role: worker\n${indent}${indent}address: fd00::1\n`;

it.each([
  ["at the end", "# top\ncontract:   1.10 # kept\nnodes:\n  cp-1:\n    role: controlplane # first\n", "", "  "],
  ["before the next key's comment", "nodes:\n  cp-1: { role: a }\n", "\n# Releases\nreleases:\n  - chart: a\n", "  "],
  [
    "after a node's own last comment",
    "nodes:\n    cp-1:\n        role: a\n        # disk: b\n",
    "    # w-9: {}\n",
    "    ",
  ],
  [
    "after a block of text",
    "nodes:\n  cp-1:\n    patches:\n      - |\n        a: 1\n\n        # b\n",
    "name: x\n",
    "  ",
  ],
  ["after anchors", "nodes:\n  a: &base { role: a }\n  b:\n    <<: *base\n", "", "  "],
])("adds a node %s, and changes no other byte", (_, head, tail, indent) => {
  expect(withNode(head + tail, "w-1", NODE)).toBe(head + added(indent) + tail);
});

it("adds a node to a file with no last line end", () => {
  expect(withNode("nodes:\n  a: { role: a }", "w-1", NODE)).toBe(`nodes:\n  a: { role: a }\n${added("  ")}`);
});

it("adds a node to a flow mapping, and keeps the comments and the spelling of versions", () => {
  const text = withNode("# top\ncontract: 1.10\nnodes: { a: { role: a } } # all\n", "w-1", NODE);
  expect(text).toMatch(/^# top\ncontract: 1.10\n.*# all\n$/s);
  expect(YAML.parse(text).nodes).toEqual({ a: { role: "a" }, "w-1": NODE });
});

it("writes a file with a BOM and CRLF back as such", () => {
  expect(encodedLike(Buffer.from("\uFEFFa\r\n"), "a\nb\n")).toEqual(Buffer.from("\uFEFFa\r\nb\r\n"));
});
