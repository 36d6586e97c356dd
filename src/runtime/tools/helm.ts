import { codeByWording, InputError, messageOf, TalosStackError } from "../support/errors";
import { environmentForTools, requireTool, runProgram } from "../support/process";
import type { Argument } from "../support/process";
import type { StepLog } from "../support/step-log";
import { compareVersions } from "../support/versions";
import { formatDuration } from "../support/wait";
import { Masker } from "../talos/mask";

/** The first with `get metadata` and `--plain-http`. */
const OLDEST_HELM = "v3.13.0";
const INSTALL = "See https://helm.sh/docs/intro/install/";
const DEFAULT_TIMEOUT_MS = 300_000;
/** These would send helm to another cluster, keep its records elsewhere, or have it print the values. */
const OVERRIDES = /^(HELM_(KUBE|NAMESPACE$|DRIVER|DEBUG$)|KUBECONFIG$)/;
const WORDINGS = { "no-such-release": /^Error: .*release: not found/m };

export interface HelmBinary {
  readonly path: string;
  readonly version: string;
}

export class HelmError extends TalosStackError {}

function environment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(environmentForTools()).filter(([name]) => !OVERRIDES.test(name)));
}

/** The operator's helm, at $TALOS_STACK_HELM or on PATH. */
export async function findHelm(): Promise<HelmBinary> {
  const path = requireTool("helm", "TALOS_STACK_HELM", INSTALL);
  const options = { env: environment(), timeoutMs: 60_000 };
  const { stdout } = await runProgram(path, ["version", "--short"], options).catch((error: unknown) => {
    throw new InputError(`${path} cannot be started (${messageOf(error)}). ${INSTALL}`, { cause: error });
  });
  const version = /v\d+\.\d+(\.\d+)?/.exec(stdout)?.[0];
  if (!version) throw new InputError(`${path} does not answer like helm. ${INSTALL}`);
  if (compareVersions(version, OLDEST_HELM) < 0) {
    throw new InputError(`${path} is helm ${version}, and ${OLDEST_HELM} or later is needed. ${INSTALL}`);
  }
  return { path, version };
}

export interface HelmCall {
  readonly kubeconfig?: string;
  readonly timeoutMs?: number;
}

/** The one place that starts helm. Its stdout holds values and manifests, so only its masked stderr is ever shown. */
export class Helm {
  constructor(
    readonly binary: HelmBinary,
    readonly masker = new Masker(),
    private readonly log?: StepLog,
  ) {}

  static async open(masker?: Masker, log?: StepLog): Promise<Helm> {
    return new Helm(await findHelm(), masker, log);
  }

  run(args: readonly Argument[], { kubeconfig, timeoutMs = DEFAULT_TIMEOUT_MS }: HelmCall = {}): Promise<string> {
    return this.start(kubeconfig === undefined ? args : [...args, "--kubeconfig", { content: kubeconfig }], timeoutMs);
  }

  private async start(args: readonly Argument[], timeoutMs: number): Promise<string> {
    const result = await runProgram(this.binary.path, args, { env: environment(), timeoutMs });
    const command = `helm ${args[0] as string}`;
    const stderr = this.masker.mask(result.stderr).trim();
    this.log?.output("helm", `${command}: exit ${result.code}\n${stderr}`.trimEnd());
    if (result.code === 0) return result.stdout;
    const reason = /^Error: ([\s\S]*)/m.exec(stderr)?.[1] ?? (stderr || `it ended with ${result.code ?? "a signal"}`);
    const detail = result.timedOut ? `no answer within ${formatDuration(timeoutMs)}` : reason.slice(0, 2000);
    throw new HelmError(`${command} failed: ${detail}`, { code: codeByWording(stderr, WORDINGS) });
  }
}
