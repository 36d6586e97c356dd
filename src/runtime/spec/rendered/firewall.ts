import type { Problem } from "../../support/errors";
import { closedPorts } from "../../talos/firewall";
import type { ClosedPort } from "../../talos/firewall";
import { placesOf } from "../../talos/setting-places";
import { listNames } from "../patches";
import { ciliumTunnelPort } from "./cilium";
import type { ConfigFinding, Rendering } from "./finding";

export function* firewallFindings({ spec, config, members }: Rendering): Iterable<ConfigFinding> {
  if (!config.hasDocument("firewallRules") && !config.hasDocument("firewallDefault")) return;
  const peers = Object.entries(spec.nodes).map(([name, { role, address }]) => ({ name, role, address }));
  const self = members.length === 1 ? members[0]!.name : undefined;
  const isProxied = members.some(({ route }) => route.proxied);
  for (const closed of closedPorts(config, peers, { self, isProxied, ciliumPort: ciliumTunnelPort(spec) })) {
    const paths = placesOf("firewallDefault", "firewallRules");
    yield { paths, value: String(closed.port), ...describeClosedPort(closed) };
  }
}

export function describeClosedPort({
  port,
  protocol,
  service,
  shutOut,
  harm,
  isVital,
}: ClosedPort): Problem & { phrase?: string } {
  const sources = shutOut.length > 0 ? listNames(shutOut) : "everyone";
  const wanted = shutOut.length > 0 ? "their addresses" : "the addresses that you and your pipeline connect from";
  return {
    message: `The firewall closes ${protocol.toUpperCase()} port ${port}, of ${service}, to ${sources}, so ${harm}.`,
    fix: `Give that port a NetworkRuleConfig whose subnets hold ${wanted}.`,
    ...(isVital && { phrase: `close port ${port}` }),
  };
}
