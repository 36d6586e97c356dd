// The plan of a migrated program, whose nodes are its ConfigurationApply and upgrade resources.
import { REBOOT_POLICIES } from "../../formats/compat/arguments";
import { liveEntries } from "../../formats/compat/entries";
import { applyDigest, parseMachineRecord } from "../../formats/compat/records";
import type { ApplyRequest, MachineRequest, TalosUpgradeRequest } from "../../formats/compat/requests";
import { applyOf } from "../../operations/decision";
import { withoutEmptyPatches } from "../../spec/node-config";
import { mapLimited } from "../../support/concurrency";
import { messageOf, TalosStackError } from "../../support/errors";
import type { Problem } from "../../support/errors";
import { hostOfUrl, splitHostPort } from "../../support/hosts";
import { stableJson } from "../../support/json";
import { parseVersion } from "../../support/versions";
import type { Peer } from "../../talos/firewall";
import { isAuthorityPath } from "../../talos/cluster-keys";
import { tagOf } from "../../talos/image-names";
import { concernsInstaller } from "../../talos/interim-config";
import { MachineConfig } from "../../talos/machine-config";
import { isAt } from "../../talos/setting-places";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import type { StateResource } from "../../tools/pulumi/state";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { requestOf, requestsOfKind } from "../read";
import type { OpenState } from "../read";
import { EditShapes, once } from "./alike";
import { compareConfigs, installDiskOf, renderConfig } from "./config-edit";
import type { ConfigEdit, ConfigSource } from "./config-edit";
import { checkEdits, endpointIn } from "./edit-checks";
import { kubernetesProblems } from "./migrated-kubernetes";
import { machineOfPart } from "./migrated-parts";
import type { Part } from "./migrated-parts";
import { decideNode } from "./node";
import { doesAnything, nodeAction } from "./plan";
import type { PlanFindings, NodeAction } from "./plan";
import { lostEndpoint } from "./removal-limit";
import { STAGED_NOTE, takingBack, WIPE_NOTE } from "./staged";

export interface MigratedInput {
  readonly talosctl: Talosctl;
  readonly resources: readonly StateResource[];
  readonly state: OpenState;
  readonly confirm?: readonly string[];
  /** A secret patch has gone into a generated config, after which no key of any config counts as public. */
  readonly hasSecretConfigs?: boolean;
  /** All that the program has declared so far. */
  readonly declared: readonly Part[];
}

export interface PlannedPart {
  readonly part: Part;
  readonly action: NodeAction;
  readonly edit?: ConfigEdit;
}

const AT_ONCE = 4;
const REINSTALL = "remove its apply with onDestroy.reset and run pulumi up, then add it again with the patch";

/** Plans `parts`, which are the declared resources whose requests differ from those in the state. */
export async function planParts(
  input: MigratedInput,
  parts: readonly Part[],
): Promise<PlanFindings & { planned: PlannedPart[] }> {
  const { talosctl, confirm, resources, state } = input;
  const applies = liveEntries(resources, "apply").map((entry) => ({
    entry,
    last: requestOf<ApplyRequest>(entry, state),
  }));
  const compare = comparingOnce(talosctl);
  const planned = await mapLimited(parts, AT_ONCE, async (part): Promise<PlannedPart> => {
    if (!part.request) return { part, action: planUnknown(part, applies) };
    if (part.kind !== "apply") return { part, action: planUpgrade(part, state) };
    return planApply(input, part.request, applies, compare).then(
      (result) => ({ part, ...result }),
      (error: unknown) => {
        if (!(error instanceof TalosStackError)) throw error;
        throw new TalosStackError(`machine.ConfigurationApply ${part.name}: ${messageOf(error)}`, { cause: error });
      },
    );
  });
  const edits = new Map(planned.flatMap(({ part, edit }) => (edit ? [[part.name, edit]] : [])));
  // The Bootstrap may be in another stack, so a node that has a config is taken to be running.
  const context = { confirm, place: SETTINGS_FILE, reinstall: REINSTALL, mask: talosctl.masker.mask, isRunning: true };
  const { problems, warnings } = checkEdits(edits, {
    ...context,
    stack: input,
    peersOf: (name) => peersOf(name, applies),
  });
  const lastConfigOf = (request: MachineRequest) => {
    const stored = storedApplyOf(request, applies);
    return stored && renderConfig(talosctl, sourceOf(input, stored.last));
  };
  problems.push(...(await kubernetesProblems(input, planned, lastConfigOf)));
  return { planned: planned.filter(({ action }) => doesAnything(action)), problems, warnings };
}

