import { defaultsOf } from "../../src/runtime/formats/compat/provider-defaults";
import { sha256 } from "../../src/runtime/support/json";
import { type Argument, runProgram } from "../../src/runtime/support/process";
import { type StackState, wrapSecret as secret } from "../../src/runtime/tools/pulumi/state";
import { MachineConfig } from "../simulator/machine-config";
import { newSecrets } from "../simulator/operator";
import type { Simulator } from "../simulator/simulator";
import { waitUntil } from "../simulator/wait";
import { anyTalosctl } from "../toolchain/talosctl-versions";
import { oldCredentials, OldState } from "./old-state";
import type { Project } from "./project";
import { succeeds } from "./run";

export interface ReferenceOptions {
  /** Its machines become the stack's nodes, and are running its configs afterwards. */
  simulator?: Simulator;
  project?: string;
  stack?: string;
  /** Of `@pulumiverse/talos`: 0.4.0 or later, and 0.8 needs talosctl 1.13. */
  version?: string;
  /** Only contacted when the schematic is created or edited. */
  factoryUrl?: string;
  /** The text of a secrets.yaml. The default is fresh. */
  secrets?: string;
  /** Until the certificates expire. Negative ones have. */
  clientDays?: number;
  kubeconfigDays?: number;
  /** The installer's tag in the configs. */
  installerTag?: string;
}

const SCHEMATIC =
  "customization:\n    systemExtensions:\n        officialExtensions:\n            - siderolabs/iscsi-tools\n";
export const SCHEMATIC_ID = sha256(SCHEMATIC);
const INSTALLER_TAG = "v1.12.6";
/** No simulator hands these out, and nothing listens on them. */
const IDLE_NODES = {
  "cp-1": "127.0.9.1",
  "cp-2": "127.0.9.2",
  "cp-3": "127.0.9.3",
  "w-1": "127.0.9.4",
  "w-2": "127.0.9.5",
};

/** Nodes named cp-N are control planes. Tests edit the lines that define `nodes` and `zone`. */
export function referenceProgram(
  nodes: Record<string, string>,
  endpoint: string,
  from = "@pulumiverse/talos",
  tag = INSTALLER_TAG,
): string {
  return `import * as command from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import * as talos from "${from}";

const nodes: Record<string, string> = ${JSON.stringify(nodes)};
const zone = "a";

const secrets = new talos.machine.Secrets("secrets", {});
const image = new talos.imagefactory.Schematic("image", { schematic: ${JSON.stringify(SCHEMATIC)} });
const installer = pulumi.interpolate\`factory.example/metal-installer/\${image.id}:${tag}\`;

const configFor = (machineType: string) =>
  talos.machine.getConfigurationOutput({
    clusterName: "lab",
    clusterEndpoint: "${endpoint}",
    machineType,
    machineSecrets: secrets.machineSecrets,
    configPatches: [pulumi.jsonStringify({ machine: { install: { image: installer } } })],
  }).machineConfiguration;
const configs = { controlplane: configFor("controlplane"), worker: configFor("worker") };

const applies = Object.entries(nodes).map(
  ([name, node]) =>
    new talos.machine.ConfigurationApply(name, {
      clientConfiguration: secrets.clientConfiguration,
      machineConfigurationInput: name.startsWith("cp-") ? configs.controlplane : configs.worker,
      node,
      configPatches: [JSON.stringify({ machine: { nodeLabels: { name, zone } } })],
      onDestroy: { reset: true, reboot: true },
    }),
);

const first = applies[0];
const access = { clientConfiguration: secrets.clientConfiguration, node: first.node };
const bootstrap = new talos.machine.Bootstrap("cp-1", access, { parent: first, dependsOn: [first] });
const admin = new talos.cluster.Kubeconfig("cp-1", access, { parent: first, dependsOn: [first, bootstrap] });

const consumer = (name: string, stdin: pulumi.Input<string>, opts?: pulumi.CustomResourceOptions) =>
  new command.local.Command(name, { stdin, triggers: [stdin] }, opts);
consumer("user-data", configs.worker);
consumer("kubernetes", admin.kubeconfigRaw);
consumer("after-bootstrap", "done", { parent: bootstrap });

export const schematicId = image.id;
export const kubeconfig = admin.kubeconfigRaw;
export const talosconfig = talos.client.getConfigurationOutput({
  clusterName: "lab",
  clientConfiguration: secrets.clientConfiguration,
  endpoints: [nodes["cp-1"]],
}).talosConfig;
`;
}

async function offline(args: Argument[]): Promise<string> {
  const { code, stdout, stderr } = await runProgram(anyTalosctl().path, args);
  if (code !== 0) throw new Error(`talosctl ${args[0]} failed: ${stderr}`);
  return stdout;
}

export async function patchedByTalosctl(config: string, patch: string): Promise<string> {
  return (await offline(["machineconfig", "patch", { content: config }, `--patch=${patch}`])).slice(0, -1);
}

/** What this release of the old provider rendered when a program gave it no versions. */
export function oldConfig(secrets: string, version: string, role: string, endpoint: string, patches: string[] = []) {
  const { contract, kubernetesVersion, installerImage } = defaultsOf(version);
  return offline([
    ...[
      "gen",
      "config",
      "lab",
      endpoint,
      "--with-secrets",
      { content: secrets },
      "--output=-",
      `--output-types=${role}`,
    ],
    ...[
      `--talos-version=${contract}`,
      `--kubernetes-version=${kubernetesVersion.slice(1)}`,
      `--install-image=${installerImage}`,
    ],
    ...["--with-docs=false", "--with-examples=false", ...patches.map((patch) => `--config-patch=${patch}`)],
  ]);
}

