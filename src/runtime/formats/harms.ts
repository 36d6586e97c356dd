// What an update may do to a node only after its plan has said so. These names are stored in plan files.

interface HarmKind {
  /** Completes "The plan did not announce ...". */
  readonly noun: string;
  /** What cannot be done without it. */
  readonly includes: readonly string[];
}

const HARMS = {
  drain: { noun: "drain", includes: [] },
  reboot: { noun: "reboot", includes: ["drain"] },
  /** The first config of a machine in maintenance mode, which erases its disk. */
  install: { noun: "install", includes: ["drain", "reboot"] },
  upgrade: { noun: "Talos upgrade", includes: ["drain", "reboot"] },
  kubernetes: { noun: "Kubernetes upgrade", includes: [] },
  remove: { noun: "removal", includes: ["drain"] },
  reset: { noun: "reset", includes: ["drain", "remove"] },
  /** Its subject is a Helm release. */
  uninstall: { noun: "uninstall", includes: [] },
} satisfies Record<string, HarmKind>;

export type Harm = keyof typeof HARMS;

export const HARM_KINDS = Object.keys(HARMS) as Harm[];

export interface NodeHarm {
  readonly node: string;
  readonly kind: Harm;
}

/** Whether announcing `announced` announces `harm` too. */
export function covers(announced: Harm, harm: Harm): boolean {
  return announced === harm || (HARMS[announced] as HarmKind).includes.includes(harm);
}

export const describeHarm = ({ node, kind }: NodeHarm): string => `${HARMS[kind].noun} of ${node}`;

/** Allows a harm that the plan could not foresee, such as `allow reboot of w-1`. */
export const harmPhrase = (harm: NodeHarm): string => `allow ${describeHarm(harm)}`;

export function harmOfPhrase(phrase: string): NodeHarm | undefined {
  const [, noun = "", node] = /^allow (.+?) of (.+)$/i.exec(phrase.trim().replace(/\s+/g, " ")) ?? [];
  const kind = HARM_KINDS.find((one) => HARMS[one].noun.toLowerCase() === noun.toLowerCase());
  return kind && { node: node!, kind };
}
