// A VM or server that the program creates for a node, as the spec wants it or as the state has it.

export interface ProxmoxSettings {
  readonly host: string;
  readonly address: string;
  readonly gateway: string;
  readonly prefixLength: number;
  readonly bridge: string;
  readonly vlan?: number;
  readonly datastore: string;
  readonly cores: number;
  readonly memoryMb: number;
  readonly diskGb: number;
  readonly dataDisks: readonly { readonly sizeGb: number; readonly datastore: string }[];
}

export interface HcloudSettings {
  readonly snapshot: string;
  readonly serverType: string;
  readonly location: string;
  readonly placementGroup?: string;
}

export interface SettingsOf {
  readonly proxmox: ProxmoxSettings;
  readonly hcloud: HcloudSettings;
}

export type MachinePlatform = keyof SettingsOf;

export interface StoredMachine<P extends MachinePlatform = MachinePlatform> {
  /** Its resource's name. */
  readonly id: string;
  /** What the state does not tell is missing. */
  readonly settings: Partial<SettingsOf[P]>;
  /** What the program passes as its node's `machine`. */
  readonly handle: string;
  /** Absent unless it is a node of a running cluster. */
  readonly node?: { readonly name: string; readonly address: string; readonly endpoint?: string };
}

export interface WantedMachine<P extends MachinePlatform = MachinePlatform> {
  readonly name: string;
  readonly id: string;
  readonly settings: SettingsOf[P];
  /** Absent for a machine that is still to be created. */
  readonly stored?: StoredMachine<P>;
}
