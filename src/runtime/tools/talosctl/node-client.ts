import type { X509Certificate } from "node:crypto";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { splitHostPort } from "../../support/hosts";
import { tryParseJson } from "../../support/json";
import { withPrivateDirectory } from "../../support/private-files";
import type { Argument } from "../../support/process";
import type { NodeRoute } from "../../talos/node";
import { talosconfigText } from "../../talos/pki/credentials";
import type { ClientCredentials } from "../../talos/pki/credentials";
import { probe } from "./probe";
import type { Presence } from "./probe";
import { TalosctlError } from "./talosctl";
import type { CallOptions, Talosctl } from "./talosctl";

export type ApplyMode = "auto" | "no-reboot" | "staged";

export interface EtcdMember {
  readonly id: string;
  readonly hostname: string;
  readonly peerHosts: readonly string[];
  readonly learner: boolean;
}

export interface ServiceState {
  readonly state: string;
  readonly healthy: boolean;
}

export interface TalosResource<Spec> {
  /** The address that it was asked for by. */
  readonly node?: string;
  readonly metadata: { readonly id: string; readonly version?: number | string };
  readonly spec: Spec;
}

const QUERY_TIMEOUT_MS = 30_000;
const SKIPPED = "it has skip: true, so it is not contacted";

/** The calls of one node's Talos API. */
export class NodeClient {
  private ownTalosconfig?: string;

  constructor(
    readonly talosctl: Talosctl,
    readonly route: NodeRoute,
    private readonly credentials: ClientCredentials,
  ) {
    talosctl.masker.add(credentials.key);
  }

  /** Another node of the same cluster. */
  at(route: NodeRoute): NodeClient {
    return new NodeClient(this.talosctl, route, this.credentials);
  }

  /** The node for a message: `cp-1 (10.0.0.11)`. */
  get label(): string {
    const { name, address } = this.route;
    return name === address ? name : `${name} (${address})`;
  }

  /** The node's own port. Nothing forwards to a node in maintenance mode, since it has no certificate to check. */
  private get ownEndpoint(): string {
    const { address, endpoint, proxied } = this.route;
    return proxied ? address : (endpoint ?? address);
  }

  async presence(onCertificate?: (leaf: X509Certificate) => void, timeoutMs?: number): Promise<Presence> {
    if (this.route.skipped) return { state: "silent", reason: SKIPPED };
    if (this.route.proxied && (await this.version().catch(() => undefined))) return { state: "ours" };
    return probe(this.ownEndpoint, this.credentials.ca, timeoutMs, onCertificate);
  }

  /** Any talosctl command, against this node with the cluster's credentials. */
  async run(args: readonly Argument[], options: CallOptions = {}): Promise<string> {
    const { name, address, endpoint = address, skipped } = this.route;
    if (skipped) throw new TalosctlError(typeof args[0] === "string" ? args[0] : "", SKIPPED, "unreachable");
    const target = ["--endpoints", endpoint, "--nodes", await this.nodeArgument()];
    return this.talosctl.run([...args, ...this.talosconfig(), ...target], {
      timeoutMs: QUERY_TIMEOUT_MS,
      node: name,
      ...options,
    });
  }

  /** A command in maintenance mode. Whatever sends a secret is tied by its fingerprint to the machine that was probed. */
  runInsecure(args: readonly Argument[], fingerprint: string | undefined, options: CallOptions = {}): Promise<string> {
    const pin = fingerprint === undefined ? [] : ["--cert-fingerprint", fingerprint];
    const target = ["--insecure", ...pin, "--nodes", this.ownEndpoint];
    return this.talosctl.run([...args, ...this.talosconfig(), ...target], { node: this.route.name, ...options });
  }

  /** Always given, or talosctl would read the operator's own. */
  private talosconfig(): Argument[] {
    return ["--talosconfig", { content: (this.ownTalosconfig ??= talosconfigText("cluster", this.credentials)) }];
  }

  /** A worker forwards nothing, and knows itself only by its addresses and its hostname. */
  private async nodeArgument(): Promise<string> {
    const { host } = splitHostPort(this.route.address);
    if (isIP(host) || this.route.endpoint !== undefined) return host;
    return (await lookup(host).catch(() => ({ address: host }))).address;
  }

  async applyInMaintenance(config: string, fingerprint: string): Promise<void> {
    await this.runInsecure(["apply-config", "--file", { content: config }], fingerprint);
  }

  async apply(config: string, mode: ApplyMode): Promise<void> {
    await this.run(["apply-config", "--mode", mode, "--file", { content: config }], { timeoutMs: 120_000 });
  }

  async version(): Promise<string> {
    const reply = tryParseJson(await this.run(["version", "--json"])) as { version?: { tag?: string } } | undefined;
    if (!reply?.version?.tag) throw new TalosctlError("version", "the node named no version");
    return reply.version.tag;
  }