/** The image that an upgrade's node can pull before its turn, unless that may need a config which it has yet to get. */
export function installerToPullAhead(part: Part, planned: readonly PlannedPart[]): string | undefined {
  if (part.kind !== "upgrade") return undefined;
  const isAwaited = ({ part: other, edit }: PlannedPart) =>
    other.kind === "apply" &&
    machineOfPart(other) === machineOfPart(part) &&
    (!edit || concernsInstaller(edit.before, edit.after));
  return planned.some(isAwaited) ? undefined : (part.request as TalosUpgradeRequest | undefined)?.image;
}

interface StoredApply {
  readonly entry: StateResource;
  readonly last: ApplyRequest;
}

/**
 * The machines of this apply's cluster, one for each address. If several applies share its own address, this one's name
 * is used.
 */
function peersOf(name: string, applies: readonly StoredApply[]): Peer[] {
  const own = applies.find(({ last }) => last.name === name);
  const others = applies.filter((apply) => apply !== own && apply.last.credentials.ca === own?.last.credentials.ca);
  const peers = [...others, ...(own ? [own] : [])].flatMap(({ entry, last }) => {
    const role = parseMachineRecord(entry.outputs?.stdout)?.role;
    return role ? [{ name: last.name, role, address: splitHostPort(last.node).host }] : [];
  });
  return [...new Map(peers.map((peer) => [peer.address, peer])).values()];
}

/** After a rotation, the stored request has the former CA. */
function storedApplyOf({ name, node, credentials }: MachineRequest, applies: readonly StoredApply[]) {
  const atAddress = applies.filter(({ last }) => splitHostPort(last.node).host === splitHostPort(node).host);
  const ofCluster = atAddress.filter(({ last }) => last.credentials.ca === credentials.ca);
  const named = ({ last }: StoredApply) => last.name === name;
  return ofCluster.find(named) ?? ofCluster[0] ?? atAddress.find(named) ?? atAddress[0];
}

function sourceOf({ hasSecretConfigs }: MigratedInput, { config, patches, hidden }: ApplyRequest): ConfigSource {
  const secret = hidden.includes("configPatches");
  return {
    base: config,
    isBaseSecret: hasSecretConfigs,
    patches: withoutEmptyPatches(patches).map((text) => ({ text, secret })),
  };
}

type Compare = (before: ConfigSource, after: ConfigSource) => Promise<ConfigEdit>;

/** Has talosctl render an edit once for all nodes that are alike. */
function comparingOnce(talosctl: Talosctl): Compare {
  const [shapes, edits] = [new EditShapes(), new Map<string, Promise<ConfigEdit>>()];
  // The state does not say which Talos the node runs, so the tag of its installer image is the best guess.
  const talosVersionOf = ({ installerImage = "" }: MachineConfig) => {
    const tag = tagOf(installerImage) ?? "";
    return parseVersion(tag) ? tag : talosctl.binary.version;
  };
  return (...sides) => once(edits, shapes.keyOfEdit(...sides), () => compareConfigs(talosctl, sides, talosVersionOf));
}

