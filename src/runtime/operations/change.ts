// The arguments of `changeNode`: which node, what it should become, and under which rules.
import type { PoolGates } from "../formats/cluster/request-types";
import type { Harm } from "../formats/harms";
import type { DiskTraits } from "../talos/disks";
import type { MachineIdentity, RecordedMachine } from "../talos/machine-identity";
import type { Role } from "../talos/node";
import type { Probe } from "../tools/kubernetes/probes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { RebootPolicy } from "./decision";
import type { DeclaredNode } from "./gates/identity";
import type { ResetOptions } from "./reset";
import type { TalosTarget } from "./upgrade-talos";

/** A node, with what the stack knows of the machines that could answer at its address. */
export interface Target {
  readonly client: NodeClient;
  readonly role: Role;
  /** The machine must be one of these: that of its name, or that of its address. A new node has none. */
  readonly recorded: readonly RecordedMachine[];
  /** The machines of the other nodes, which it must never be. */
  readonly others: readonly RecordedMachine[];
  /** The machine that a new `machine` value replaces. */
  readonly replaces?: RecordedMachine;
  readonly poolGates?: PoolGates;
}

/** What a node should become. Its config goes first, then its upgrade or its reboot. */
export interface Wanted {
  readonly config?: () => Promise<string>;
  /** The `spellingOf` the config that it was last sent, which spares a run of talosctl while it still has that one. */
  readonly spelling?: string;
  /** Checks that config before a drain or an install. A running node checks one that it takes at once by itself. */
  readonly validate?: (config: string) => Promise<void>;
  /** In place of `config`, an edit of the one that it runs. It gives undefined when there is nothing to edit. */
  readonly edit?: (running: string) => Promise<string | undefined>;
  /** The version that its config assumes. A node that runs another is reported. */
  readonly talosVersion?: string;
  /** Lets a machine in maintenance mode have the config. */
  readonly install?: Install;
  /** The same machine at the address that the config makes it leave. */
  readonly movesFrom?: NodeClient;
  readonly upgrade?: TalosTarget & { readonly isPulled?: boolean };
  /** Reboots the node even if no other change needs that. */
  readonly reboot?: boolean;
  /** It stays cordoned. `withCluster`: all nodes go, so there is no gate to pass and nowhere to drain to. */
  readonly shutdown?: "alone" | "withCluster";
  /** Also sets a NoExecute taint that no apply has just asked for. */
  readonly everyTaint?: boolean;
  readonly removal?: Removal;
  /** Resets it with no gate, as its whole cluster goes. */
  readonly destroy?: ResetOptions;
}

export interface Install {
  /** What the operator read from the machine's console. */
  readonly fingerprint?: string;
  readonly maintenanceAddress?: string;
  readonly diskTraits?: DiskTraits;
  /** The control planes that this update removes. */
  readonly departing: readonly Omit<DeclaredNode, "name">[];
  /** The machine that has had this hostname so far. */
  readonly predecessor?: Omit<DeclaredNode, "name">;
}

export interface Removal {
  /** The nodes that stay. One of them may be this very machine, under another address. */
  readonly remaining: readonly RecordedMachine[];
  /** Its name has passed to another machine. */
  readonly replaced?: boolean;
  /** Pulumi deletes its machine and disks afterwards. */
  readonly deletesMachine?: boolean;
  /** It is being removed because it is dead. If the machine answers after all, it stays. */
  readonly onlyIfGone?: boolean;
  readonly reset?: ResetOptions;
}

/** What the plan of an update or a command has announced, and what the operator has confirmed. */
export interface Permissions {
  /** Throws for a harm that was not announced. */
  readonly allow: (harm: Harm) => void;
  readonly confirmed: (phrase: string) => boolean;
  /** Completes "add PHRASE to confirm in ...". A command has none, and takes `--confirm`. */
  readonly place?: string;
}

/** Lets a change pass gates that fail, when the change is what will mend the failure. */
export const unwellPhrase = (node: string): string => `unwell ${node}`;

/** In a migrated program nothing else tells a machine that is to move from a new one that has yet to boot there. */
export const movePhrase = (node: string, address: string): string => `move ${node} to ${address}`;

export function howToConfirm({ place }: Pick<Permissions, "place">, phrase: string): string {
  return place ? `add ${JSON.stringify(phrase)} to confirm in ${place}` : `pass --confirm ${JSON.stringify(phrase)}`;
}

