import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { type Argument, runProgram, type RunResult } from "../../src/runtime/support/process";
import { anyTalosctl, type TestedTalosctl } from "../toolchain/talosctl-versions";
import { kubeconfigFor, talosconfigFor } from "./api/credentials";
import { issueClientCertificate } from "./certificates";
import { MachineConfig, minorOf, stringifyDocuments } from "./machine-config";
import type { SimulatedNode } from "./node";
import type { Simulator } from "./simulator";
import { waitUntil } from "./wait";

export interface ProvisionOptions {
  talosctl?: TestedTalosctl;
  clusterName?: string;
  /** The default is the simulator's VIP. */
  endpoint?: string;
  /** The default is the newest that both talosctl and the nodes know. */
  contract?: string;
  /** The default suits the nodes' Talos, and leaves room for an upgrade. */
  kubernetesVersion?: string;
  installImage?: string;
  /** The text of a `secrets.yaml`. */
  secrets?: string;
  patches?: (node: SimulatedNode) => object[];
  /** The default is all. Those named cp-N become control planes. */
  nodes?: SimulatedNode[];
  bootstrap?: boolean;
}

async function offline(talosctl: TestedTalosctl, args: Argument[]): Promise<string> {
  const { code, stdout, stderr } = await runProgram(talosctl.path, args, { opensFilesOnce: true });
  if (code !== 0) throw new Error(`talosctl ${args[0]} failed: ${stderr}`);
  return stdout;
}

export const newSecrets = (talosctl = anyTalosctl()) => offline(talosctl, ["gen", "secrets", "-o", "-"]);

let bundleOfRun: Promise<string> | undefined;

/** Making the RSA key takes a second or more, so clusters share one bundle unless they bring their own. */
export async function sharedSecrets(talosctl?: TestedTalosctl): Promise<string> {
  const file = process.env.TEST_SECRETS_FILE;
  return file ? readFileSync(file, "utf8") : (bundleOfRun ??= newSecrets(talosctl));
}

const ANY_VIP = "192.0.2.254";
const renderings = new Map<string, Promise<string>>();

/** Most clusters of a test file differ only in their VIP, so talosctl renders each node once for all of them. */
async function renderOnce(talosctl: TestedTalosctl, args: Argument[], { vip }: Simulator): Promise<string> {
  const key = JSON.stringify([talosctl.path, args]).replaceAll(`//${vip}:6443"`, `//${ANY_VIP}:6443"`);
  if (!renderings.has(key)) renderings.set(key, offline(talosctl, JSON.parse(key)[1]));
  return (await renderings.get(key)!).replaceAll(ANY_VIP, vip);
}

/** A config from the real talosctl, with the node's name as its hostname. */
export async function renderConfig(node: SimulatedNode, options: ProvisionOptions = {}): Promise<string> {
  const { talosctl = anyTalosctl(), clusterName = "lab", endpoint = node.simulator.endpoint } = options;
  const contract = options.contract ?? `v1.${Math.min(node.minor, talosctl.minor)}`;
  const secrets = options.secrets ?? (await sharedSecrets(talosctl));
  const hostname =
    minorOf(contract) >= 12
      ? { apiVersion: "v1alpha1", kind: "HostnameConfig", auto: "off", hostname: node.name }
      : { machine: { network: { hostname: node.name } } };
  const patches = [hostname, ...(options.patches?.(node) ?? [])];
  const args = [
    ...["gen", "config", clusterName, endpoint, "--with-secrets", { content: secrets }, "--output=-"],
    `--output-types=${node.name.startsWith("cp-") ? "controlplane" : "worker"}`,
    `--talos-version=${contract}`,
    `--kubernetes-version=${options.kubernetesVersion ?? `1.${Math.min(node.minor + 22, 34)}.3`}`,
    `--install-image=${options.installImage ?? `ghcr.io/siderolabs/installer:${node.version}`}`,
    ...["--install-disk=/dev/sda", "--with-docs=false", "--with-examples=false"],
    ...patches.flatMap((patch) => ["--config-patch", JSON.stringify(patch)]),
  ];
  return renderOnce(talosctl, args, node.simulator);
}

