import { decodeRequest, packingOf } from "../formats/packed-request";
import type { Request, Verb } from "../formats/request";
import { FORMAT_VERSION, newerFormat } from "../formats/version";
import { describeSoFar } from "../operations/rollout-report";
import { openSession } from "../operations/session";
import type { Session } from "../operations/session";
import { withPatchesOfProgram } from "../stack/patch-texts";
import { noteFinished } from "../stack/running-update";
import { maskedCause, messageOf, TalosStackError } from "../support/errors";
import { isRecord } from "../support/json";
import { aimCommands } from "../support/own-command";
import { useNotedProjectFolder } from "../support/outside-main";
import { Masker } from "../talos/mask";
import { checkedOnce } from "./checked-talosctl";
import type { Handler } from "./handler";

/** Operation names are stored in stacks: add to this table, and never rename or remove. Each loads only when used. */
const HANDLERS: Record<string, () => Promise<Handler>> = {
  secrets: async () => (await import("./cluster/offline.js")).handleSecrets,
  render: async () => (await import("./cluster/offline.js")).handleRender,
  upgrade: async () => (await import("./cluster/upgrade.js")).handleUpgrade,
  node: async () => (await import("./cluster/node.js")).handleNode,
  bootstrap: async () => (await import("./cluster/bootstrap.js")).handleBootstrap,
  "secrets-file": async () => (await import("./compat/offline.js")).handleSecretsFile,
  "factory-schematic": async () => (await import("./compat/offline.js")).handleSchematic,
  "machine-apply": async () => (await import("./compat/apply.js")).handleApply,
  "machine-bootstrap": async () => (await import("./compat/bootstrap.js")).handleMachineBootstrap,
  "machine-reset": async () => (await import("./compat/reset.js")).handleReset,
  "cluster-kubeconfig": async () => (await import("./compat/kubeconfig.js")).handleKubeconfig,
  "machine-upgrade": async () => (await import("./compat/upgrade.js")).handleTalosUpgrade,
  "cluster-upgrade": async () => (await import("./compat/upgrade.js")).handleKubernetesUpgrade,
  preflight: async () => (await import("./releases/preflight.js")).handlePreflight,
  release: async () => (await import("./releases/release.js")).handleRelease,
  probes: async () => (await import("./releases/release.js")).handleProbes,
  workspace: async () => (await import("./workspace.js")).handleWorkspace,
};

const VERBS: readonly string[] = ["create", "update", "delete"] satisfies Verb[];

/** Runs one Command's request and gives its stdout. Whatever it throws is masked and names the logs. */
export async function dispatch(verb: string, stdin: string, previous: string | undefined): Promise<string> {
  const request = decodeRequest(stdin);
  if (!VERBS.includes(verb) || !isRecord(request) || typeof request.stack !== "string") {
    throw new TalosStackError("talos-stack/run is started by Pulumi, with a request on stdin. Use pulumi up.");
  }
  const operation = String(request.operation);
  if (request.version !== FORMAT_VERSION || !Object.hasOwn(HANDLERS, operation)) {
    throw newerFormat(`request ${operation}, format ${String(request.version)}`);
  }
  useNotedProjectFolder(request.stack);
  const masker = new Masker().addData(request);
  let session: Session | undefined;
  try {
    const stored = request as unknown as Request;
    const roster = verb === "delete" ? (await import("./delete-context.js")).rosterOf(stored) : undefined;
    // The stack may have been renamed or moved since a delete's request was stored.
    const { stack } = roster ?? stored;
    const { clusterId } = stored;
    const [handler, opened] = await Promise.all([
      HANDLERS[operation]!(),
      openSession({ stack, clusterId, inCommand: true }, masker, verb === "delete" ? undefined : checkedOnce(stack)),
    ]);
    session = opened;
    const context = { ...session, verb: verb as Verb, previous, roster, packing: packingOf(stdin) };
    const whole = verb === "delete" ? request : withPatchesOfProgram(request, stack);
    if (whole !== request) masker.addData(whole);
    const record = await handler({ ...whole, stack } as never, context);
    if (verb !== "delete") noteFinished(stored, record);
    return record;
  } catch (error) {
    const logs = session ? `${describeSoFar(session.log.report?.read() ?? [])}\nLogs: ${session.log.directory}` : "";
    throw new TalosStackError(aimCommands(masker.mask(messageOf(error)), { stack: request.stack }) + logs, {
      cause: maskedCause(error, masker.mask),
    });
  }
}
