// Random edits, some of which break their node, through each API's own steps. UNDO_SEEDS=1-50 plays more.
import { describe, expect, it, vi } from "vitest";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { useTalosctl } from "../../toolchain";
import { CALLERS, repairTo, stackOf } from "./callers";
import { Lab } from "./lab";

const [FIRST, LAST] = (process.env.UNDO_SEEDS ?? "1-5").split("-").map(Number);
const SEEDS = Array.from({ length: LAST - FIRST + 1 }, (_, index) => FIRST + index);
const CUT_OFF = "192.0.2.9";

const BREAKS = {
  kubelet: { machine: { kubelet: { extraArgs: { bogus: "true" } } } },
  "static pod": { cluster: { scheduler: { extraArgs: { bogus: "true" } } } },
  volume: {
    apiVersion: "v1alpha1",
    kind: "UserVolumeConfig",
    name: "data",
    provisioning: { diskSelector: { match: "system_disk" }, minSize: "1GB" },
  },
  network: { machine: { network: { interfaces: [{ interface: "eth0", addresses: [`${CUT_OFF}/24`] }] } } },
  nothing: { machine: { sysctls: { "vm.swappiness": "1" } } },
};

/** Each kind of break comes in turn, and the seed's bits choose the rest. */
function caseOf(seed: number) {
  const bits = Math.imul(seed, 0x9e3779b1) >>> 8;
  const kind = Object.keys(BREAKS)[seed % 5];
  const mode = ["undo", "kill", "keep"][seed % 3];
  const reboots = kind !== "network" && (bits & 1) === 1;
  const names = kind === "static pod" || (kind !== "network" && bits & 2) ? ["cp-1", "cp-2", "cp-3"] : ["w-1", "w-2"];
  const documents = [BREAKS[kind], ...(reboots ? [{ machine: { env: { SEED: `seed-${seed}` } } }] : [])];
  return {
    seed,
    kind,
    mode,
    reboots,
    names,
    patches: documents.map((one) => JSON.stringify(one)),
    killAt: 1 + ((bits >> 2) & 1),
  };
}

const isWorse = (node) =>
  node.address === CUT_OFF ||
  ["kubelet", "kube-scheduler"].some((name) => node.components.exitOf(name)) ||
  node.config?.document("UserVolumeConfig") !== undefined;

/** From this many configs on, the update's process is gone: nothing that it still tries reaches a node. */
function killAfter(configs: number) {
  const { call } = Talosctl.prototype;
  let sent = 0;
  return vi.spyOn(Talosctl.prototype, "call").mockImplementation(async function (this: Talosctl, args, options) {
    if (sent >= configs) throw new Error("killed");
    const result = await call.call(this, args, options);
    if (args[0] === "apply-config") sent++;
    return result;
  });
}

describe.each(["TalosCluster", "a migrated program"])("at most one batch is ever worse, in %s", (api) => {
  useTalosctl();
  const nodes = { "w-1": { followsNetwork: true }, "w-2": { followsNetwork: true } };
  const lab = new Lab({ controlPlanes: 3, workers: 2, talosVersion: "v1.12.2", nodes }, { contract: "v1.12" });

  it.each(SEEDS.map(caseOf))(
    "seed $seed: $kind, $mode, reboot $reboots",
    async ({ kind, mode, names, patches, killAt }) => {
      const stack = stackOf(lab);
      const everWorse = new Set<string>();
      const watch = setInterval(() => lab.sim.nodes.filter(isWorse).forEach(({ name }) => everWorse.add(name)), 20);
      lab.patience = kind === "network" ? 4 : 12;
      const change = { names, patch: patches, gates: mode === "keep" ? { onFailure: "keep" } : {} };
      const update = () => CALLERS[api].run(lab, stack, change).catch((error) => error.message);

      const killer = mode === "kill" ? killAfter(killAt) : undefined;
      await update();
      killer?.mockRestore();
      if (mode !== "undo") await update();
      clearInterval(watch);

      expect([...everWorse].filter((name) => name !== names[0])).toEqual([]);
      if (kind === "nothing") expect(lab.sim.node(names.at(-1)).config.machine.sysctls).toBeDefined();
      else if (mode !== "kill") expect([...everWorse]).toEqual([names[0]]);
      if (mode === "undo") expect(lab.sim.nodes.filter(isWorse)).toEqual([]);

      lab.patience = 60;
      await repairTo(lab, stack, names);
      expect(lab.sim.nodes.filter(isWorse)).toEqual([]);
      expect([...lab.sim.kubernetes.kubelets.seen.values()]).not.toContain(true);
    },
  );
});
