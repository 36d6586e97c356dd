import { expect, it } from "vitest";
import { loadSpec } from "../../../src/runtime/spec/load";
import { patchTextsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { planRelease } from "../../../src/runtime/spec/releases/release-plan";
import { withPatchesFromCode } from "../../../src/runtime/stack/desired";
import { scratch } from "../scratch";

const SPEC = `version: 1
name: lab
vip: { address: 192.0.2.10, link: eth0.20 }
talosVersion: v1.11.6
kubernetesVersion: v1.33.2
contract: v1.11
nodes:
  cp-1:
    role: controlplane
    address: 192.0.2.11
    patches: [{ machine: { network: { interfaces: [{ interface: eth0, vlans: [{ vlanId: 20, dhcp: true }] }] } } }]
  w-1: &first
    role: worker
    address: 192.0.2.21
    patches:
      - machine: { files: [{ permissions: &mode 0644 }], nodeAnnotations: { b: 1.10, 010: on, c: ~ } }
      - machine: { sysctls: { a: &plain 1 } }
  w-2: { <<: *first, address: 192.0.2.22 }
releases:
  - { chart: "oci://r.example/a", version: 1.0.0, namespace: a, values: { mode: *mode } }
`;
const load = (text = SPEC) => loadSpec({ directory: scratch({ "cluster.yaml": text }) });

it("keeps numbers as they were typed through aliases and merge keys", () => {
  const spec = load();
  expect(patchTextsOf(planNodes(spec)[2]).slice(-2)).toEqual([
    expect.stringMatching(/"permissions":0644.*1\.10/),
    '{"machine":{"sysctls":{"a":1}}}',
  ]);
  expect(planRelease(spec.releases[0]).values).toMatchObject([{ text: '{"mode":0644}' }]);
});

it("puts the VIP on its VLAN, whether a file or the program declares that", () => {
  const [declared] = planNodes(load());
  expect(declared.generated[0]).toContain('"vlans":[{"vip"');

  const without = load(SPEC.replace(/ {4}patches: \[.*\n/, ""));
  const [bare] = planNodes(without);
  const lastSent = { patches: [{ text: declared.patches[0].text, code: true }] };
  expect(bare.generated).not.toEqual(declared.generated);
  expect(withPatchesFromCode(without, bare, lastSent).generated).toEqual(declared.generated);
});