/** Everything in which the two APIs differ. */
export interface ApiRules {
  /** A config of another layout goes in try mode first, and has to mean what the running one does. */
  readonly provesLayout: boolean;
  /** Without it, a change that needs no drain goes ahead while the Kubernetes API is out of reach. */
  readonly needsKubernetes: boolean;
  /**
   * Whether to wait for a machine after its first config. A migrated program does not, because that config may give it
   * an address that we never learn.
   */
  readonly followsInstall: boolean;
  readonly setAddress: (node: string, address: string) => string;
  /** Completes "To move the node, ...". */
  readonly moveAdvice: (node: string) => string;
  /** For another machine at the address to which a node was to move. */
  readonly replaceAdvice: (node: string) => string;
  readonly reinstallAdvice: (node: string) => string;
  readonly kubernetesMoveAdvice: string;
  /** For another node that is down. */
  readonly awayAdvice: string;
}

export const CLUSTER_RULES: ApiRules = {
  provesLayout: true,
  needsKubernetes: true,
  followsInstall: true,
  setAddress: (node, address) => `nodes.${node}.address to ${address}`,
  moveAdvice: () => "change its address in the spec too",
  replaceAdvice: (node) => `give nodes.${node}.machine a new value`,
  reinstallAdvice: (node) => `give nodes.${node}.machine a new value, and run pulumi up`,
  kubernetesMoveAdvice:
    "Set kubernetesVersion to what the cluster runs, or let the upgrade go first: run pulumi up without --target.",
  awayAdvice: "Bring that node back, set skip: true on it, or remove it.",
};

export const MIGRATED_RULES: ApiRules = {
  provesLayout: false,
  needsKubernetes: false,
  followsInstall: false,
  setAddress: (node, address) => `the node argument of ${node} to ${address}`,
  moveAdvice: (node) =>
    `change its node argument too, and add "${movePhrase(node, "ADDRESS")}" to confirm in talos-stack.json`,
  replaceAdvice: () => "take the phrase for the move out of confirm",
  reinstallAdvice: (node) => `run pulumi up --replace with the URN of the apply ${node}`,
  kubernetesMoveAdvice: "Set kubernetesVersion to what the cluster runs, or take it from a cluster.KubernetesUpgrade.",
  awayAdvice: "Bring that node back, or take it out of the program.",
};

/** What the rest of an update will do. */
export interface Outlook {
  readonly erased?: readonly (RecordedMachine & { readonly isDeleted?: boolean })[];
  readonly drained?: readonly RecordedMachine[];
  /** Those that go down, and whose pools have probes. */
  readonly probed?: readonly (RecordedMachine & { readonly probes: readonly Probe[] })[];
}

/** What one turn has found out for the later ones. */
export interface Notes {
  readonly has: (key: string, withinMs?: number) => boolean;
  readonly add: (key: string) => void;
}

export interface ChangePolicy extends ApiRules, RebootPolicy {
  readonly plan: Permissions;
  /** Only a rotation may give a node other CAs, or take an encryption key from it that no stored config has. */
  readonly rotatesKeys?: boolean;
  /** The nodes that have failed in this update, where each has a process of its own. */
  readonly failedNodes?: () => readonly string[];
  /** Whether this node may go down beside another that is. By default, only beside a skipped one. */
  readonly mayBeDown?: (other: RecordedMachine) => boolean;
  readonly outlook?: () => Outlook;
  readonly notes?: Notes;
  /** Its place in the rollout, such as `2/6`. */
  readonly count?: string;
  /** The operator has asked the update to stop before its next node. */
  readonly isPaused?: () => boolean;
  /**
   * Absent when the cluster is known to run. Otherwise the machines are asked, since the state can lag behind them.
   * `pending` also says that this is the first update, whose bootstrap will wait for the nodes.
   */
  readonly bootstrap?: "pending" | "unknown";
  /** Tells the control planes that have yet to change. The last of them syncs the manifests. */
  readonly comesLater?: (other: NodeClient) => boolean;
}

export interface Outcome {
  readonly identity?: MachineIdentity;
  /** Its config waits for its next boot. */
  readonly staged: boolean;
  /** A worker needs labels or taints from an administrator, and there was no Kubernetes to set them in. */
  readonly owesLabels: boolean;
}
