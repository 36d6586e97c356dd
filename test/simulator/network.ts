import type { SimulatedNode } from "./node";
import type { Link } from "./options";

export interface Addresses {
  /** What goes into a cluster spec. */
  address: string;
  /** What the node knows as its own address. */
  ip: string;
  listenOn: string[];
}

/** How a machine gets its address: from a DHCP lease, or from its config. */
export class Network {
  private leasedAddress: string;
  /** Talos's own hostnames are stable, so a new lease does not change this. */
  private namedAfter: string;

  constructor(private readonly node: SimulatedNode) {
    this.leasedAddress = this.namedAfter = node.addresses.ip;
  }

  get defaultHostname(): string {
    return `talos-${this.namedAfter.replace(/[.:]+/g, "-").replace(/^-/, "")}`;
  }

  /** An address that its config does not name counts as a load balancer's. */
  canHold(vip: string): boolean {
    const link = this.node.config?.linkOfVip(vip);
    const links: Link[] = [...this.node.links, ...(this.node.config?.logicalLinks ?? [])];
    return !link || links.some(({ name, altNames }) => name === link || altNames?.includes(link));
  }

  /** DHCP gives the machine another address, which no other machine may still have. It goes on running. */
  async lease(address: string): Promise<void> {
    const { node } = this;
    node.journal.record("lease", { from: node.address, to: address });
    this.leasedAddress = address;
    this.moveTo(address);
    if (node.state === "configured") node.renewCertificate();
    if (node.state === "maintenance") node.renewMaintenanceKey();
    await node.api?.port.listening;
  }

  /** Moves to the first static address of the live config, or back to the leased one if the config has none. */
  takeAddress(): void {
    const { options, config, addresses } = this.node;
    if (!options.followsNetwork) return;
    const [ip = this.leasedAddress] = config?.staticAddresses ?? [];
    if (ip === addresses.ip) return;
    this.namedAfter = ip;
    this.moveTo(ip);
  }

  private moveTo(ip: string): void {
    const { addresses, simulator, etcd, api } = this.node;
    Object.assign(addresses, { address: ip, ip, listenOn: simulator.owns(ip) ? [ip] : [] });
    etcd.advertise();
    api?.relisten();
  }
}
