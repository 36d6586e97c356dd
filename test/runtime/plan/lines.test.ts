import { expect, it } from "vitest";
import YAML from "yaml";
import { EditShapes } from "../../../src/runtime/stack/plan/alike";
import { nodeAction } from "../../../src/runtime/stack/plan/plan";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { blocksOf, readPage } from "../../docs/manual";
import { asItIs, patchAll, planOf } from "./stack";

const sysctl = { machine: { sysctls: { "vm.swappiness": "10" } } };
const env = { machine: { env: { GREETING: "hello" } } };

it("gives each consequence a line, and nodes with the same change one between them", async () => {
  const { text } = await planOf(
    (spec) => (spec.onRemove = "reset"),
    (spec) => {
      spec.patches = { all: [sysctl] };
      spec.nodes["w-3"] = { role: "worker", address: "192.0.2.23", installDisk: "/dev/nvme0n1" };
      spec.nodes["w-4"] = {
        role: "worker",
        address: "192.0.2.24",
        patches: [{ machine: { install: { disk: "/dev/vdb" } } }],
      };
      delete spec.nodes["w-2"];
    },
  );
  expect(text.split("\n")).toEqual([
    "Plan for prod, from cluster.yaml",
    "  cp-1, w-1   add machine.sysctls.vm.swappiness",
    "  w-3         install: ERASES /dev/nvme0n1",
    "  w-4         install: ERASES /dev/vdb",
    "  w-2         remove: drains it and ERASES its data",
    "  w-2         only Talos's own partitions are wiped; user volumes and other disks stay as they are",
  ]);
});

it("prints the plan that the README shows for its spec", async () => {
  const readme = readPage("README.md");
  const shown = YAML.parse(blocksOf(readme, "yaml")[0]!);
  const { text } = await planOf(
    (spec) => Object.assign(spec, structuredClone(shown), { talosVersion: "v1.12.5" }),
    (spec) => {
      spec.talosVersion = shown.talosVersion;
      spec.nodes["w-2"] = { role: "worker", address: "10.0.0.22" };
    },
  );
  expect(text).toBe(blocksOf(readme, "text")[0]);
});

it.each([
  ["drain", "w-1 | add machine.env.GREETING: drains and reboots"],
  ["stage", "w-1 | add machine.env.GREETING: waits for its next boot"],
  [
    "refuse",
    "w-1 | add machine.env.GREETING: needs a reboot, but reboots are refused, so the update will fail at this node",
  ],
])("follows rollout.reboot: %s", async (reboot, line) => {
  const { lines } = await planOf(
    (spec) => (spec.rollout = { reboot }),
    (spec) => (spec.nodes["w-1"].patches = [env]),
  );
  expect(lines).toEqual([line]);
});

it("says that a disk takes effect only at an install", async () => {
  const { lines } = await planOf(asItIs, (spec) => (spec.nodes["w-1"].installDisk = "/dev/sdb"));
  expect(lines).toEqual(["w-1 | change machine.install.disk: takes effect only at an install"]);
});

it("says what is added, changed and removed, and names a whole document once", async () => {
  const volume = (name) => ({
    ...{ apiVersion: "v1alpha1", kind: "UserVolumeConfig", name },
    provisioning: { diskSelector: { match: "!system_disk" }, maxSize: "1GB" },
  });
  const { lines } = await planOf(
    (spec) => (spec.nodes["w-1"].patches = [{ machine: { sysctls: { a: "1", b: "1" } } }, volume("old")]),
    (spec) => (spec.nodes["w-1"].patches = [{ machine: { sysctls: { b: "2", c: "1" } } }, volume("new")]),
  );
  expect(lines).toEqual([
    "w-1 | add machine.sysctls.c, UserVolumeConfig/new",
    "change machine.sysctls.b",
    "remove machine.sysctls.a",
    "remove UserVolumeConfig/old: Talos unmounts it, so pods lose its files, which stay on the disk",
  ]);
});

it("names the extensions that an image loses and gains, and no kernel argument's value", async () => {
  const applied = (spec) => (spec.image = { extensions: ["siderolabs/iscsi-tools", "siderolabs/zfs"] });
  const dropped = await planOf(applied, (spec) => spec.image.extensions.shift());
  expect(dropped.lines).toEqual([
    "cp-1, w-1, w-2 | upgrade Talos to an image that removes siderolabs/iscsi-tools: drains and reboots",
  ]);
  const { plan, lines } = await planOf(applied, (spec) =>
    Object.assign(spec, { talosVersion: "v1.12.7", image: { kernelArgs: ["token=hunter2"] } }),
  );
  expect(plan.nodes[0].talos.image).toEqual([
    "removes siderolabs/iscsi-tools, siderolabs/zfs",
    "adds the kernel argument token=…",
  ]);
  expect(lines.join(" ")).toContain("upgrade Talos v1.12.6 to v1.12.7, with an image that removes");
});

