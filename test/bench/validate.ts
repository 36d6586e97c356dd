import { join } from "node:path";
import { CHECKOUT, writeFiles } from "../support/checkout";
import { commitAll } from "../support/git";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { type Row, row, sideBySide } from "./measure";

/** Each worker has its own name, disk and label, and shares a folder, a named file and, by a merge key, an inline patch. */
function specOf(nodes: number): string {
  const own = (n: number) =>
    `address: 10.1.${n >> 8}.${n & 255}, installDisk: /dev/disk/by-id/disk-${n}, labels: { rack: r${n % 20} }`;
  const shared = "role: worker, patches: [shared.yaml, { machine: { nodeAnnotations: { revision: 1.10 } } }]";
  return `version: 1
name: lab
endpoint: https://192.0.2.10:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
contract: v1.12
nodes:
${[1, 2, 3].map((n) => `  cp-${n}: { role: controlplane, address: 192.0.2.1${n} }`).join("\n")}
  w-1: &worker { ${shared}, ${own(1)} }
${Array.from({ length: nodes - 4 }, (_, n) => `  w-${n + 2}: { <<: *worker, ${own(n + 2)} }`).join("\n")}
`;
}

/** Five pools with an image, a disk, labels and a patch each, and a static address for every node from one template. */
function fleetOf(nodes: number): Record<string, string> {
  const pools = [0, 1, 2, 3, 4];
  const pool = (n: number) =>
    `  p${n}: { role: ${n === 0 ? "controlplane" : "worker"}, image: { extensions: [example/e${n}] }, ` +
    `installDisk: { model: "M${n}*" }, labels: { pool: p${n} }, vars: { mtu: ${1500 + n} } }`;
  // One node in each pool, two more control planes, and then workers.
  const poolAt = (n: number) => (n < 5 ? n : n < 7 ? 0 : 1 + (n % 4));
  const node = (n: number) => `  n-${n}: { pool: p${poolAt(n)}, address: 10.1.${1 + (n >> 7)}.${1 + (n & 127)} }`;
  return {
    "base.yaml": `${specOf(5).replace(/^nodes:[^]*/m, "")}vars: { gateway: 10.1.0.1 }\npools:\n${pools.map(pool).join("\n")}\n`,
    "cluster.yaml": `extends: base.yaml\nnodes:\n${Array.from({ length: nodes }, (_, n) => node(n)).join("\n")}\n`,
    "patches/all/link.yaml.tpl":
      "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\nmtu: ${mtu}\n" +
      "addresses: [{ address: ${node.address}/16 }]\nroutes: [{ gateway: ${gateway} }]\n",
    ...Object.fromEntries(
      pools.map((n) => [`patches/pool/p${n}/a.yaml`, `machine: { sysctls: { vm.swappiness: "${n}" } }\n`]),
    ),
  };
}

const uniformOf = (nodes: number) => ({
  "cluster.yaml": specOf(nodes),
  "shared.yaml": 'machine: { sysctls: { vm.nr_hugepages: "1024" } }\n',
  "patches/all/time.yaml": "machine: { time: { servers: [192.0.2.1] } }\n",
});

export async function benchValidate(rounds = 7): Promise<Row[]> {
  const workspace = new Workspace();
  const validating = (filesOf: (nodes: number) => Record<string, string>, nodes: number) => {
    const cwd = workspace.path(`${filesOf.name}-${nodes}`);
    writeFiles(cwd, { "Pulumi.yaml": "name: lab\n", ...filesOf(nodes) });
    const args = [join(CHECKOUT, "lib/runtime/cli/main.js"), "validate", "--stack", "dev"];
    return () => succeeds(workspace.run(process.execPath, args, { cwd }));
  };
  try {
    const [many, few] = await sideBySide([validating(uniformOf, 500), validating(uniformOf, 5)], rounds);
    const [fleet, small] = await sideBySide([validating(fleetOf, 500), validating(fleetOf, 5)], rounds);
    return [
      row("`talos-stack validate`, 500 nodes that share their patches against 5", many, few, 2),
      row("`talos-stack validate`, 500 nodes in five pools against 5", fleet, small, 3),
    ];
  } finally {
    await workspace.remove();
  }
}

export async function benchPlanAgainst(rounds = 7): Promise<Row[]> {
  const workspace = new Workspace();
  const measure = async (title: string, files: Record<string, string>) => {
    const cwd = workspace.path(title.replaceAll(" ", "-"));
    await succeeds(workspace.generator([cwd, "--yes", "--no-install"]));
    writeFiles(cwd, files);
    await commitAll(cwd);
    writeFiles(cwd, { "patches/all/new.yaml": 'machine: { sysctls: { fs.file-max: "100000" } }\n' });
    const cli = join(CHECKOUT, "lib/runtime/cli/main.js");
    const running = (args: string[]) => () =>
      succeeds(workspace.run(process.execPath, [cli, ...args, "--stack", "prod"], { cwd }));
    const [plan, validate] = await sideBySide([running(["plan", "--against", "HEAD"]), running(["validate"])], rounds);
    return row(`\`plan --against\` for a patch to 100 nodes ${title}, against \`validate\``, plan, validate, 2);
  };
  try {
    return [await measure("that are alike", uniformOf(100)), await measure("in five pools", fleetOf(100))];
  } finally {
    await workspace.remove();
  }
}

/** A quarter each of patches for the kubelet, the kernel, a registry and the API server, with comments. */
function olderPatches(count: number): Record<string, string> {
  const patchOf = (n: number) =>
    [
      ["all", `machine:\n  kubelet:\n    extraArgs:\n      v: "${n % 9}"\n  nodeLabels:\n    label-${n}: a`],
      ["all", `machine:\n  sysctls:\n    net.example.value${n}: "${n}"`],
      ["worker", `machine:\n  registries:\n    mirrors:\n      r${n}.example:\n        endpoints: [https://m.example]`],
      ["controlplane", `cluster:\n  apiServer:\n    certSANs:\n      - api-${n}.example`],
    ][n % 4];
  const files = Array.from({ length: count }, (_, n) => {
    const [folder, text] = patchOf(n);
    return [`patches/${folder}/${n}.yaml`, `# Patch ${n}.\n${text}\n`];
  });
  return Object.fromEntries(files);
}

export async function benchContract(rounds = 7): Promise<Row[]> {
  const workspace = new Workspace();
  const spec = uniformOf(5);
  const files = { ...spec, ...olderPatches(200), "cluster.yaml": spec["cluster.yaml"].replace("v1.12.6", "v1.14.1") };
  // Each conversion needs a project that has not been converted.
  const projects = Array.from({ length: rounds + 2 }, (_, n) => workspace.path(`project-${n}`));
  for (const cwd of projects) writeFiles(cwd, { "Pulumi.yaml": "name: lab\n", ...files });
  const running = (cwd: string, args: string[]) =>
    succeeds(workspace.run(process.execPath, [join(CHECKOUT, "lib/runtime/cli/main.js"), ...args], { cwd }));
  try {
    const [converting, validating] = await sideBySide(
      [
        () => running(projects.pop(), ["upgrade-contract", "v1.14", "--yes"]),
        () => running(projects[0], ["validate", "--stack", "dev"]),
      ],
      rounds,
    );
    return [row("`upgrade-contract` for 200 patches, against `validate`", converting, validating, 2)];
  } finally {
    await workspace.remove();
  }
}
