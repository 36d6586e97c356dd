import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { onTestFinished } from "vitest";
import YAML from "yaml";
import { DAY_MS } from "../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../src/runtime/talos/pki/credentials";
import { NodeClient } from "../../src/runtime/tools/talosctl/node-client";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { provision, simulate } from "../simulator";

export function scratchFolder(): string {
  const folder = mkdtempSync(path.join(tmpdir(), "talos-stack-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A cluster that was brought up by hand, in the shape that a stack would give it. */
export async function runningCluster(
  options: Parameters<typeof simulate>[0] = {},
  made: Parameters<typeof provision>[1] = {},
) {
  const sim = await simulate(options);
  const { secrets, configs, kubeconfig } = await provision(sim, made);
  const bundle = YAML.parse(secrets);
  const credentials = issueTalosAdmin(bundle.certs.os, DAY_MS);
  const talosctl = await Talosctl.open();
  const nodes = sim.nodes.map(({ name, address, isControlPlane }) => ({
    role: isControlPlane ? ("controlplane" as const) : ("worker" as const),
    route: { name, address },
    hostname: name,
    urn: name,
    render: async () => configs[name],
  }));
  const cluster = {
    resourceName: "cluster",
    clusterName: "lab",
    bundle,
    credentials,
    kubeconfig,
    nodes,
    releases: [],
    isFounded: true,
  };
  const client = (name: string) => new NodeClient(talosctl, { name, address: sim.node(name).address }, credentials);
  return { sim, talosctl, cluster, configs, bundle, client };
}
