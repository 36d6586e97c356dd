// Credentials for someone else, signed here with the stack's CAs. No node is contacted, and nothing is stored.
import { readKubeconfig } from "../formats/compat/kubeconfig-text";
import { listNames } from "../spec/patches";
import { hasConfig } from "../stack/read";
import { refuseDuringRotation, talosconfigOf } from "../stack/stack-cluster";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { InputError } from "../support/errors";
import { minorOf } from "../support/versions";
import { parseDuration } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import { DAY_MS, expiryOf, issueCertificate } from "../talos/pki/certificate";
import type { LeafOptions } from "../talos/pki/certificate";
import { kubeconfigText } from "../talos/pki/credentials";
import type { Authority } from "../talos/pki/rotation";
import { Talosctl } from "../tools/talosctl/talosctl";
import { requireBundle } from "./backup/import-secrets";

export interface Grant {
  readonly text: string;
  /** Whom it is for, and until when. */
  readonly summary: string;
}

/** Checks what was typed, and gives what issues it once the stack has been read. */
type Issuer = (cluster: StackCluster) => Grant;

const TALOS_ROLES = ["admin", "operator", "reader", "etcd:backup", "image:verifier", "meta:writer"].map(
  (role) => `os:${role}`,
);
const ALWAYS_WITH_ROLES = 12;
const ADMINS = "system:masters";

export function kubernetesAccess({ user, group = [], ttl }: { user?: string; group?: string[]; ttl?: string }): Issuer {
  const lifetimeMs = lifetimeOf(ttl);
  if (user === undefined && group.length > 0)
    throw new InputError("--group needs --user NAME, which is what the audit log shows.");
  const commonName = nameOf("--user", user ?? "admin");
  const organization = user === undefined ? [ADMINS] : [...new Set(group.map((name) => nameOf("--group", name)))];
  return (cluster) => {
    const { clusterName, client } = readKubeconfig(requireKubeconfig(cluster));
    const { credentials, until } = issue(cluster, "k8s", { commonName, organization }, lifetimeMs);
    const rights = organization.includes(ADMINS)
      ? `${ADMINS} may do anything, whatever RBAC says.`
      : "It may do what RBAC grants that user and its groups.";
    return {
      text: kubeconfigText(clusterName, client.host, credentials, commonName),
      summary: `For ${commonName}${organization.length > 0 ? ` in ${organization.join(", ")}` : ""}, ${until}. ${rights}`,
    };
  };
}

export function talosAccess({ role = ["os:admin"], ttl }: { role?: string[]; ttl?: string }): Issuer {
  const lifetimeMs = lifetimeOf(ttl);
  const roles = rolesOf(role);
  const unknown = roles.find((name) => !TALOS_ROLES.includes(name));
  if (unknown !== undefined)
    throw new InputError(`--role cannot be ${JSON.stringify(unknown)}. Use one of ${TALOS_ROLES.join(", ")}.`);
  return (cluster) => {
    const { credentials, until } = issue(cluster, "os", { organization: roles }, lifetimeMs);
    // A context of its own, so that a merge never replaces the operator's.
    const clusterName = [cluster.clusterName, ...roles.map((name) => name.slice(3).replace(":", "-"))].join("-");
    return {
      text: talosconfigOf({ ...cluster, clusterName, credentials }),
      summary: `For ${roles.join(", ")}, ${until}.`,
    };
  };
}

export function requireKubeconfig({ kubeconfig }: StackCluster): string {
  if (kubeconfig !== undefined) return kubeconfig;
  throw new InputError("The stack has no kubeconfig yet. Run pulumi up to finish the bootstrap.");
}

/** Before Talos 1.12, a node whose config does not turn roles on takes every certificate for an admin's. */
export async function requireRolesEnforced({ nodes }: StackCluster, roles: readonly string[]): Promise<void> {
  const older = nodes.filter(hasConfig).filter(({ talos }) => !talos || minorOf(talos.version) < ALWAYS_WITH_ROLES);
  if (older.length === 0 || rolesOf(roles).includes("os:admin")) return;
  const talosctl = await Talosctl.open();
  const configs = await mapLimited(older, 4, async ({ render }) => new MachineConfig(await render(talosctl)));
  const ignoring = older.filter((_, index) => !enforcesRoles(configs[index]!)).map(({ route }) => route.name);
  if (ignoring.length === 0) return;
  throw new InputError(
    `The config of ${listNames(ignoring)} does not set machine.features.rbac to true. Talos before 1.12 then ignores ` +
      "roles and takes every certificate for an admin's, so none was issued. Set it in a patch, and run pulumi up.",
  );
}

/** A migrated stack may not know its Talos version, but no Talos before 1.12 accepts these other settings. */
function enforcesRoles(config: MachineConfig): boolean {
  return (
    config.valueAt("machine.features.rbac") === true ||
    config.get("bootsImageCmdline") !== undefined ||
    config.hasDocument("hostname") ||
    config.hasDocument("endpoint")
  );
}

const rolesOf = (given: readonly string[]) => [...new Set(given.map((name) => name.trim().toLowerCase()))];

function issue(cluster: StackCluster, which: Authority, subject: Omit<LeafOptions, "notAfter">, lifetimeMs: number) {
  refuseDuringRotation(cluster);
  const authority = requireBundle(cluster).certs[which];
  const notAfter = new Date(Math.min(Date.now() + lifetimeMs, expiryOf(authority.crt).getTime()));
  return {
    credentials: { ca: authority.crt, ...issueCertificate(authority, { ...subject, notAfter }) },
    until: `valid until ${notAfter.toISOString().slice(0, 19)}Z`,
  };
}

function lifetimeOf(ttl = "8h"): number {
  const inHours = ttl
    .trim()
    .toLowerCase()
    .replace(/^(\d+)d/, (_, days: string) => `${Number(days) * 24}h`);
  const ms = parseDuration(inHours) ?? 0;
  if (ms >= 60_000 && ms <= 365 * DAY_MS) return ms;
  throw new InputError(`--ttl cannot be ${JSON.stringify(ttl)}. Use a time from 1m to 365d, such as 8h or 30d.`);
}

function nameOf(flag: string, text: string): string {
  if (/^\P{C}{1,253}$/u.test(text.trim())) return text.trim();
  throw new InputError(`${flag} cannot be ${JSON.stringify(text.slice(0, 80))}. Use 1 to 253 printable characters.`);
}