/** Has the machines run these configs, as one cluster. */
export async function runConfigs(simulator: Simulator, configs: Record<string, string>): Promise<void> {
  const nodes = Object.keys(configs).map((name) => simulator.node(name));
  for (const node of nodes) node.install(new MachineConfig(configs[node.name]!));
  await waitUntil("the nodes have booted", () =>
    nodes.every((node) => (node.isControlPlane ? node.etcd.mounted : node.config)),
  );
  nodes[0]!.etcd.bootstrap();
  await simulator.settled(nodes);
}

/**
 * A project on `@pulumiverse/talos` and the plaintext export of its stack: nodes that reset on removal, a schematic,
 * children of Talos resources, and resources that are fed a machine config and the kubeconfig.
 */
export async function referenceStack(options: ReferenceOptions = {}) {
  const { simulator, project = "lab", stack = "dev", version = "0.7.1", factoryUrl = "http://127.0.9.9" } = options;
  const { installerTag = INSTALLER_TAG } = options;
  const nodes: Record<string, string> = simulator
    ? Object.fromEntries(simulator.nodes.map((node) => [node.name, node.address]))
    : IDLE_NODES;
  const endpoint = simulator?.endpoint ?? `https://${nodes["cp-1"]}:6443`;
  const secrets = options.secrets ?? (await newSecrets());
  const credentials = oldCredentials(secrets, { ...options, endpoint });
  const schematicId = SCHEMATIC_ID;
  const install = JSON.stringify({
    machine: { install: { image: `factory.example/metal-installer/${schematicId}:${installerTag}` } },
  });
  const [controlplane, worker] = await Promise.all(
    ["controlplane", "worker"].map((role) => oldConfig(secrets, version, role, endpoint, [install])),
  );

  const old = new OldState(credentials, { project, stack, version, factoryUrl });
  const sources = [
    old.secrets("secrets", {}, defaultsOf(version).contract),
    old.schematic("image", schematicId, SCHEMATIC),
  ];
  const configs: Record<string, string> = {};
  const applies = [];
  for (const [name, node] of Object.entries(nodes)) {
    const input = name.startsWith("cp-") ? controlplane! : worker!;
    const patch = JSON.stringify({ machine: { nodeLabels: { name, zone: "a" } } });
    configs[name] = await patchedByTalosctl(input, patch);
    const args = { configPatches: [patch], node, onDestroy: { reboot: true, reset: true } };
    applies.push(old.apply(name, input, args, { dependsOn: sources }, configs[name]));
  }
  const [parent, access] = [applies[0]!, { node: nodes["cp-1"] }];
  const bootstrap = old.bootstrap("cp-1", access, { parent, dependsOn: [sources[0]!, parent] });
  const admin = old.kubeconfig("cp-1", access, { parent, dependsOn: [sources[0]!, parent, bootstrap] });
  old.consumer("user-data", secret(worker), { dependsOn: sources });
  old.consumer("kubernetes", secret(credentials.kubeconfig), { dependsOn: [admin] });
  old.consumer("after-bootstrap", "done", { parent: bootstrap });

  const { caCertificate, clientCertificate, clientKey } = credentials.clientConfiguration;
  const context = [
    "endpoints:",
    `    - ${access.node}`,
    `ca: ${caCertificate}`,
    `crt: ${clientCertificate}`,
    `key: ${clientKey}`,
  ];
  const talosconfig = `context: lab\ncontexts:\n    lab:\n${context.map((line) => `        ${line}\n`).join("")}`;
  const outputs = { kubeconfig: credentials.kubeconfig, schematicId, talosconfig };
  old.root.outputs = { ...outputs, kubeconfig: secret(outputs.kubeconfig), talosconfig: secret(talosconfig) };
  if (simulator) await runConfigs(simulator, configs);

  const dependencies = { "@pulumi/command": "^1.2.1", "@pulumi/pulumi": "^3.226.0", "@pulumiverse/talos": version };
  const compilerOptions = {
    strict: true,
    target: "es2020",
    module: "commonjs",
    moduleResolution: "node",
    skipLibCheck: true,
    noCheck: true,
  };
  const files = {
    "Pulumi.yaml": `name: ${project}\nruntime: nodejs\n`,
    "package.json": `${JSON.stringify({ name: project, private: true, dependencies }, null, 2)}\n`,
    "tsconfig.json": `${JSON.stringify({ compilerOptions, files: ["index.ts"] }, null, 2)}\n`,
    "index.ts": referenceProgram(nodes, endpoint, undefined, installerTag),
  };
  return { files, state: old.export, outputs, configs, secrets, credentials, nodes, endpoint };
}

/** Puts a plaintext export into a project's selected stack, under that stack's own key. */
export async function importState(project: Project, state: StackState): Promise<void> {
  let { deployment } = await project.exportState();
  // A new stack on the state server names no provider yet.
  if (!deployment.secrets_providers) {
    await succeeds(project.pulumi(["stack", "change-secrets-provider", "default"]));
    ({ deployment } = await project.exportState());
  }
  const whole = { ...state, deployment: { ...deployment, ...state.deployment } };
  await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(whole) }));
}
