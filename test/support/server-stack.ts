// Stacks on the old provider whose machines are resources of a stand-in cloud, and simulated nodes.
import { type StateResource, wrapSecret as secret } from "../../src/runtime/tools/pulumi/state";
import { MachineConfig } from "../simulator/machine-config";
import { newSecrets } from "../simulator/operator";
import type { Simulator } from "../simulator/simulator";
import { startMachineProvider } from "./machine-provider";
import { oldCredentials, OldState } from "./old-state";
import { oldConfig, patchedByTalosctl, runConfigs } from "./pulumiverse-state";

export const SERVER = `class Server extends pulumi.CustomResource {
  declare readonly address: pulumi.Output<string>;
  constructor(name: string, args: object, opts?: pulumi.CustomResourceOptions) {
    super("cloud:index:Server", name, { address: undefined, ...args }, opts);
  }
}`;

/** Large enough for the runtime to store it apart from the nodes' requests. */
const SYSCTLS = `${"# Elasticsearch needs this.\n".repeat(2500)}machine:
  sysctls:
    vm.max_map_count: "262144" # the default is 65530
`;

/** A new server boots its user data. `deletedTooEarly` lists those that Kubernetes still had when they were deleted. */
export async function startCloud(...simulators: Simulator[]) {
  const deletedTooEarly: string[] = [];
  const cloud = await startMachineProvider("cloud", {
    Server: {
      computed: ["address"],
      replacedBy: ["userData"],
      async create({ label, userData }) {
        const node = await simulators[0].addNode(label);
        node.install(new MachineConfig(userData));
        await simulators[0].settled([node]);
        return { address: node.address };
      },
      async delete({ address }) {
        const simulator = simulators.find((one) => one.machineAt(address))!;
        const { items } = await simulator.kubernetesRequest("GET", "/api/v1/nodes");
        if (items.some(({ status }) => status.addresses.some((entry) => entry.address === address)))
          deletedTooEarly.push(address);
        simulator.machineAt(address)!.powerOff();
      },
    },
  });
  return { ...cloud, deletedTooEarly };
}

const HEAD = `import { readFileSync } from "node:fs";
import * as command from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import * as talos from "@pulumiverse/talos";

${SERVER}
`;

const BODY = `const secrets = new talos.machine.Secrets("secrets", {}, opts);
    const { clientConfiguration, machineSecrets } = secrets;
    const applies = names.map((name, index) => {
      const machineType = name.startsWith("cp-") ? "controlplane" : "worker";
      const config = talos.machine.getConfigurationOutput({ clusterName: "lab", clusterEndpoint, machineType, machineSecrets });
      const configPatches = [readFileSync("talos/sysctls.yaml", "utf8")];
      const args = { clientConfiguration, machineConfigurationInput: config.machineConfiguration, configPatches };
      return new talos.machine.ConfigurationApply(name, { ...args, node: addresses[index], onDestroy: { reset: true } }, opts);
    });
    const access = { clientConfiguration, node: addresses[0] };
    const bootstrap = new talos.machine.Bootstrap("etcd", access, { ...opts, dependsOn: applies });
    const { kubeconfigRaw: kubeconfig } = new talos.cluster.Kubeconfig("admin", access, { ...opts, dependsOn: bootstrap });`;

const CONSUMER = `new command.local.Command("kubernetes", { stdin: kubeconfig, triggers: [kubeconfig] }, opts);`;
const NAMES = `const names: string[] = require("./servers.json")[pulumi.getStack()];`;

const PROGRAMS = {
  component: `${HEAD}${NAMES}
class Site extends pulumi.ComponentResource {
  kubeconfig: pulumi.Output<string>;
  constructor() {
    super("lab:index:Site", "site");
    const opts = { parent: this };
    const servers = names.map((label) => new Server(label, { label }, opts));
    // From here
    const addresses = servers.map(({ address }) => address);
    const clusterEndpoint = pulumi.interpolate\`https://\${addresses[0]}:6443\`;
    ${BODY}
    // to here.
    ${CONSUMER}
    this.kubeconfig = kubeconfig;
  }
}
export const { kubeconfig } = new Site();
`,
  "inside apply": `${HEAD}${NAMES}
const opts = {};
const servers = names.map((label) => new Server(label, { label }));
// From here
export const kubeconfig = pulumi.all(servers.map(({ address }) => address)).apply((addresses) => {
    const clusterEndpoint = \`https://\${addresses[0]}:6443\`;
    ${BODY}
    ${CONSUMER}
    return kubeconfig;
});
// to here.
`,
};