/** Brings up a cluster without the product, as someone once did by hand. */
export async function provision(simulator: Simulator, options: ProvisionOptions = {}) {
  const { nodes = simulator.nodes, bootstrap = true } = options;
  const secrets = options.secrets ?? (await sharedSecrets(options.talosctl));
  const configs: Record<string, string> = {};
  for (const node of nodes) configs[node.name] = await renderConfig(node, { ...options, secrets });
  for (const node of nodes) node.install(new MachineConfig(configs[node.name]!));
  const controlPlane = simulator.controlPlanes.find((node) => node.persistentConfig)!;
  await waitUntil("the nodes have booted", () =>
    nodes.every((node) => (node.isControlPlane ? node.etcd.mounted : node.config)),
  );
  if (bootstrap && simulator.etcdClusters.length === 0) controlPlane.etcd.bootstrap();
  if (bootstrap) await simulator.settled(nodes);
  return { secrets, configs, talosconfig: talosconfigOf(simulator), kubeconfig: kubeconfigFor(controlPlane.config!) };
}

/** An administrator's talosconfig from the live CA, with the control planes as its endpoints. */
export function talosconfigOf(simulator: Simulator): string {
  const controlPlanes = simulator.nodes.filter((node) => node.isControlPlane);
  const config = controlPlanes[0]!.config!;
  const endpoints = controlPlanes.map((node) => node.address);
  return talosconfigFor(config, issueClientCertificate(config.talosCa, undefined, "os:admin"), endpoints);
}

/** Runs the real talosctl against a node, as an operator at a terminal would. It never throws. */
export function talosctlOn(
  node: SimulatedNode,
  args: Argument[],
  { talosctl = anyTalosctl(), via = node, talosconfig = "" } = {},
): Promise<RunResult> {
  const insecure = args.includes("--insecure");
  const content = talosconfig || (insecure ? "contexts: {}" : talosconfigOf(node.simulator));
  const target = insecure ? ["-n", node.publicAddress] : ["-e", via.publicAddress, "-n", node.addresses.ip];
  return runProgram(talosctl.path, [...args, "--talosconfig", { content }, ...target], { timeoutMs: 100_000 });
}

/** Changes a node's config behind the product's back. `edit` gets the parsed documents, v1alpha1 first. */
export function editConfig(node: SimulatedNode, edit: (documents: MachineConfig["documents"]) => void): void {
  const documents = structuredClone(node.config!.documents);
  edit(documents);
  node.persistentConfig = new MachineConfig(stringifyDocuments(documents));
  node.activate(node.persistentConfig);
}

/** Runs the real `talosctl rotate-ca` for the Talos API's CA, and returns a talosconfig from the new one. */
export async function rotateTalosCa(simulator: Simulator): Promise<string> {
  const nodes = simulator.nodes.filter((node) => node.config);
  const controlPlanes = nodes.filter((node) => node.isControlPlane);
  const list = (flag: string, some: SimulatedNode[]) => some.map((node) => `${flag}=${node.addresses.ip}`);
  const directory = mkdtempSync(path.join(tmpdir(), "rotate-ca-"));
  const { code, stderr } = await talosctlOn(controlPlanes[0]!, [
    ...["rotate-ca", "--dry-run=false", "--kubernetes=false", `--output=${directory}/talosconfig`],
    ...["--with-docs=false", "--with-examples=false"],
    ...list("--control-plane-nodes", controlPlanes),
    ...list(
      "--worker-nodes",
      nodes.filter((node) => !node.isControlPlane),
    ),
  ]).finally(() => rmSync(directory, { recursive: true }));
  if (code !== 0) throw new Error(`talosctl rotate-ca failed: ${stderr}`);
  return talosconfigOf(simulator);
}
