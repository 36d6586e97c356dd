// The kinds of value in a cluster spec. Each takes the spellings that people type, and gives one form.
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import * as z from "zod";
import { canonicalHost, isDnsName, isHost, joinHostPort, splitHostPort } from "../support/hosts";
import { parseVersion, withV } from "../support/versions";
import { parseDuration } from "../support/wait";

/** Tidies text before `schema` sees it. The JSON Schema shows `schema` alone. */
function tidied<T extends z.ZodType>(tidy: (text: string) => unknown, schema: T) {
  const isScalar = (value: unknown) => ["string", "number", "boolean"].includes(typeof value);
  return z.preprocess((value) => (isScalar(value) ? tidy(String(value).trim()) : value), schema);
}

const asIs = (value: string) => value;
const checked = (test: (value: string) => boolean, fix: string) => z.string().refine(test, fix);

export const text = tidied(asIs, z.string().min(1, "Give it a value, or remove the key.").max(1024));
export const matching = (pattern: RegExp, fix: string) => tidied(asIs, z.string().regex(pattern, fix));

const BOOLEANS = new Map([
  ...["true", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "no", "off"].map((word) => [word, false] as const),
]);
export const flag = tidied((value) => BOOLEANS.get(value.toLowerCase()) ?? value, z.boolean());

export const whole = (min: number, max: number) => {
  const fix = `Use a whole number from ${min} to ${max}.`;
  return tidied((value) => (/^\d+$/.test(value) ? Number(value) : value), z.int().min(min, fix).max(max, fix));
};

export const oneOf = <const T extends readonly [string, ...string[]]>(...values: T) =>
  tidied(
    (value) => values.find((known) => known === value.toLowerCase().replace(/[-_ ]/g, "")) ?? value,
    z.enum(values),
  );

const versionWithV = (value: string) => (parseVersion(value) ? withV(value) : value);

export const release = (example: string) =>
  tidied(
    versionWithV,
    checked(
      (value) => /^v1\./.test(value) && parseVersion(value)?.patch !== undefined,
      `Use a full version, such as ${example}.`,
    ),
  );

export const contract = tidied(
  (value) => versionWithV(value).replace(/^(v1\.\d+)\.\d+$/, "$1"),
  checked((value) => /^v1\.\d+$/.test(value), "Use a Talos minor version, such as v1.12."),
);

export const ip = tidied(
  canonicalHost,
  checked((value) => isIP(value) !== 0, "Use an IPv4 or IPv6 address."),
);

export const host = tidied(
  canonicalHost,
  checked(isHost, "Use an IPv4 or IPv6 address or a DNS name, with no scheme, port or prefix length."),
);

export const san = tidied(
  canonicalHost,
  checked((value) => isHost(value.replace(/^\*\./, "")), "Use an IP address or a DNS name."),
);

export const dnsName = tidied(
  asIs,
  checked(isDnsName, "Use lower-case letters, digits, hyphens and dots, as in a DNS name."),
);

export const hostAndPort = tidied(
  (value) => joinHostPort(splitHostPort(value).host, splitHostPort(value).port),
  checked((value) => {
    const { host: name, port = 1 } = splitHostPort(value);
    return isHost(name) && port >= 1 && port <= 65535;
  }, "Use an address or a DNS name, with a port if it is not 50000."),
);

function parseUrl(value: string): URL | undefined {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  return url && !/\s/.test(value) && !url.username && !url.password && isHost(canonicalHost(url.hostname))
    ? url
    : undefined;
}

export const apiEndpoint = tidied(
  (value) => value.toLowerCase().replace(/\/$/, ""),
  checked(
    (value) => /^https:\/\/[^/?#]+:\d+$/.test(value) && parseUrl(value) !== undefined,
    "Use https://HOST:PORT, such as https://10.0.0.10:6443, with an IPv6 address in brackets.",
  ),
);

export const webUrl = tidied(
  asIs,
  checked(
    (value) => /^https?:$/.test(parseUrl(value)?.protocol ?? ""),
    "Use an http or https URL with no password in it.",
  ),
);

export const subnet = tidied(
  (value) => value.toLowerCase(),
  checked(
    (value) => isIP(value.split("/")[0]!) !== 0 && ipaddr.isValidCIDR(value),
    "Use CIDR form, such as 10.244.0.0/16.",
  ),
);

export const duration = tidied(
  (value) => value.toLowerCase().replaceAll(" ", ""),
  checked((value) => {
    const ms = parseDuration(value) ?? 0;
    return ms > 0 && ms <= 24 * 3_600_000;
  }, "Use a duration of up to 24h, such as 90s or 10m."),
);

export const disk = matching(/^\/dev\/[^\s"'\\]+$/, "Use a device path, such as /dev/sda or a /dev/disk/by-id/ link.");

export const image = matching(
  /^[a-z0-9[][\w.:[\]-]*(\/[\w.-]+)+(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?$/i,
  "Use an image reference, such as registry.example/talos/installer.",
);

const NAME = "[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?";

export const kubernetesKey = z
  .string()
  .regex(new RegExp(`^([a-z0-9.-]{1,253}/)?${NAME}$`), "Use a Kubernetes key, such as zone or example.com/zone.");

export const labelValue = matching(
  new RegExp(`^(${NAME})?$`),
  "Use up to 63 letters, digits, dots, hyphens and underscores.",
);

export const taintValue = matching(
  new RegExp(`^((${NAME})?:)?(NoSchedule|PreferNoSchedule|NoExecute)$`),
  "Use VALUE:EFFECT or EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute.",
);
