import { splitHostPort } from "../../support/hosts";
import { sha256 } from "../../support/json";
import { minorOf } from "../../support/versions";
import type { NodeRoute } from "../../talos/node";
import type { ClientCredentials } from "../../talos/pki/credentials";
import { encodeRequest } from "../request";
import type { Request } from "../request";
import type { ApplyArguments, CompatApplyMode, NodeArguments } from "./arguments";
import { clientConfigurationOf, credentialsOf } from "./machine-secrets";
import type { Timeouts } from "./shapes";

/** Which resource a request belongs to. */
export interface Owner {
  readonly stack: string;
  readonly name: string;
  /** The arguments that the program passed as secrets. */
  readonly hidden: readonly string[];
}

export interface MachineRequest extends Request, Owner {
  readonly credentials: ClientCredentials;
  readonly node: string;
  readonly endpoint: string;
  readonly timeouts: Timeouts;
}

export interface ApplyRequest extends MachineRequest {
  readonly config: string;
  readonly patches: readonly string[];
  readonly mode: CompatApplyMode;
  /** The operator has confirmed `same machine NAME`, which makes the step visit the node and record it. */
  readonly isSameMachine?: boolean;
}

export interface ResetRequest extends MachineRequest {
  readonly graceful: boolean;
  readonly reboot: boolean;
}

export interface MachineBootstrapRequest extends MachineRequest {
  /** The nodes of the Bootstraps that the program declared before this one. */
  readonly earlier: readonly NodeRoute[];
  /** The `import` option: the cluster is said to exist. */
  readonly imported: boolean;
}

export interface SchematicRequest extends Request {
  readonly factoryUrl: string;
  readonly schematic: string;
}

export interface SecretsFileRequest extends Request {
  readonly file: string;
}

/** Tells whose machine a reset entry stands for, without the stack's key and without showing the address. */
export const MACHINE_VARIABLE = "TALOS_STACK_MACHINE";

let lastHashed = { ca: "", hash: "" };

/** As private as the CA certificate itself, which only encrypted values hold. A migration asks for it several times for each of thousands of nodes. */
export function hashOfCa(ca: string): string {
  if (ca !== lastHashed.ca) lastHashed = { ca, hash: sha256(ca) };
  return lastHashed.hash;
}

export function machineKey(ca: string, node: string): string {
  return machineKeyIn(hashOfCa(ca), node);
}

export function machineKeyIn(clusterId: string, node: string): string {
  return sha256(`${clusterId} ${splitHostPort(node).host}`).slice(0, 32);
}

export function routeOfMachine({
  name,
  node,
  endpoint,
}: Pick<MachineRequest, "name" | "node" | "endpoint">): NodeRoute {
  return { name, address: node, ...(endpoint !== "" && endpoint !== node && { endpoint }) };
}

export function machineRequest(operation: string, owner: Owner, args: NodeArguments): MachineRequest {
  const credentials = credentialsOf(args.clientConfiguration);
  const { node, endpoint, timeouts } = args;
  // These resources are not told the cluster's id, so its CA stands for it.
  return { operation, ...owner, clusterId: hashOfCa(credentials.ca), credentials, node, endpoint, timeouts };
}

export function applyRequest(owner: Owner, args: ApplyArguments): ApplyRequest {
  const { machineConfigurationInput: config, configPatches: patches, applyMode: mode } = args;
  return { ...machineRequest("machine-apply", owner, args), config, patches, mode };
}

/** Without a reset there is no `delete`, so that removing the resource starts nothing. */
export function resetInputs(owner: Owner, args: ApplyArguments) {
  const { reset, graceful, reboot } = args.onDestroy;
  const request: ResetRequest = { ...machineRequest("machine-reset", owner, args), graceful, reboot };
  return {
    environment: { [MACHINE_VARIABLE]: machineKey(request.credentials.ca, args.node) },
    delete: reset ? "delete" : undefined,
    stdin: reset ? encodeRequest(request) : "",
  };
}

export function machineBootstrapRequest(
  owner: Owner,
  args: NodeArguments,
  { earlier, imported }: Pick<MachineBootstrapRequest, "earlier" | "imported"> = { earlier: [], imported: false },
): MachineBootstrapRequest {
  return { ...machineRequest("machine-bootstrap", owner, args), earlier, imported };
}

export function kubeconfigRequest(owner: Owner, args: NodeArguments): MachineRequest {
  return machineRequest("cluster-kubeconfig", owner, args);
}

/** A kubeconfig is fetched again when it is due, and when the cluster has become another. */
export function kubeconfigTriggers(ca: string, renewals: number): string[] {
  return [sha256(hashOfCa(ca)), String(renewals)];
}

export function schematicRequest(stack: string, factoryUrl: string, schematic: string | undefined): SchematicRequest {
  return {
    operation: "factory-schematic",
    stack,
    factoryUrl,
    schematic: schematic?.trim() ? schematic : "customization: {}\n",
  };
}

export function secretsRequest(stack: string, talosVersion: string, file?: string) {
  // Secrets have had one form since contract 1.3, so every supported talosctl can make them for a newer one.
  const contract = `v1.${Math.min(minorOf(talosVersion), 12)}`;
  return { stack, talosVersion, ...(file ? { operation: "secrets-file", file } : { operation: "secrets", contract }) };
}

export interface MachineUpgradeRequest extends MachineRequest {
  /** Of Talos or of Kubernetes. */
  readonly release: string;
  readonly controlPlaneNodes: readonly string[];
}

export interface TalosUpgradeRequest extends MachineUpgradeRequest {
  readonly image: string;
  readonly allowQuorumLoss: boolean;
}

export function upgradeDigest({ credentials, node, release, image }: TalosUpgradeRequest): string {
  return sha256(JSON.stringify([credentials.ca, node, release, image]));
}

/** The arguments that a stored request was made from. */
export function argumentsIn(stdin: string | undefined): NodeArguments {
  const { credentials, node, endpoint, timeouts } = JSON.parse(stdin!) as MachineRequest;
  return { clientConfiguration: clientConfigurationOf(credentials), node, endpoint, timeouts };
}
