// One table, with one journal for every caller. A caller that lacks a gate does something that the others do not.
import { afterEach, describe, expect, it, onTestFinished } from "vitest";
import { MachineConfig } from "../../simulator/machine-config";
import { useTalosctl } from "../../toolchain";
import { CALLERS, stackOf } from "./callers";
import { Lab } from "./lab";

interface Situation {
  readonly title: string;
  readonly kind: "live" | "reboot" | "upgrade";
  readonly names: string[];
  readonly patch?: string;
  readonly arises?: (sim: Lab["sim"]) => unknown;
  readonly journal: string[];
  readonly refusal?: RegExp;
  readonly withIdentity?: boolean;
  /** These are about the plan of an update. A command lists its own steps, and records a machine before it plans. */
  readonly unannounced?: boolean;
  readonly confirm?: string[];
}

const drained = (name: string) => [`cordon ${name}`, `evict ${name}`];
const rebooted = (name: string) => [...drained(name), `reboot ${name}`, `uncordon ${name}`];
const CHANGES = ["ApplyConfiguration", "Reboot", "Upgrade"];

const swap = (a: string, b: string) => (sim) => {
  onTestFinished(() => sim.swapAddresses(a, b));
  return sim.swapAddresses(a, b).then(() => sim.settled());
};
const onChange = (faults: object) => (sim) =>
  sim.hooks.on({ method: CHANGES }, ({ node }) => Object.assign(node.faults, faults));
const afterDrain = (action: (sim) => unknown) => (sim) => {
  const journal = sim.journal.fromNow();
  sim.hooks.on({ where: () => journal.count("evict") > 0, times: 1 }, () => action(sim));
};
const unhealthyMember = (sim) => (sim.node("cp-3").faults.etcdUnhealthy = true);
const newMainboard = (sim) =>
  sim
    .node("w-2")
    .replaceMainboard()
    .then(() => sim.settled());
const crashesKubelet = "machine: {kubelet: {extraArgs: {bogus: 'true'}}}";
const crashesApiServer = `cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {defaults: {enforce: strict}}}]}}`;
const failsVolume = `{apiVersion: v1alpha1, kind: UserVolumeConfig, name: data, provisioning: {diskSelector: {match: system_disk}, minSize: 1GB}}`;
const undone = (name: string) => [`apply ${name}`, `apply ${name}`];
const SWAPPED = /machine at \S+ is w-2, not w-1\. w-1 answers at/;