async function planApply(
  input: MigratedInput,
  request: ApplyRequest,
  applies: readonly StoredApply[],
  compare: Compare,
) {
  const { talosctl } = input;
  const { name } = request;
  const install = async () => {
    const disk = installDiskOf(await renderConfig(talosctl, sourceOf(input, request)), talosctl.masker.mask);
    const notes = ["it is installed only if it is in maintenance mode; a node that already runs just gets the config"];
    return { action: nodeAction(name, { install: { disk }, notes }) };
  };
  const stored = storedApplyOf(request, applies);
  if (!stored) return install();

  const { entry, last } = stored;
  // Pulumi runs no Command whose request stays.
  if (stableJson({ ...last, version: undefined }) === stableJson(request)) return { action: nodeAction(name) };
  const record = parseMachineRecord(entry.outputs?.stdout);
  const policy = REBOOT_POLICIES[request.mode];
  const staged = record?.mode === "staged";
  const { visits, takesStaged } = decideNode(
    { digest: record?.digest, staged },
    { digest: applyDigest(request) },
    policy,
  );
  if (!visits) return { action: nodeAction(name) };

  const compared = await compare(sourceOf(input, last), sourceOf(input, request));
  // A rotation either keeps the machine token or rewrites it in the stored request. So another token and another CA
  // mean that the node is given to a new cluster.
  const isOtherCluster = compared.changes.some(({ path }) => isAt(path.split("."), "machineToken"));
  if (isOtherCluster && last.credentials.ca !== request.credentials.ca) return install();
  // An apply never changes the CAs: they only follow the nodes after a rotation.
  const own = { ...compared, changes: compared.changes.filter(({ path }) => !isAuthorityPath(path)) };
  const waitsForWipe = staged && REBOOT_POLICIES[last.mode].onReboot !== "stage";
  const edit = waitsForWipe ? takingBack(own) : own;
  const apply = applyOf(edit.changes, policy, takesStaged && !waitsForWipe);
  const reboot = apply === "reboot";
  const notes = waitsForWipe ? (edit === own ? [WIPE_NOTE] : []) : takesStaged && reboot ? [STAGED_NOTE] : [];
  return { action: nodeAction(name, { changes: edit.changes, apply, reboot, drain: reboot, notes }), edit };
}

function planUpgrade({ name, kind, request, entry }: Part & { kind: "upgrade" | "kubernetes" }, state: OpenState) {
  const { release: to, image, node } = request as TalosUpgradeRequest;
  const from = parseMachineRecord(entry?.outputs?.stdout)?.reached;
  const unlessThere = "the upgrade is left out if it runs that release already";
  if (kind === "kubernetes") return nodeAction(name, { kubernetes: { from, to }, notes: from ? [] : [unlessThere] });
  const last = entry && from ? requestOf<TalosUpgradeRequest>(entry, state) : undefined;
  const upgrade = (talos: NodeAction["talos"], ...notes: string[]) =>
    nodeAction(name, { talos, drain: true, reboot: true, notes });
  if (last?.node !== node) return upgrade({ to }, unlessThere);
  if (from !== to) return upgrade({ from, to });
  return last.image === image ? nodeAction(name) : upgrade({ from: last.image, to: image });
}

/** A node that the stack has at this address is never installed unasked, whatever its config turns out to be. */
function planUnknown({ name, kind, address }: Part, applies: readonly StoredApply[]): NodeAction {
  const note = (outcomes: string) => [`one of its inputs is not known until the update runs, so it may be ${outcomes}`];
  if (kind !== "apply") return nodeAction(name, { may: [kind], notes: note("upgraded") });
  return applies.some(({ last }) => last.node === address)
    ? nodeAction(name, { may: ["reboot"], notes: note("changed or rebooted") })
    : nodeAction(name, { may: ["install"], notes: note("installed, changed or rebooted") });
}

/** Refuses to reset a control plane whose address the remaining nodes still use as their endpoint. */
export function lostEndpointProblems(
  { resources, state, declared, confirm }: Pick<MigratedInput, "resources" | "state" | "declared" | "confirm">,
  resets: readonly string[],
): Problem[] {
  const staying = declared.flatMap((part) => (part.kind === "apply" && part.request) || []);
  return requestsOfKind<ApplyRequest>(resources, "apply", state).flatMap(({ entry, request }) => {
    const { name, node, credentials, hidden } = request;
    if (!resets.includes(name) || parseMachineRecord(entry.outputs?.stdout)?.role !== "controlplane") return [];
    const { host } = splitHostPort(node);
    const leadsThere = ({ config, patches, endpoint }: ApplyRequest) => {
      const url = [config, ...patches].map(endpointInText).findLast(Boolean);
      return (
        splitHostPort(endpoint).host === host || (url !== undefined && URL.canParse(url) && hostOfUrl(url) === host)
      );
    };
    const users = staying.filter((other) => other.credentials.ca === credentials.ca && leadsThere(other));
    const address = hidden.includes("node") ? "its address" : host;
    const lost = { name, address, users: users.map((other) => other.name) };
    return users.length > 0 ? lostEndpoint(lost, confirm, SETTINGS_FILE) : [];
  });
}

function endpointInText(text: string): string | undefined {
  return text.includes("endpoint") ? endpointIn(new MachineConfig(text)) : undefined;
}
