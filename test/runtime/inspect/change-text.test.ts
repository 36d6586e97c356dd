import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { ChangeText } from "../../../src/runtime/features/inspect/change-text";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { Masker } from "../../../src/runtime/talos/mask";

function shown(live: object, wanted: object, secretPatch = {}) {
  const [before, after] = [live, wanted].map((data) => new MachineConfig(YAML.stringify(data)));
  const masker = new Masker().addYaml(before.text).addYaml(after.text).addYaml(YAML.stringify(secretPatch), true);
  const text = new ChangeText(masker, after);
  return before.changesTo(after).flatMap((change) => text.linesOf(change));
}

describe("a change as text", () => {
  it("shows both sides of an ordinary setting, and the part of a list that differs", () => {
    const machine = (max, certSANs) => ({ machine: { sysctls: { max }, certSANs } });
    expect(shown(machine("1048576", ["a", "b", "c", "old.example"]), machine("8192", ["a", "b", "c"]))).toEqual([
      ...['- "1048576"', '+ "8192"'],
      ...["  - a", "  - b", "  - c", "- - old.example"],
    ]);
  });

  it("withholds free text that only the node has", () => {
    const args = (value) => ({ cluster: { apiServer: { extraArgs: { hook: value } } } });
    expect(shown(args("https://hooks.example/T0KEN"), args("https://hooks.example/"))).toEqual([
      "- [withheld]",
      "+ https://hooks.example/",
    ]);
    expect(shown(args("30s"), {})).toEqual(["- 30s"]);
  });

  it("shows a module's name and withholds its parameters, in both layouts", () => {
    const module = { name: "zfs", parameters: ["free=text"] };
    const layouts = [{ machine: { kernel: { modules: [module] } } }, { kind: "KernelModuleConfig", ...module }];
    for (const live of layouts) expect(shown(live, {}).join("\n")).toMatch(/^(?![^]*free=text)[^]*zfs/);
  });

  it("hides what stood in the place of a secret, even under a harmless key", () => {
    const label = (tier) => ({ machine: { nodeLabels: { tier } } });
    expect(shown(label("old-secret"), label("new-secret"), label("new-secret"))).toEqual([
      "- [withheld]",
      "+ [secret]",
    ]);
  });

  it("shows a manifest line by line, without the data of its Secret on either side", () => {
    const manifest = (name, password) => ({
      cluster: {
        inlineManifests: [
          { name: "db", contents: YAML.stringify({ kind: "Secret", metadata: { name }, stringData: { password } }) },
        ],
      },
    });
    const text = shown(manifest("first", "hunter2"), manifest("second", "swordfish")).join("\n");
    expect(text).toMatch(/^\+ +name: second$/m);
    expect(text).not.toMatch(/hunter2|swordfish|first/);
  });

  it("hides a short or folded value of a Secret, and a credential in an argument", () => {
    const contents = "kind: Secret\nstringData:\n  pin: '919'\n  a: >-\n    hunter2\n    swordfish\n";
    const wanted = { cluster: { inlineManifests: [{ contents }] }, machine: { pods: [{ args: ["--password=abc"] }] } };
    expect(shown({}, wanted).join("\n")).toMatch(/^(?![^]*(919|hunter2|swordfish|abc))[^]*kind: Secret/);
  });
});
