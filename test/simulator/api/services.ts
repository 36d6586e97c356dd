import type { SimulatedNode } from "../node";
import { ApiError, type Methods } from "./protocol";

interface Service {
  id: string;
  state: string;
  healthy: boolean;
  /** Oldest first. */
  events: { state: string; message: string }[];
}

function service(id: string, state: string, healthy: boolean, message?: string): Service {
  const usual = state === "Preparing" ? "Running pre state" : healthy ? "Health check successful" : "Starting service";
  return { id, state, healthy, events: [{ state, message: message ?? usual }] };
}

function crashing({ minor, failingServices }: SimulatedNode, id: string): Service {
  const lastLog = minor >= 12 ? ` (last log ${JSON.stringify(failingServices[id])})` : "";
  const failure = `Error running Containerd(${id}), going to restart forever: task "${id}" failed: exit code 1${lastLog}`;
  const events = [
    { state: "Running", message: `Started task ${id} (PID 2117) for container ${id}` },
    { state: "Waiting", message: failure },
  ];
  return { id, state: "Waiting", healthy: false, events };
}

export function servicesOf(node: SimulatedNode): Service[] {
  const running = (id: string) => service(id, "Running", true);
  const early = ["apid", "containerd", "machined"].map(running);
  if (!node.config || node.stuck) return early;
  // upgrade-k8s looks at the Node as soon as this is true, and then only every ten seconds.
  const kubeletHealthy = node.kubelet === "registered" || !node.simulator.kubernetes?.serving;
  const failing = Object.keys(node.failingServices);
  const usual = [
    ...early,
    running("cri"),
    ...(node.isControlPlane ? [service("etcd", node.etcd.serviceState, node.etcd.healthy), running("trustd")] : []),
    ...(node.kubelet !== "stopped" ? [service("kubelet", "Running", kubeletHealthy)] : []),
  ];
  const unhealthy = (id: string) => service(id, "Running", false, "Health check failed: context deadline exceeded");
  const others = usual
    .filter(({ id }) => !failing.includes(id))
    .map((one) => (node.faults.unhealthyServices?.includes(one.id) ? unhealthy(one.id) : one));
  const all = [...others, ...failing.map((id) => crashing(node, id))];
  return all.sort((a, b) => a.id.localeCompare(b.id));
}

export const serviceMethods: Methods = {
  ServiceList: {
    role: "os:reader",
    handle: (node) => ({
      services: servicesOf(node).map(({ id, state, healthy, events }) => ({
        id,
        state,
        events: { events: events.map((event) => ({ ...event, time: { seconds: Math.floor(Date.now() / 1000) } })) },
        health: { healthy, unknown: state !== "Running" },
      })),
    }),
  },
  Logs: {
    role: "os:reader",
    handle(node, { id }) {
      if (!servicesOf(node).some((known) => known.id === id))
        throw new ApiError("UNKNOWN", `log "${id}" was not registered`);
      const lines = [
        `starting ${id}`,
        node.failingServices[id] ?? "started",
        ...(id === "machined" ? node.machinedLog : []),
      ];
      return [{ bytes: Buffer.from(`${lines.join("\n")}\n`) }];
    },
  },
};
