import { expect, it } from "vitest";
import { noteKubernetesVersion } from "../../src/runtime/program/boot-versions";

it.each([
  ["spec", "getConfiguration"],
  ["getConfiguration", "spec"],
] as const)(
  "refuses user data of another Kubernetes version than the spec's, when the %s comes first",
  (first, second) => {
    const version = (source: string) => (source === "spec" ? "v1.35.1" : "1.35.0");
    noteKubernetesVersion(first, first, version(first));
    noteKubernetesVersion(first, first, version(first));
    noteKubernetesVersion("another CA", "getConfiguration", "1.34.0");
    expect(() => noteKubernetesVersion(first, second, version(second))).toThrow(
      /renders Kubernetes v1\.35\.0.* has v1\.35\.1/,
    );
  },
);

it("takes the same version with or without its v", () => {
  noteKubernetesVersion("ca", "spec", "v1.35.1");
  expect(() => noteKubernetesVersion("ca", "getConfiguration", "1.35.1")).not.toThrow();
});