  async get<Spec>(type: string, id?: string): Promise<TalosResource<Spec>[]> {
    return parseResources(
      await this.run(["get", type, ...(id ? [id] : []), "--output", "json"], { secretOutput: true }),
    );
  }

  /** One call for several nodes, which this control plane forwards. When it is not complete, some did not answer. */
  async getForwarded(type: string, addresses: readonly string[]) {
    const { code, stdout } = await this.callForwarded(["get", type, "--output", "json"], addresses);
    return { complete: code === 0, resources: parseResources<unknown>(stdout) };
  }

  callForwarded(args: readonly string[], addresses: readonly string[]) {
    const { address, endpoint = address } = this.route;
    const target = ["--endpoints", endpoint, "--nodes", addresses.join(",")];
    return this.talosctl.call([...args, ...this.talosconfig(), ...target], { timeoutMs: QUERY_TIMEOUT_MS });
  }

  /** The running config, and the one for the next boot where Talos tells: from 1.10, once it has stored one in this boot. */
  async configs(): Promise<{ running: string; nextBoot?: string }> {
    const configs = configsAmong(await this.get("machineconfig"));
    new Set([configs.running, configs.nextBoot ?? ""]).forEach((text) => this.talosctl.masker.addYaml(text));
    return configs;
  }

  async stage(): Promise<string> {
    const [status] = await this.get<{ stage?: string }>("machinestatus", "machine");
    return status?.spec.stage ?? "unknown";
  }

  async bootId(): Promise<string> {
    const id = (await this.run(["read", "/proc/sys/kernel/random/boot_id"])).trim();
    if (id === "") throw new TalosctlError("read", "the node named no boot id");
    return id;
  }

  async service(name: string): Promise<ServiceState> {
    const text = await this.run(["service", name]);
    return { state: /^STATE\s+(\S+)/m.exec(text)?.[1] ?? "absent", healthy: /^HEALTH\s+OK\b/m.test(text) };
  }

  /** The names in a folder. talosctl 1.12 prints a table and 1.14 bare names; both end each line with the name. */
  async list(path: string): Promise<string[]> {
    const names = (await this.run(["list", path])).split("\n").map((line) => line.trim().split(/\s+/).at(-1)!);
    return names.filter((name) => name !== "" && name !== "NAME");
  }

  async etcdMembers(): Promise<EtcdMember[]> {
    const rows = (await this.run(["etcd", "members"])).split("\n");
    const members = rows.flatMap((row) => {
      // A member that has not started yet has neither a hostname nor client URLs.
      const match = /(?:^|\s)([0-9a-f]{16})\s+(?:(?!https?:)(\S+)\s+)?(https?:\S+).*\s(true|false)\s*$/.exec(row);
      if (!match) return [];
      const peerHosts = match[3]!.split(",").map((url) => splitHostPort(url.replace(/^https?:\/\//, "")).host);
      return [{ id: match[1]!, hostname: match[2] ?? "", peerHosts, learner: match[4] === "true" }];
    });
    if (members.length === 0) throw new TalosctlError("etcd members", "it lists no members");
    return members;
  }

  async etcdMemberId(): Promise<string> {
    const id = /^\S*\s+([0-9a-f]{16})\s/m.exec(await this.run(["etcd", "status"]))?.[1];
    if (!id) throw new TalosctlError("etcd status", "it names no member");
    return id;
  }

  /** With a new admin certificate at each call. */
  async kubeconfig(): Promise<string> {
    // In an empty folder, because talosctl writes to a file named "-" if there is one.
    const text = await withPrivateDirectory((cwd) => this.run(["kubeconfig", "-"], { cwd, secretOutput: true }));
    this.talosctl.masker.addYaml(text);
    return text;
  }

  /** The name of its Kubernetes Node, and whether its kubelet makes that Node. */
  async kubernetesIdentity(): Promise<{ name: string; registers: true } | { name?: string; registers: false }> {
    const [identity] = await this.get<{ nodename?: string; skipNodeRegistration?: boolean }>("nodename");
    const name = identity?.spec.nodename;
    if (name === undefined || identity?.spec.skipNodeRegistration) return { name, registers: false };
    return { name, registers: true };
  }

  async kubernetesName(): Promise<string | undefined> {
    return (await this.kubernetesIdentity()).name;
  }
}

export function configsAmong(resources: readonly TalosResource<unknown>[]): { running: string; nextBoot?: string } {
  const textOf = (id: string) => {
    const spec = resources.find(({ metadata }) => metadata.id === id)?.spec;
    return typeof spec === "string" ? spec : undefined;
  };
  const running = textOf("v1alpha1");
  if (running === undefined) throw new TalosctlError("get machineconfig", "the node has no config");
  return { running, nextBoot: textOf("persistent") };
}

/** `get -o json` prints one indented object after another. */
export function parseResources<Spec>(text: string): TalosResource<Spec>[] {
  return text.split(/(?<=^\})\s*/m).flatMap((part) => (tryParseJson(part) as TalosResource<Spec> | undefined) ?? []);
}
