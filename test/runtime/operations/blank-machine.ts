import { onTestFinished } from "vitest";
import { parse } from "yaml";
import { Cluster } from "../../../src/runtime/operations/cluster";
import { sendFirstConfig } from "../../../src/runtime/operations/first-config";
import { openSession } from "../../../src/runtime/operations/session";
import { schematicText } from "../../../src/runtime/spec/installer";
import { sha256 } from "../../../src/runtime/support/json";
import { DAY_MS } from "../../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../../src/runtime/talos/pki/credentials";
import { rememberSchematic } from "../../../src/runtime/talos/schematics";
import { NodeClient } from "../../../src/runtime/tools/talosctl/node-client";
import { type NodeOptions, renderConfig, sharedSecrets, simulate, type Simulator } from "../../simulator";
import type { ProvisionOptions } from "../../simulator/operator";
import { scratch } from "../scratch";

/** The installer of a spec's `image`, known to the project and to the simulator. */
export function factoryImage(sim: Simulator, version: string, { name = "metal-installer", ...contents } = {}): string {
  const image = { extensions: [], kernelArgs: [], ...contents };
  const text = schematicText(image);
  rememberSchematic(text);
  sim.schematics.set(sha256(text), image);
  return `factory.test/${name}/${sha256(text)}:${version}`;
}

/** One simulated machine in maintenance mode, in a project folder of its own. */
export async function blankMachine(options: NodeOptions = {}) {
  const before = process.cwd();
  process.chdir(scratch({ "Pulumi.yaml": "name: lab\nruntime: nodejs\n" }));
  onTestFinished(() => process.chdir(before));

  const sim = await simulate({ nodes: { "cp-1": options } });
  const [machine] = sim.nodes;
  const secrets = await sharedSecrets();
  const printed: string[] = [];
  const { talosctl, log } = await openSession({ stack: "dev", print: (line) => printed.push(line) });
  const credentials = issueTalosAdmin(parse(secrets).certs.os, DAY_MS);
  const node = new NodeClient(talosctl, { name: "cp-1", address: machine.address }, credentials);
  const cluster = (ms = 60_000) =>
    new Cluster({
      log,
      stack: "dev",
      controlPlanes: [node],
      timeouts: { node: ms, health: ms, drain: ms, upgrade: ms },
    });
  const render = (patch = {}, more: ProvisionOptions = {}) =>
    renderConfig(machine, {
      secrets,
      contract: "v1.12",
      patches: () => [patch].flat().filter((one) => Object.keys(one).length > 0),
      ...more,
    });
  /** A refusal is sure after a tenth of the timeout, so the tests that expect one give a short one. */
  const send = async (config: string | Promise<string>, { ms = 60_000, ...more } = {}) =>
    sendFirstConfig(cluster(ms), node, { config: await config, fingerprint: machine.fingerprint, ...more });
  const warnings = () => printed.filter((line) => line.startsWith("warning: "));
  return { sim, machine, node, credentials, log, printed, warnings, cluster, render, send };
}
