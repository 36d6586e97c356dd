import { REBOOT_POLICIES } from "../../formats/compat/arguments";
import { roleOf, withoutComments } from "../../formats/compat/config-text";
import { applyDigest, machineRecord, parseMachineRecord, recordedRoute } from "../../formats/compat/records";
import type { MachineRecord } from "../../formats/compat/records";
import type { ApplyRequest } from "../../formats/compat/requests";
import { MIGRATED_RULES, movePhrase } from "../../operations/change";
import type { Outcome, Target, Wanted } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import { reachNode } from "../../operations/reach";
import { patchedConfig } from "../../spec/node-config";
import { announcedFor } from "../../stack/announced";
import { decideNode } from "../../stack/plan/node";
import type { Role } from "../../talos/node";
import { spellingOf } from "../../tools/talosctl/live-configs";
import type { Handler } from "../handler";
import { orStopRollout, stepPolicy } from "../policy";
import { MachineAccess } from "./access";
import { labelNewNode } from "./labels";

export const handleApply: Handler<ApplyRequest> = async (request, context) => {
  const access = new MachineAccess(request, context);
  const previous = context.verb === "update" ? parseMachineRecord(context.previous) : undefined;
  const digest = applyDigest(request);
  // A record's address can be read only with the CA that it was written under. After a change of CA, the address is
  // taken to be the same.
  const former = recordedRoute(previous, request.credentials.ca);
  const address = former?.address ?? request.node;
  const stored =
    previous && address === request.node ? { digest: previous.digest, staged: previous.mode === "staged" } : undefined;
  const { visits, mayInstall } = decideNode(stored, { digest }, REBOOT_POLICIES[request.mode]);
  if (previous && !visits && !request.isSameMachine) {
    const { role, identity, spelling, mode, owesLabels } = previous;
    return machineRecord(request, { role, identity, digest, spelling, mode, owesLabels });
  }

  const config = await patchedConfig(context.talosctl, request);
  const role = roleOf(withoutComments(config));
  const departing = address === request.node ? [] : [{ address }];
  const isMove =
    address !== request.node &&
    announcedFor(request, access.node.route).confirmed(movePhrase(request.name, request.node));
  const target = targetOf(access, role, previous, address, isMove);
  const { identity, staged, owesLabels } = await configure(access, request, target, {
    config: () => Promise.resolve(config),
    spelling: previous?.spelling,
    install: mayInstall && !isMove ? { departing } : undefined,
    movesFrom: isMove ? access.client(former!) : undefined,
  });
  const mode = staged ? "staged" : request.mode.startsWith("staged") ? "auto" : request.mode;
  const isOwed = owesLabels && !(mayInstall && (await labelNewNode(access)));
  // Without a patch it has not been through talosctl.
  const spelling = config === request.config ? undefined : spellingOf(context.talosctl, config);
  return machineRecord(request, { role, identity, digest, spelling, mode, owesLabels: isOwed || undefined });
};

/**
 * Without a record, any machine is accepted that is no other node's, since the program may have built it with this
 * config as user data.
 */
function targetOf(
  access: MachineAccess,
  role: Role,
  previous: MachineRecord | undefined,
  former: string,
  isMove: boolean,
): Target {
  const { node: client } = access;
  const machines = access.machines();
  const at = (address: string) => machines.filter((machine) => machine.address === address);
  const others = machines.filter(({ address }) => address !== former && address !== client.route.address);
  const own = previous && { ...at(former)[0], ...client.route, role: previous.role, identity: previous.identity };
  if (!own) return { client, role, recorded: [], others };
  if (isMove || former === client.route.address) return { client, role, recorded: [own], others };
  // When two applies swap addresses, either the machines are renamed or they have swapped addresses too, so both are
  // accepted.
  const holders = at(client.route.address);
  return { client, role, recorded: holders.length > 0 ? [own, ...holders] : [], others };
}

async function configure(access: MachineAccess, request: ApplyRequest, node: Target, wanted: Wanted): Promise<Outcome> {
  const { route } = node.client;
  const change = () => {
    const policy = { ...stepPolicy(request, route, MIGRATED_RULES), ...REBOOT_POLICIES[request.mode] };
    // A step cannot know which applies are still to come. So the manifests are synced by whichever one finds that all
    // control planes have the same config.
    const order = { bootstrap: access.bootstrap(), comesLater: () => true };
    return orStopRollout(request, route, changeNode(access.clusterOf(node), node, wanted, { ...policy, ...order }));
  };
  if (wanted.movesFrom) return access.inTurn(change);
  const { state } = await orStopRollout(request, route, reachNode(access.cluster(), node.client));
  // An install takes nothing out of service, but control planes join etcd one at a time.
  const isHarmless = state === "maintenance" && (node.role === "worker" || access.bootstrap() === "pending");
  return isHarmless ? change() : access.inTurn(change);
}
