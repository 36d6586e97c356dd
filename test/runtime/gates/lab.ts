import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { parse } from "yaml";
import { machineRecord } from "../../../src/runtime/formats/compat/records";
import { hashOfCa } from "../../../src/runtime/formats/compat/requests";
import { LAUNCHER } from "../../../src/runtime/formats/request";
import { Connection } from "../../../src/runtime/operations/connection";
import { openSession, type Session } from "../../../src/runtime/operations/session";
import { MachineAccess } from "../../../src/runtime/steps/compat/access";
import { handleApply } from "../../../src/runtime/steps/compat/apply";
import { removeMachine } from "../../../src/runtime/steps/compat/remove";
import { handleTalosUpgrade } from "../../../src/runtime/steps/compat/upgrade";
import { DAY_MS } from "../../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../../src/runtime/talos/pki/credentials";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { patchConfig } from "../../../src/runtime/tools/talosctl/configs";
import { provision, type Simulator, type SimulatorOptions, startSimulator } from "../../simulator";
import type { ProvisionOptions } from "../../simulator/operator";
import { addNode, removeNode, sendConfig } from "../changes";
import { announce } from "../plan/announcing";

export const NEEDS_REBOOT = "machine: {env: {GREETING: hello}}";
export const LIVE = "machine: {sysctls: {vm.swappiness: '10'}}";
export const STACK = "organization/lab/dev";

/** A simulated cluster that the tests of one `describe` share, and each API's operations on it. */
export class Lab {
  sim!: Simulator;
  session!: Session;
  configs!: Record<string, string>;
  secrets!: string;
  credentials!: ReturnType<typeof issueTalosAdmin>;
  printed: string[] = [];
  /** Of every wait, in seconds. A node counts as silent after a quarter of it. */
  patience = 60;
  /** The nodes that the program declares. */
  declared: string[] = [];

  constructor(options: SimulatorOptions, provisioning: ProvisionOptions = {}) {
    const before = process.cwd();
    let directory: string;
    beforeAll(async () => {
      directory = realpathSync(mkdtempSync(join(tmpdir(), "talos-stack-gates-")));
      writeFileSync(join(directory, "Pulumi.yaml"), "name: lab\nruntime: nodejs\n");
      process.chdir(directory);
      this.sim = await startSimulator(options);
      ({ secrets: this.secrets, configs: this.configs } = await provision(this.sim, provisioning));
      this.credentials = issueTalosAdmin(parse(this.secrets).certs.os, DAY_MS);
      this.session = await openSession({ stack: STACK, clusterId: "id", print: (line) => this.printed.push(line) });
      this.declared = this.sim.nodes.map(({ name }) => name);
    });
    afterAll(async () => {
      await this.sim?.stop();
      process.chdir(before);
      rmSync(directory, { recursive: true, force: true });
    });
  }

  record(name: string) {
    const role = name.startsWith("cp-") ? "controlplane" : "worker";
    return { name, address: this.sim.node(name).address, hostname: name, role } as const;
  }

  others(name: string) {
    return this.declared.filter((other) => other !== name).map((other) => this.record(other));
  }

  forget(name: string): void {
    this.declared = this.declared.filter((other) => other !== name);
  }

  client(name: string, route = {}) {
    return this.connection.client({ ...this.record(name), ...route });
  }

  cluster(names = this.declared, policy = {}) {
    const controlPlanes = names.map((name) => this.record(name)).filter(({ role }) => role === "controlplane");
    return this.connection.cluster(controlPlanes, policy);
  }

  remove(name: string, { reset = true, record = {}, remaining = this.others(name) as object[] } = {}) {
    const removal = { record: { ...this.record(name), ...record }, remaining, reset };
    return removeNode(this.cluster(), this.client(name, record), removal as never);
  }

  change(name: string, patch: string, { known = true, departing = [] as string[], policy = {} } = {}) {
    const cluster = this.cluster([...this.declared, name], policy);
    const config = patchConfig(this.session.talosctl, this.configs[name]!, [patch]);
    if (known) return sendConfig(cluster, this.client(name), config);
    return addNode(cluster, this.client(name), config, { departing: departing.map((other) => this.record(other)) });
  }

  /** Starts an update of a migrated program whose stack has an apply for each of these nodes. */
  startUpdate(names = this.declared): void {
    const resources = names.map((name) => ({
      type: COMMAND_TYPE,
      urn: `urn:${name}-talos-apply`,
      inputs: { interpreter: LAUNCHER },
      outputs: { stdout: machineRecord(this.request(name), { role: this.record(name).role }) },
    }));
    const everyone = this.sim.nodes.map(({ name }) => name);
    announce(this.request("cp-1"), everyone, { resources });
  }

  request(name: string, more: object = {}) {
    const { address } = this.sim.node(name);
    const timeouts = Object.fromEntries(["create", "update", "delete"].map((verb) => [verb, `${this.patience}s`]));
    const { credentials } = this;
    return {
      stack: STACK,
      clusterId: hashOfCa(credentials.ca),
      name,
      hidden: [],
      credentials,
      node: address,
      endpoint: address,
      timeouts,
      ...more,
    } as never;
  }

  migratedApply(name: string, patch: string, previous?: string) {
    this.startUpdate();
    const request = this.request(name, { config: this.configs[name], patches: [patch], mode: "auto" });
    return handleApply(request, { ...this.session, verb: previous ? "update" : "create", previous });
  }

  migratedRemove(name: string, { isDestroy = false, remaining = this.others(name) as object[] } = {}) {
    this.startUpdate();
    const request = this.request(name, { graceful: true, reboot: true });
    const access = new MachineAccess(request, { ...this.session, verb: "delete" });
    // Such a program names no hostnames.
    const routes = isDestroy ? [] : remaining.map((node) => ({ ...node, hostname: undefined }));
    return removeMachine(access, request, { urn: `urn:${name}`, remaining: routes as never, isDestroy });
  }

  migratedUpgrade(name: string, release: string) {
    const controlPlaneNodes = [this.sim.node("cp-1").address];
    const more = { release, image: installer(release), allowQuorumLoss: false, controlPlaneNodes };
    return handleTalosUpgrade(this.request(name, more), { ...this.session, verb: "create" });
  }

  get connection(): Connection {
    const ms = this.patience * 1000;
    const timeouts = { node: ms, health: ms, drain: ms, upgrade: ms };
    return new Connection(this.session, this.credentials, { stack: STACK, timeouts });
  }
}

export const installer = (version: string) => `ghcr.io/siderolabs/installer:${version}`;
