import { beforeAll, describe, expect, it } from "vitest";
import { refusePendingTalosChanges } from "../../src/migrate/proof/baseline";
import { certificatesIn } from "../../src/migrate/proof/client-certificates";
import { type Evidence, judge } from "../../src/migrate/proof/judge";
import { type PreviewedChange, type Preview, readPlans } from "../../src/migrate/proof/preview";
import { UNKNOWN } from "../../src/migrate/proof/value-differences";
import { LAUNCHER } from "../../src/runtime/formats/request";
import { wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { newSecrets } from "../simulator/operator";
import { OLD, oldCredentials } from "../support/old-state";

const urnOf = (name: string, type = "vm:index:Server") => `urn:pulumi:dev::lab::${type}::${name}`;
const change = (name: string, before: object, after: object, more: Partial<PreviewedChange> = {}): PreviewedChange => {
  const { type = "vm:index:Server" } = more;
  return {
    urn: urnOf(name, type),
    type,
    op: "update",
    oldInputs: { ...before },
    newInputs: { ...after },
    upstream: [],
    ...more,
  };
};
const previewOf = (changes: PreviewedChange[], oldOutputs = {}, newOutputs = {}): Preview => ({
  changes,
  oldOutputs,
  newOutputs,
});
const verdict = (preview: Preview, evidence: Partial<Evidence> = {}) =>
  judge(preview, { renamed: new Map(), storedCertificates: new Set(), ...evidence });
const config = (token: string) => `version: v1alpha1\nmachine:\n  token: ${token}\n`;

describe("the proof", () => {
  it("names the resource and the config path, and never a value", () => {
    const vm = change(
      "vm",
      { data: wrapSecret(config("first")) },
      { data: wrapSecret(config("second")) },
      { op: "replace" },
    );
    expect(verdict(previewOf([vm]))).toEqual({
      failures: ["replace vm:index:Server vm (data: machine.token)"],
      exceptions: [],
    });
  });

  it.each([
    ["a create", previewOf([change("a", {}, {}, { op: "create" })])],
    ["a delete", previewOf([change("a", {}, {}, { op: "delete" })])],
    ["an update with no visible cause", previewOf([change("a", {}, {})])],
    ["an input that turned unknown", previewOf([change("a", { x: 1 }, { x: UNKNOWN })])],
    ["another secret output", previewOf([], { x: wrapSecret("a") }, { x: wrapSecret("b") })],
    ["a lost output", previewOf([], { x: 1 }, {})],
    ["an output that is no longer secret", previewOf([], { x: wrapSecret("a") }, { x: "a" })],
  ])("fails on %s", (_title, preview) => {
    expect(verdict(preview).failures).toHaveLength(1);
  });

  it("allows what the baseline had too, under the resource's new URN, and no more", () => {
    const baseline = previewOf(
      [change("old", { time: 1, data: config("a") }, { time: 2, data: config("b") })],
      { t: 1 },
      { t: 2 },
    );
    const evidence = { baseline, renamed: new Map([[urnOf("old"), urnOf("new")]]) };
    const failuresOf = (after: object, more = {}) =>
      verdict(previewOf([change("new", { time: 1, data: config("a") }, after, more)], { t: 1 }, { t: 3 }), evidence)
        .failures;
    expect(failuresOf({ time: 3, data: config("b") })).toEqual([]);
    expect(failuresOf({ time: 3, data: config("c") })).toHaveLength(1);
    expect(failuresOf({ time: 3, data: config("b"), size: 2 })).toHaveLength(1);
    expect(failuresOf({ time: 3, data: config("b") }, { op: "replace" })).toHaveLength(1);
  });

  describe("with a kubeconfig", () => {
    let [first, second, foreign, moved] = ["", "", "", ""];
    beforeAll(async () => {
      const [secrets, others] = await Promise.all([newSecrets(), newSecrets()]);
      [first, second, foreign] = [secrets, secrets, others].map((text) => oldCredentials(text).kubeconfig) as [
        string,
        string,
        string,
      ];
      moved = oldCredentials(secrets, { endpoint: "https://127.0.0.2:6443" }).kubeconfig;
    });
    const provider = (after: string, encode = (text: string): unknown => text) =>
      change("k8s", { kubeconfig: encode(first) }, { kubeconfig: encode(after) }, { op: "replace" });

    it("allows a fresh client certificate, and what follows from it alone", () => {
      const follower = (name: string, after: object, upstream: string, more = {}) =>
        change(name, { id: "a" }, after, { upstream: [urnOf(upstream)], ...more });
      const { failures, exceptions } = verdict(
        previewOf(
          [
            follower("pod", { id: UNKNOWN }, "namespace"),
            follower("namespace", { id: "a" }, "k8s"),
            provider(second, wrapSecret),
            follower("edited", { id: "b" }, "k8s"),
            follower("node", { interpreter: LAUNCHER, stdin: UNKNOWN }, "k8s", {
              oldInputs: { interpreter: LAUNCHER, stdin: "" },
            }),
          ],
          { kubeconfig: btoa(first) },
          { kubeconfig: btoa(second) },
        ),
      );
      expect(failures).toEqual(["update vm:index:Server edited (id)", "update vm:index:Server node (stdin)"]);
      expect(exceptions).toHaveLength(4);
    });

    it("fails on another CA, another server, or a certificate that a resource keeps", () => {
      expect(verdict(previewOf([provider(foreign)])).failures).toHaveLength(1);
      expect(verdict(previewOf([provider(moved)])).failures).toHaveLength(1);
      const storedCertificates = new Set(certificatesIn(JSON.stringify({ first })));
      expect(verdict(previewOf([provider(second)]), { storedCertificates }).failures).toHaveLength(1);
    });
  });

  it("reads a plan: every step but the harmless ones is a change", () => {
    const plans = {
      [urnOf("a")]: { steps: ["same"] },
      [urnOf("b")]: {
        steps: ["create-replacement", "replace", "delete-replaced"],
        goal: { inputDiff: { updates: { x: 2 }, deletes: ["y"] } },
      },
      [urnOf("c")]: { steps: ["import"] },
      [urnOf("default_1", "pulumi:providers:vm")]: { steps: ["create"] },
    };
    const resources = [{ urn: urnOf("b"), type: "vm:index:Server", inputs: { x: 1, y: 1, z: 1 } }];
    const { changes } = readPlans(plans, { version: 3, deployment: { resources } });
    expect(changes.map(({ op, newInputs }) => [op, newInputs])).toEqual([
      ["replace", { x: 2, z: 1 }],
      ["update", {}],
    ]);
  });
});

describe("the baseline", () => {
  const check =
    (...changes: PreviewedChange[]) =>
    () =>
      refusePendingTalosChanges("dev", previewOf(changes));
  const renewal = change("secrets", {}, {}, { type: OLD.secrets });
  const apply = (after: object, more = {}) =>
    change(
      "cp-1",
      { clientConfiguration: { clientKey: "a" }, configPatches: ["a"] },
      { configPatches: ["a"], ...after },
      { type: OLD.apply, ...more },
    );

  it("lets a renewal and other providers' changes pass", () => {
    expect(check(renewal, apply({ clientConfiguration: UNKNOWN }), change("vm", { a: 1 }, { a: 2 }))).not.toThrow();
  });

  it.each([
    [[renewal, apply({ clientConfiguration: UNKNOWN, configPatches: ["b"] })], /cp-1 \(configPatches\[0\]\)/],
    [[apply({ clientConfiguration: { clientKey: "b" } })], /clientConfiguration\.clientKey/],
    [[apply({}, { op: "delete" })], /delete .*ConfigurationApply cp-1/],
    [[change("secrets", {}, { talosVersion: "v1.9" }, { type: OLD.secrets })], /Secrets secrets \(talosVersion\)/],
  ])("refuses a pending change to a node or the secrets (%#)", (changes, message) => {
    expect(check(...changes)).toThrow(message);
  });
});