it("shows the batches, pool after pool", async () => {
  const { lines } = await planOf((spec) => {
    spec.pools = { big: { role: "worker", batchSize: 2 } };
    for (const n of [3, 4, 5]) spec.nodes[`w-${n}`] = { pool: "big", address: `192.0.2.2${n}` };
  }, patchAll(sysctl));
  expect(lines.slice(-5)).toEqual(["batches | 1. cp-1", "2. w-1", "3. w-2", "4. w-3, w-4", "5. w-5"]);
});

it("says what etcd survives when the number of control planes changes", async () => {
  const three = (spec) => {
    for (const n of [2, 3]) spec.nodes[`cp-${n}`] = { role: "controlplane", address: `192.0.2.1${n}` };
  };
  expect((await planOf(three, (spec) => delete spec.nodes["cp-3"])).lines.at(-1)).toBe(
    "the cluster | goes from 3 control planes to 2, and etcd then stops if any of them fails",
  );
  expect((await planOf(asItIs, three)).lines.at(-1)).toMatch(
    /from 1 control plane to 3, .* keeps working if 1 of them fails$/,
  );
});

it("names an upgrade, and not the images that follow it", async () => {
  const { lines } = await planOf(asItIs, (spec) =>
    Object.assign(spec, { talosVersion: "v1.12.7", kubernetesVersion: "v1.33.3" }),
  );
  expect(lines).toEqual([
    "cp-1, w-1, w-2 | upgrade Talos v1.12.6 to v1.12.7: drains and reboots",
    "upgrade Kubernetes v1.33.2 to v1.33.3",
  ]);
});

it("upgrades only the node that gets an image of its own", async () => {
  const { plan } = await planOf(asItIs, (spec) => (spec.nodes["w-2"].installerImage = "registry.example/gpu"));
  expect(plan.nodes).toMatchObject([{ name: "w-2", talos: { to: "registry.example/gpu:v1.12.6" }, reboot: true }]);
});

it("wipes by what was stored, and never for a rename or a replacement", async () => {
  const resetting = (spec) => Object.assign(spec, { onRemove: "reset" });
  const moved = await planOf(resetting, ({ nodes }) => {
    nodes.one = { ...nodes["w-1"], hostname: "w-1" };
    delete nodes["w-1"];
    nodes["w-2"].address = "192.0.2.32";
  });
  expect(moved.lines).toEqual([
    "w-2 | install: ERASES /dev/sda",
    "one | is renamed from w-1, with no drain and no wipe",
    "w-2 at 192.0.2.22 | remove: keeps its data",
    "if this machine itself now answers at 192.0.2.32, it stays and nothing is erased",
  ]);
  const late = await planOf(asItIs, (spec) => delete resetting(spec).nodes["w-2"]);
  expect(late.lines).toEqual([
    "w-2 | remove: drains it and keeps its data",
    "cp-1, w-1 | onRemove becomes reset: nothing happens now, and a later removal ERASES the node's data",
  ]);
});

it("does not call an adopted node an install", async () => {
  const tamper = (state) => state.filter(({ urn }) => !urn.includes("-node-"));
  const { plan } = await planOf(asItIs, (spec) => (spec.nodes["w-3"] = { role: "worker", address: "192.0.2.23" }), {
    tamper,
  });
  expect(plan.nodes.map(({ install, notes }) => install?.disk ?? notes[0].split(":")[0])).toEqual([
    ...Array(3).fill("take over"),
    "/dev/sda",
  ]);
});

it("does not take a patch that a preview does not know for one that is gone", async () => {
  const applied = (spec) => (spec.nodes["w-1"].patches = [env]);
  const { lines } = await planOf(applied, (spec) => delete spec.nodes["w-1"].patches, {
    unknown: ["nodes/w-1/patches/0"],
  });
  expect(lines).toEqual([expect.stringMatching(/^w-1 \| part of its config is not known until the update runs/)]);
});

