// A running machine that takes a new address.
import { hasStaticAddress } from "../spec/rendered/network";
import { TalosStackError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { MachineConfig } from "../talos/machine-config";
import { isProven } from "../talos/machine-verdict";
import { MachineFacts } from "../tools/talosctl/machine-facts";
import type { NodeClient } from "../tools/talosctl/node-client";
import { describePresence } from "../tools/talosctl/probe";
import type { ApiRules, Target } from "./change";
import type { Cluster } from "./cluster";

/** Gives `former` while the machine has yet to move, and undefined once it answers as `node`. It only reads. */
export function locateMover(
  cluster: Cluster,
  target: Target,
  former: NodeClient,
  config: MachineConfig,
  rules: Pick<ApiRules, "replaceAdvice">,
) {
  const node = target.client;
  const { name, address, endpoint } = node.route;
  const refuse = (found: string) =>
    new TalosStackError(
      `${name} is to move from ${former.route.address} to ${address}, but ${found}, so nothing was sent. ` +
        `Choose a free address. If that machine replaces ${name}, ${rules.replaceAdvice(name)}.`,
    );
  const attempt = async () => {
    const [there, here] = await Promise.all([node, former].map((client) => client.bootId().catch(() => undefined)));
    // It may have gone ahead with a new lease, and left its former address to another.
    if (there && isProven(await new MachineFacts(node, "ours").identity(), target)) return undefined;
    if (there && here && there !== here) throw refuse("another machine of the cluster answers there");
    // An endpoint that stays leads to the machine at either address.
    const keepsEndpoint = endpoint !== undefined && endpoint === former.route.endpoint && !node.route.proxied;
    if (there && !here && !keepsEndpoint && (await former.presence()).state === "ours")
      throw new NotYet(`${former.route.address} does not say whether it is the same machine`);
    if (there) return undefined;
    const presence = keepsEndpoint ? undefined : await node.presence();
    if (presence?.state === "maintenance") throw refuse("a machine in maintenance mode answers there");
    if (presence?.state === "foreign") throw refuse("a machine of another cluster answers there");
    if (presence && presence.state !== "silent") throw new NotYet(`at ${address}, ${describePresence(presence)}`);
    if (!here) throw new NotYet(`it answers neither there nor at ${former.route.address}`);
    if (hasStaticAddress(config, address)) return former;
    throw new NotYet(`it is still at ${former.route.address}, and no patch gives it the static address ${address}`);
  };
  return cluster.wait(`${node.label} to answer`, "node", attempt);
}
