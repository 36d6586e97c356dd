import { hostOfUrl } from "../../../src/runtime/support/hosts";
import { Port } from "../port";
import type { Simulator } from "../simulator";
import type { KubernetesCluster } from "./cluster";

/** Opens and closes the ports where Kubernetes answers: each control plane's, and the cluster endpoint's. */
export class Endpoints {
  private readonly open = new Map<string, { port: Port; cluster: KubernetesCluster }>();
  private up = false;

  constructor(private readonly simulator: Simulator) {}

  get listening(): Promise<unknown> {
    return Promise.all([...this.open.values()].map(({ port }) => port.listening));
  }

  tick(): void {
    const { journal } = this.simulator;
    const wanted = this.wanted();
    for (const [key, { port, cluster }] of this.open) {
      if (wanted.get(key) === cluster) continue;
      port.close();
      this.open.delete(key);
    }
    for (const [key, cluster] of wanted) {
      if (this.open.has(key)) continue;
      const [address, number] = key.split(" ");
      const port = new Port([address!], Number(number), (socket) => {
        journal.record("kubernetes-contact");
        cluster.backend.accept(socket);
      });
      port.listening.catch(this.simulator.crash);
      this.open.set(key, { port, cluster });
    }
    if (this.up !== wanted.size > 0) journal.record(this.up ? "kubernetes-down" : "kubernetes-up");
    this.up = wanted.size > 0;
  }

  close(): void {
    for (const { port } of this.open.values()) port.close();
  }

  /** An endpoint on an address that this simulator does not own gets no listener. */
  private wanted(): Map<string, KubernetesCluster> {
    const wanted = new Map<string, KubernetesCluster>();
    for (const { kubernetes, running } of this.simulator.etcdClusters) {
      if (!kubernetes.serving) continue;
      const { endpoint } = kubernetes.config;
      const [host, port] = [hostOfUrl(endpoint), new URL(endpoint).port || "443"];
      const add = (key: string) => wanted.set(key, wanted.get(key) ?? kubernetes);
      const held = running.some(({ node }) => node.network.canHold(host));
      if (held && this.simulator.floatingAddresses.includes(host)) add(`${host} ${port}`);
      for (const { addresses } of running.map((member) => member.node)) {
        const isEndpoint = [addresses.address, ...addresses.listenOn].includes(host);
        for (const address of addresses.listenOn) add(`${address} ${isEndpoint ? port : 6443}`);
      }
    }
    return wanted;
  }
}
