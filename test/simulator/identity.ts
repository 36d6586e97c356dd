import { randomBytes, randomUUID } from "node:crypto";
import type { NodeOptions } from "./options";

/** What tells one machine from another, wherever it is plugged in. */
export class Identity {
  /** The mainboard's. Null where the firmware has no SMBIOS tables. */
  uuid: string | null;
  /** On STATE. Talos makes it when it first mounts that volume, which is only once it has a config. */
  nodeId?: string;
  private clonedId?: string;

  constructor({ uuid = randomUUID(), nodeId }: NodeOptions) {
    this.uuid = uuid;
    this.clonedId = nodeId;
  }

  mountState(): void {
    this.nodeId ??= this.clonedId ?? randomBytes(48).toString("base64").replace(/[+/]/g, "").slice(0, 43);
    this.clonedId = undefined;
  }

  wipeState(): void {
    this.nodeId = undefined;
  }
}
