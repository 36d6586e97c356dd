import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

export type Subnet = readonly [address: ipaddr.IPv4 | ipaddr.IPv6, prefix: number];

/** An address stands for the subnet of just itself. Undefined for anything else, such as a DNS name. */
export function parseSubnet(text: string): Subnet | undefined {
  const family = isIP(text.split("/")[0]!);
  const cidr = text.includes("/") ? text : `${text}/${family === 4 ? 32 : 128}`;
  return family !== 0 && ipaddr.isValidCIDR(cidr) ? ipaddr.parseCIDR(cidr) : undefined;
}

export function covers([outer, prefix]: Subnet, [inner, innerPrefix]: Subnet): boolean {
  return outer.kind() === inner.kind() && prefix <= innerPrefix && inner.match(outer, prefix);
}

export function overlaps(a: Subnet, b: Subnet): boolean {
  return covers(a, b) || covers(b, a);
}

/** Whether an address, or all of a subnet, lies in the subnet. */
export function contains(cidr: string, inner: string): boolean {
  const [a, b] = [parseSubnet(cidr), parseSubnet(inner)];
  return a !== undefined && b !== undefined && covers(a, b);
}
