import { expect, it } from "vitest";
import { checkEdits } from "../../../src/runtime/stack/plan/edit-checks";
import { closedPorts } from "../../../src/runtime/talos/firewall";
import type { Peer } from "../../../src/runtime/talos/firewall";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";

const PEERS: Peer[] = [
  { name: "cp-1", role: "controlplane", address: "192.0.2.11" },
  { name: "cp-2", role: "controlplane", address: "192.0.2.12" },
  { name: "w-1", role: "worker", address: "198.51.100.21" },
];
const BLOCK = "{ kind: NetworkDefaultActionConfig, ingress: block }";
let count = 0;
const rule = (ports, ingress, protocol = "tcp") =>
  `{ kind: NetworkRuleConfig, name: r${count++}, portSelector: { protocol: ${protocol}, ports: [${ports}] }, ingress: [${ingress}] }`;
const [ANYONE, CONTROL_PLANES] = ["{ subnet: 0.0.0.0/0 }", "{ subnet: 192.0.2.0/24 }"];
const CLUSTER = `${CONTROL_PLANES}, { subnet: 198.51.100.0/24 }`;
/** As Talos's guide has it. */
const SOUND = [
  BLOCK,
  rule("50000, 6443", ANYONE),
  rule("10250, 50001", CLUSTER),
  rule("2379-2380", CONTROL_PLANES),
  rule(4789, CLUSTER, "udp"),
];

const configOf = (documents: string[], machine = "type: controlplane") =>
  new MachineConfig(
    [
      `{ machine: { ${machine} }, cluster: { controlPlane: { endpoint: "https://192.0.2.11:6443" } } }`,
      ...documents,
    ].join("\n---\n"),
  );
const closed = (config, peers = PEERS, options = { self: "cp-1" }) =>
  closedPorts(config, peers, options).map(
    ({ port, shutOut, isVital }) => `${port}${isVital ? "!" : ""} ${shutOut.join(" ") || "all"}`,
  );

it.each<[string, string[], string[]]>([
  ["no firewall", [], []],
  ["the rules of Talos's guide", SOUND, []],
  [
    "a default of block alone",
    [BLOCK],
    ["50000! all", "6443! all", "10250 cp-2", "4789! cp-2 w-1", "50001! w-1", "2379! cp-2", "2380! cp-2"],
  ],
  ["a rule that leaves the workers out", SOUND.with(2, rule("10250, 50001", CONTROL_PLANES)), ["50001! w-1"]],
  [
    "an exception",
    SOUND.with(3, rule("2379-2380", "{ subnet: 192.0.2.0/24, except: 192.0.2.12/32 }")),
    ["2379! cp-2", "2380! cp-2"],
  ],
  ["the wrong protocol", SOUND.with(4, rule(4789, CLUSTER)), ["4789! cp-2 w-1"]],
  ["the other IP family", [rule(2380, '{ subnet: "::/0" }')], ["2380! cp-2"]],
  ["a Talos API for the other IP family", [rule(50000, '{ subnet: "::/0" }')], ["50000! all"]],
  [
    "rules that add up under block",
    [...SOUND.with(2, rule(10250, CLUSTER)), rule(50001, CONTROL_PLANES), rule(50001, "{ subnet: 198.51.100.0/24 }")],
    [],
  ],
  [
    "rules that each drop under accept",
    [rule(50001, CONTROL_PLANES), rule(50001, "{ subnet: 198.51.100.0/24 }")],
    ["50001! w-1"],
  ],
  ["a Talos API for the operator alone", [rule(50000, "{ subnet: 203.0.113.0/24 }")], ["50000 cp-2"]],
  [
    "KubeSpan, whose traffic is trusted",
    [BLOCK, rule("50000, 6443", ANYONE), rule(51820, ANYONE, "udp"), "{ kind: KubeSpanConfig, enabled: true }"],
    [],
  ],
  ["another CNI", [...SOUND.slice(0, 4), "{ kind: KubeNetworkConfig }"], []],
])("holds %s against the nodes", (_what, documents, expected) => {
  expect(closed(configOf(documents))).toEqual(expected);
});

it("asks nothing for nodes that the cluster does not have", () => {
  expect(closed(configOf([BLOCK, rule("50000, 6443", ANYONE)]), PEERS.slice(0, 1))).toEqual([]);
});

it("needs a worker's Talos API open to the control planes if they forward to it", () => {
  const config = configOf([rule(50000, "{ subnet: 203.0.113.0/24 }")], "type: worker");
  expect(closed(config, PEERS, { self: "w-1", isProxied: true })).toEqual(["50000! cp-1 cp-2"]);
});

it("lets pass what it cannot tell: a second network, and an address that is a name", () => {
  const inner = [rule("2379-2380, 50001", "{ subnet: 10.0.0.0/16 }")];
  const second = "type: controlplane, kubelet: { nodeIP: { validSubnets: [10.0.1.0/24] } }";
  expect(closed(configOf(inner, second))).toEqual([]);
  expect(
    closed(
      configOf(inner),
      PEERS.map((peer) => ({ ...peer, address: `${peer.name}.example` })),
    ),
  ).toEqual([]);
  expect(closed(configOf(inner))).toHaveLength(3);
});

it("refuses in a program without a spec what an edit closes, until its phrase is given", () => {
  const shut = configOf([rule(50001, CONTROL_PLANES)]);
  const problems = (before, confirm = []) =>
    checkEdits(new Map([["cp-1", { before, after: shut, changes: [] }]]), {
      ...{ confirm, place: "talos-stack.json", reinstall: "", mask: (text) => text, isRunning: true },
      peersOf: () => PEERS,
    }).problems;
  expect(problems(configOf([]))).toMatchObject([
    { message: expect.stringMatching(/port 50001.*w-1/), fix: expect.stringContaining('"close port 50001"') },
  ]);
  expect([problems(configOf([]), ["close port 50001"]), problems(shut)]).toEqual([[], []]);
});