const SITUATIONS: Situation[] = [
  { title: "all is well", kind: "live", names: ["cp-1", "w-1"], journal: ["apply cp-1", "apply w-1"] },
  { title: "all is well", kind: "reboot", names: ["cp-2", "w-1"], journal: [...rebooted("cp-2"), ...rebooted("w-1")] },
  ...(["live", "reboot"] as const).map((kind) => ({
    ...{ title: "another member of etcd is unhealthy", kind, names: ["cp-1", "w-1"], arises: unhealthyMember },
    ...{ journal: [], refusal: /cp-3 is not healthy/ },
  })),
  {
    ...{ title: "a member fails during the drain", kind: "reboot", names: ["cp-1"] },
    ...{ arises: afterDrain(unhealthyMember), journal: drained("cp-1"), refusal: /cp-3 is not healthy/ },
  },
  {
    ...{ title: "the kubelet crashes", kind: "live", names: ["cp-1", "cp-2", "cp-3"], patch: crashesKubelet },
    ...{ journal: undone("cp-1"), refusal: /cp-1.*kubelet.*unknown flag: --bogus[^]*has its former one back/ },
  },
  {
    ...{ title: "a worker's kubelet crashes", kind: "live", names: ["w-1", "w-2"], patch: crashesKubelet },
    ...{ journal: undone("w-1"), refusal: /w-1.*kubelet[^]*has its former one back/ },
  },
  {
    ...{ title: "the API server crashes", kind: "live", names: ["cp-1", "cp-2"], patch: crashesApiServer },
    ...{ journal: undone("cp-1"), refusal: /kube-apiserver keeps crashing.*"strict"[^]*has its former one back/ },
  },
  {
    ...{ title: "a volume cannot be made", kind: "live", names: ["w-1", "w-2"], patch: failsVolume },
    ...{ journal: undone("w-1"), refusal: /volume u-data is failed: no disks[^]*has its former one back/ },
  },
  {
    ...{ title: "workers do not come back", kind: "reboot", names: ["w-1", "w-2"] },
    ...{ arises: onChange({ neverComesBack: true }), journal: [...drained("w-1"), "reboot w-1"] },
    refusal: /w-1 .* to come back/,
  },
  {
    ...{ title: "a budget blocks the drain", kind: "reboot", names: ["w-1", "w-2"] },
    ...{ arises: (sim) => (sim.node("w-1").faults.drain = "blocked"), journal: ["cordon w-1"] },
    refusal: /cannot be evicted/,
  },
  ...(["live", "reboot", "upgrade"] as const).map((kind) => ({
    ...{ title: "two workers have swapped addresses", kind, names: ["w-1"], arises: swap("w-1", "w-2") },
    ...{ journal: [], refusal: SWAPPED },
  })),
  {
    ...{ title: "they have swapped, and the records have no identity", kind: "reboot", names: ["w-1"] },
    ...{ arises: swap("w-1", "w-2"), withIdentity: false, journal: [], refusal: SWAPPED },
  },
  {
    ...{ title: "they have swapped, whatever the phrase says", kind: "live", names: ["w-1"] },
    ...{ arises: swap("w-1", "w-2"), confirm: ["same machine w-1"], journal: [], refusal: SWAPPED },
  },
  {
    ...{ title: "they swap during the drain", kind: "reboot", names: ["w-1"] },
    ...{ arises: afterDrain(swap("w-1", "w-2")), journal: drained("w-1"), refusal: SWAPPED },
  },
  {
    ...{ title: "a node has a new mainboard", kind: "reboot", names: ["w-2"] },
    ...{ arises: newMainboard, journal: [], refusal: /another UUID/ },
  },
  {
    ...{ title: "a new mainboard is confirmed", kind: "live", names: ["w-2"], confirm: ["same machine w-2"] },
    ...{ arises: newMainboard, journal: ["apply w-2"] },
  },
  {
    ...{ title: "the plan has not announced it", kind: "reboot", names: ["w-1"], unannounced: true },
    ...{ journal: [], refusal: /"allow reboot of w-1"/ },
  },
  {
    ...{ title: "a staged config cannot boot", kind: "upgrade", names: ["w-2"], journal: [] },
    arises(sim) {
      const node = sim.node("w-2");
      const encryption = "    systemDiskEncryption: {state: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}\n";
      node.persistentConfig = new MachineConfig(node.config.text.replace("machine:\n", `machine:\n${encryption}`));
      onTestFinished(() => void (node.persistentConfig = node.config));
    },
    refusal: /would not come back from a reboot/,
  },
  {
    title: "all is well",
    kind: "upgrade",
    names: ["w-1"],
    journal: [...drained("w-1"), "upgrade w-1", "uncordon w-1"],
  },
];

describe.each(Object.entries(CALLERS))("%s", (caller, { run, kinds, hasPlan }) => {
  useTalosctl();
  const lab = new Lab({ controlPlanes: 3, workers: 2, talosVersion: "v1.12.2" }, { contract: "v1.12" });
  afterEach(async () => {
    const { sim } = lab;
    sim.hooks.clear();
    for (const node of sim.nodes) node.faults = {};
    await sim.settled();
    for (const { name } of sim.nodes) {
      const lifted = { metadata: { annotations: { "talos-stack/cordoned": null } }, spec: { unschedulable: null } };
      await sim.kubernetesRequest("PATCH", `/api/v1/nodes/${name}`, lifted);
    }
    await sim.kubernetes.settle();
  });

  const applies = ({ kind, unannounced, confirm, title }: Situation) =>
    kinds.includes(kind) &&
    (hasPlan || !(unannounced ?? confirm)) &&
    // It drops a staged config that is not the stack's, before it upgrades.
    !(caller === "repair" && title === "a staged config cannot boot");

  it.each(SITUATIONS.filter(applies))("$kind, when $title", async (situation) => {
    const { kind, names, patch, arises, journal: expected, refusal, withIdentity, confirm, unannounced } = situation;
    const turn = SITUATIONS.indexOf(situation);
    const change = {
      live: { patch: patch ?? `machine: {sysctls: {vm.swappiness: '${turn + 1}'}}` },
      reboot: { patch: `machine: {env: {TURN: turn-${turn}}}` },
      upgrade: { upgrade: "v1.12.6" },
    }[kind];
    const stack = stackOf(lab, { withIdentity });
    await arises?.(lab.sim);
    lab.patience = patch ? 15 : refusal ? 2 : 60;
    const journal = lab.sim.journal.fromNow();

    const error = await run(lab, stack, { names, confirm, unannounced, ...change }).catch((caught) => caught.message);

    // A config that is staged for a reboot changes nothing by itself, and `reboot` has none.
    const acts = journal.changes().filter((line) => kind === "live" || !line.startsWith("apply "));
    expect({ acts, error }).toEqual({ acts: expected, error: refusal && expect.stringMatching(refusal) });
    if (expected.length === 0) expect(journal.changes()).toEqual([]);
    if (kind === "upgrade" && !refusal) expect(journal.count("snapshot")).toBe(1);
  });
});
