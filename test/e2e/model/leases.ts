import type { SimulatedNode, Simulator } from "../../simulator";

export type Mishap = "swap" | "lose" | "peer inherits" | "stranger inherits";

/** A DHCP server's mistake, until it is undone. */
export class WrongLeases {
  private constructor(
    /** Each machine that it moved, with the address that it had. */
    readonly former: Map<SimulatedNode, string>,
  ) {}

  static async cause(sim: Simulator, mishap: Mishap, subject: SimulatedNode, peer: SimulatedNode) {
    const other = mishap === "stranger inherits" ? await sim.addNode(`stranger-${sim.nodes.length}`) : peer;
    const moved = mishap === "lose" ? [subject] : [subject, other];
    const leases = new WrongLeases(new Map(moved.map((machine) => [machine, machine.address])));
    if (mishap === "swap") await sim.swapAddresses(subject.name, other.name);
    else if (mishap === "lose") await sim.loseAddress(subject.name);
    else await sim.inheritAddress(other.name, subject.name);
    return leases;
  }

  get machines(): string[] {
    return [...this.former.keys()].map(({ name }) => name);
  }

  async undo(): Promise<void> {
    const moved = [...this.former].filter(([machine, address]) => machine.address !== address);
    await Promise.all(moved.map(([machine, address]) => machine.network.lease(address)));
  }
}