it("refuses to plan from a request that does not open", async () => {
  const tamper = (state) => state.map((entry) => ({ ...entry, outputs: { ...entry.outputs, stdin: null } }));
  await expect(planOf(asItIs, asItIs, { tamper })).rejects.toThrow(/cannot be read from the stack's state/);
});

it("shows no key that only a secret patch spells, whether it comes or goes", async () => {
  const registries = { mirrors: { "hidden-host.example": { endpoints: ["https://mirror.example"] } } };
  const text = JSON.stringify({ machine: { env: { HIDDEN_NAME: "hidden-value" }, registries } });
  const add = (spec) => (spec.nodes["w-1"].patches = [sysctl, { text, source: "secret.yaml", secret: true }]);
  for (const result of [await planOf(asItIs, add), await planOf(add, (spec) => delete spec.nodes["w-1"].patches)]) {
    expect(JSON.stringify(result)).not.toMatch(/hidden/i);
    expect(result.text).toContain("machine.sysctls.vm.swappiness");
    expect(result.text).toContain("machine.env.[secret]: drains and reboots");
  }
});

it("says that a release with mode: once is left alone", async () => {
  const chart = (name, more = {}) => ({ chart: `oci://registry.example/${name}`, version: "1.0.0", ...more });
  const once = { mode: "once" };
  const { lines } = await planOf(
    (spec) => (spec.releases = [chart("a"), chart("b", once), chart("c", once), chart("d", once)]),
    (spec) =>
      (spec.releases = [
        ...[chart("a", once), chart("b", { ...once, version: "2.0.0" })],
        ...[chart("c"), chart("d", once), chart("e", once)],
      ]),
  );
  expect(lines).toEqual([
    "default/a | Helm release has mode: once, so it is left alone, and only the spec's edit is stored",
    "default/b | Helm release has mode: once, so it is left alone, and only the spec's edit is stored",
    "default/c | upgrade Helm release: changes mode",
    "default/e | install Helm release if it is absent, and then leave it alone: 1.0.0",
  ]);
});

it("lists Helm releases, without their values", async () => {
  const chart = (name, more = {}) => ({
    chart: `oci://registry.example/${name}`,
    version: "1.0.0",
    namespace: "apps",
    ...more,
  });
  const { lines } = await planOf(
    (spec) =>
      (spec.releases = [
        chart("a"),
        chart("b"),
        chart("c", { onRemove: "uninstall" }),
        chart("d", { onRemove: "keep" }),
      ]),
    (spec) =>
      (spec.releases = [chart("a", { version: "1.1.0", values: { password: "hunter2" } }), chart("b"), chart("e")]),
  );
  expect(lines).toEqual([
    "apps/a | upgrade Helm release: 1.0.0 to 1.1.0; adds the values at password",
    "apps/e | install Helm release: 1.0.0",
    "apps/c | uninstall Helm release",
    "apps/d | Helm release leaves the spec, and keeps running",
  ]);
});

it.each([
  [{ retainOnDelete: true }, ["apps/a | Helm release leaves the spec, and keeps running"]],
  [
    { deletedWith: "urn:pulumi:prod::lab::cloud:index:Network::lan" },
    [
      "w-2 | remove: drains it and ERASES its data, unless lan is deleted too",
      "apps/a | uninstall Helm release, unless lan is deleted too",
      expect.stringMatching(/^w-2 \| only Talos's own partitions/),
    ],
  ],
])("follows the option %j, with which Pulumi skips a delete", async (option, expected) => {
  const release = {
    name: "a",
    namespace: "apps",
    chart: "oci://registry.test/a",
    version: "1.0.0",
    onRemove: "uninstall",
  };
  const { lines } = await planOf(
    (spec) => Object.assign(spec, { onRemove: "reset", releases: [release] }),
    (spec) => {
      delete spec.nodes["w-2"];
      delete spec.releases;
    },
    { tamper: (state) => state.map((entry) => ({ ...entry, ...option })) },
  );
  expect(lines).toEqual(expected);
});

it("runs talosctl no more often for 100 nodes than for 4, and fits their names in 116 columns", async () => {
  const withWorkers = (count) => (spec) => {
    for (let index = 1; index < count; index++)
      spec.nodes[`w-${index}`] = { role: "worker", address: `192.0.2.${20 + index}`, labels: { rack: `r${index}` } };
  };
  const [few, many] = [
    await planOf(withWorkers(4), patchAll(sysctl)),
    await planOf(withWorkers(100), patchAll(sysctl)),
  ];
  expect(many.calls.length).toBe(few.calls.length);
  expect(many.plan.nodes.map(({ changes }) => changes[0].path)).toEqual(
    Array(100).fill("machine.sysctls.vm.swappiness"),
  );
  expect(many.text.split("\n").filter((line) => line.length > 116)).toEqual([]);
});

it("tells nodes apart by the values that an edit touches, and by no others", () => {
  const keyOf = (hostname: string, rack: string, added: string) => {
    const own = `machine: { network: { hostname: ${hostname} }, nodeLabels: { rack: ${rack} } }`;
    return new EditShapes().keyOf([own], [own, added], /^$/);
  };
  const [other, rack] = ["machine: { nodeLabels: { zone: a } }", "machine: { nodeLabels: { rack: r1 } }"];
  expect(keyOf("w-1", "r1", other)).toBe(keyOf("w-2", "r2", other));
  expect(keyOf("w-1", "r1", rack)).not.toBe(keyOf("w-2", "r2", rack));
});

it("counts the paths that it has no room for", () => {
  const changes = Array.from({ length: 30 }, (_, index) => ({
    path: `machine.sysctls.k${index}`,
    action: "add" as const,
    effect: "immediate" as const,
  }));
  const nodes = [nodeAction("w-1", { changes, apply: "live" })];
  expect(formatPlan({ stack: "prod", nodes, releases: [], settings: [] })).toMatch(/k23\s+and\s+6\s+more$/);
});