/** What an operator puts between the two marks, as CONVERT.md tells them. */
export const CONVERTED = `const spec = talos.loadClusterSpec();
    names.forEach((name, index) => Object.assign(spec.nodes[name], { address: servers[index].address, machine: servers[index].id }));
    spec.endpoint = pulumi.interpolate\`https://\${servers[0].address}:6443\`;
    const { kubeconfig } = new talos.TalosCluster("cluster", spec, opts);`;

export const BETWEEN_MARKS = /(?<=\/\/ From here\n)[^]*(?=\n *\/\/ to here)/;

/** The state of one stack. The simulator's machines are running its configs afterwards. */
export async function serverStack(
  shape: keyof typeof PROGRAMS,
  simulator: Simulator,
  stack: string,
  version = "0.7.1",
) {
  const { nodes } = simulator;
  const endpoint = `https://${nodes[0].address}:6443`;
  const secrets = await newSecrets();
  const credentials = oldCredentials(secrets, { endpoint });
  const old = new OldState(credentials, { stack, version });
  const parent = shape === "component" ? old.add("lab:index:Site", "site") : undefined;
  const provider = old.provider("cloud", "default", {});
  const servers = nodes.map(({ name: label, address }) => {
    const values = { inputs: { label }, outputs: { label, address } };
    return old.add("cloud:index:Server", label, { id: `${stack}-${label}`, parent, provider, ...values });
  });
  const waitsFor = (...indexes: number[]) =>
    shape === "component" ? [...new Set(indexes)].map((i) => servers[i]) : [];
  const keys = old.secrets("secrets", { parent });
  const [controlplane, worker] = await Promise.all(
    ["controlplane", "worker"].map((role) => oldConfig(secrets, "0.7.1", role, endpoint)),
  );
  const patched = await Promise.all([controlplane, worker].map((config) => patchedByTalosctl(config, SYSCTLS)));
  const configs: Record<string, string> = {};
  const applies = nodes.map(({ name, address }, index): StateResource => {
    configs[name] = patched[Number(name.startsWith("w-"))];
    const args = { node: address, configPatches: [SYSCTLS], onDestroy: { reset: true } };
    const options = { parent, dependsOn: [keys, ...waitsFor(0, index)] };
    return old.apply(name, name.startsWith("w-") ? worker : controlplane, args, options, configs[name]);
  });
  const access = { node: nodes[0].address };
  const bootstrap = old.bootstrap("etcd", access, { parent, dependsOn: [keys, ...waitsFor(0), ...applies] });
  const admin = old.kubeconfig("admin", access, { parent, dependsOn: [keys, ...waitsFor(0), bootstrap] });
  old.consumer("kubernetes", secret(credentials.kubeconfig), { parent, dependsOn: [admin] });
  old.root.outputs = { kubeconfig: secret(credentials.kubeconfig) };
  await runConfigs(simulator, configs);
  return { state: old.export, secrets, kubeconfig: credentials.kubeconfig };
}

/** The files of the project, for these stacks. */
export function serverProject(shape: keyof typeof PROGRAMS, simulators: Record<string, Simulator>, version = "0.7.1") {
  const dependencies = { "@pulumi/command": "^1.2.1", "@pulumi/pulumi": "^3.226.0", "@pulumiverse/talos": version };
  const compilerOptions = { target: "es2020", module: "commonjs", moduleResolution: "node", noCheck: true };
  const names = Object.entries(simulators).map(([stack, { nodes }]) => [stack, nodes.map(({ name }) => name)]);
  return {
    "Pulumi.yaml": "name: lab\nruntime: nodejs\n",
    "package.json": JSON.stringify({ name: "lab", private: true, dependencies }),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "servers.json": JSON.stringify(Object.fromEntries(names)),
    "talos/sysctls.yaml": SYSCTLS,
    "index.ts": PROGRAMS[shape],
  };
}
