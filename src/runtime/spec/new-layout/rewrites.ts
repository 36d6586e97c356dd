// How a field of the older layout is said in documents. The table of settings has the places, and this the forms
// that differ. Scalars are texts here, as they were typed.
import { isMap, isScalar, isSeq, Scalar } from "yaml";
import type { Node } from "yaml";
import { isRecord, listOf, mapOf, sha256 } from "../../support/json";
import { CLUSTER_KEYS } from "../../talos/cluster-keys";
import { CONTROL_PLANE_ROLE } from "../../talos/components";
import { expressionOf } from "../../talos/disk-traits";
import { NOW_ALWAYS, PROXY_FLAGS } from "../../talos/layouts";
import type { ConfigPath } from "../../talos/setting-places";
import { SETTINGS } from "../../talos/setting-table";
import type { SettingName } from "../../talos/setting-table";
import { underKey } from "./yaml-nodes";

export interface Placement {
  /** As in `MachineConfig.tree`. With only a document's key, the value holds keys for that document. */
  readonly path: ConfigPath;
  /** A node of the patch, which brings its comments along, or plain data. */
  readonly value: unknown;
  /** For a document of a kind that has names. */
  readonly name?: Node | string;
}

/** Where the field goes, which is nowhere if it only says what is now the default, or why it stays. */
export type Rewrite = readonly Placement[] | { readonly stays: string } | "by key";

export interface Field {
  readonly path: ConfigPath;
  /** The keys below the setting's own place, after a rewrite has asked to go by key. */
  readonly below: ConfigPath;
  readonly key: Node;
  readonly node: Node;
  /** The node as data. */
  readonly value: unknown;
  /** Another field of the same patch, as it was before any rewrite. */
  readonly other: (name: SettingName) => unknown;
}

type RewriteRule = (field: Field) => Rewrite;

const DELETE = { $patch: "delete" };
const stays = (reason: string) => ({ stays: reason });
const placeOf = (name: SettingName, ...below: string[]) => [...SETTINGS[name].documents[0]!.split("."), ...below];
const deleted = (setting: SettingName, name?: string): Placement => ({
  path: placeOf(setting).slice(0, 1),
  name,
  value: DELETE,
});
const quoted = (text: string) => Object.assign(new Scalar(text), { type: Scalar.QUOTE_DOUBLE });
const isDelete = (value: unknown) => isRecord(value) && "$patch" in value;
const itemsOf = (node: Node) => (isSeq<Node>(node) ? node.items : []);
const child = (node: Node, key: string) => (isMap(node) ? (node.get(key, true) as Node | undefined) : undefined);

/** As Go reads it. Undefined for anything else, such as a variable. */
export function truthOf(value: unknown): boolean | undefined {
  if (typeof value !== "string") return undefined;
  return /^(true|yes|on|y)$/i.test(value) ? true : /^(false|no|off|n)$/i.test(value) ? false : undefined;
}

const bySwitch =
  (on: RewriteRule, off: RewriteRule): RewriteRule =>
  (field) => {
    const truth = truthOf(field.value);
    return truth === undefined ? stays("it is neither true nor false") : (truth ? on : off)(field);
  };
const nothing: RewriteRule = () => [];

/** For a list whose entries each become a document with a name. */
const eachNamed =
  (
    setting: SettingName,
    split: (item: Node) => { name: Node | undefined; value: unknown },
    isName = /./,
  ): RewriteRule =>
  ({ node }) => {
    const entries = itemsOf(node).map(split);
    const isUsable = entries.every(({ name }) => isScalar(name) && isName.test(String(name.value)));
    if (!isSeq(node) || !isUsable) return stays(`each entry needs a name that a ${placeOf(setting)[0]} can have`);
    return entries.map((entry) => ({ path: placeOf(setting), ...entry }));
  };
const byOwnName = (item: Node) => ({ name: child(item, "name"), value: item });
const DNS_NAME = /^[a-z\d]([a-z\d.-]*[a-z\d])?$/;

function externalManifests({ node, other }: Field): Placement[] {
  return itemsOf(node).map((url) => {
    const text = isScalar(url) ? String(url.value) : "";
    const file = text
      .replace(/[?#].*/, "")
      .replace(/.*\/|\.\w+$/g, "")
      .toLowerCase();
    // Files of one name, such as install.yaml, come from many places.
    const name = [...(file.match(/[a-z\d]+/g) ?? []).slice(0, 6), `m${sha256(text).slice(0, 6)}`].join("-");
    return { path: placeOf("externalManifests"), name, value: { url, headers: other("manifestHeaders") } };
  });
}

/** A patch of UnattendedInstallConfig erases the disk's selector unless it repeats it. */
const besideDisk =
  (setting: SettingName): RewriteRule =>
  ({ node, other }) =>
    typeof other("installDiskPath") === "string" && !other("installDiskSelector")
      ? [{ path: placeOf(setting), value: node }]
      : stays("UnattendedInstallConfig needs the disk beside it; the spec's installDisk and image say both");

const withApiAccess =
  (setting: SettingName): RewriteRule =>
  ({ node, other }) =>
    truthOf(other("talosApiAccessEnabled"))
      ? [{ path: placeOf(setting), value: node }]
      : stays("KubeTalosAPIAccessConfig would turn the access on");

const RULES: Partial<Record<SettingName, RewriteRule>> = {
  ...Object.fromEntries(
    CLUSTER_KEYS.flatMap(({ settings }) => settings)
      .filter((name) => SETTINGS[name].documents.length > 0)
      .map((name) => [name, () => stays("the stack's secrets decide it")]),
  ),

  // An old cluster has it beside the stack's own key. Kubernetes joins the providers of two entries for one resource.
  aescbcKey: ({ node }) => {
    const providers = [{ aescbc: { keys: [{ name: "key1", secret: node }] } }];
    return [{ path: placeOf("secretsEncryption", "resources"), value: [{ resources: ["secrets"], providers }] }];
  },

  installerImage: besideDisk("installerImage"),
  // The config that talosctl generates has it off.
  installWipe: (field) => (truthOf(field.value) === false ? [] : besideDisk("installWipe")(field)),
  installDiskPath: ({ value, other }) =>
    typeof value === "string" && !other("installDiskSelector")
      ? [{ path: placeOf("installDiskExpression"), value: expressionOf(value) }]
      : stays("a selector decides instead"),
  installDiskSelector: () => stays("the spec's installDisk picks a disk by its traits under every contract"),

  schedulingOnControlPlanes: bySwitch(
    () => [{ path: placeOf("nodeTaints", CONTROL_PLANE_ROLE), value: DELETE }],
    nothing,
  ),
  kubePrismEnabled: bySwitch(nothing, () => [deleted("kubePrism")]),
  kubePrismPort: ({ node, other }) =>
    truthOf(other("kubePrismEnabled")) === false ? [] : [{ path: placeOf("kubePrismPort"), value: node }],
  staticPods: eachNamed(
    "staticPods",
    (pod) => ({ name: isMap(pod) ? (pod.getIn(["metadata", "name"], true) as Node) : undefined, value: { pod } }),
    DNS_NAME,
  ),

  apiServerArgs: ({ below: [flag], node, value }) => {
    const owned = /^(anonymous-auth|oidc-|authentication-config|authorization-(config|mode|webhook-))/;
    if (flag === undefined && Object.keys(mapOf(value)).some((name) => owned.test(name))) return "by key";
    return flag !== undefined && owned.test(flag)
      ? stays(
          `KubeAPIServerConfig refuses this flag, for which there is ${flag.startsWith("authori") ? "KubeAuthorizerConfig" : "KubeAuthenticationConfig"}`,
        )
      : [{ path: placeOf("apiServerArgs", ...(flag === undefined ? [] : [flag])), value: node }];
  },
  admissionPlugins: (field) =>
    isDelete(field.value)
      ? [deleted("admissionPlugins", "PodSecurity")]
      : eachNamed("admissionPlugins", byOwnName)(field),
  authorizers: (field) =>
    listOf(field.value).every((entry) => mapOf(entry).type === "Webhook")
      ? eachNamed("authorizers", byOwnName)(field)
      : stays("their order matters, and the documents for Node and RBAC come first"),
  proxyArgs: ({ below: [flag], node }) => {
    if (flag === undefined) return "by key";
    const key = Object.hasOwn(PROXY_FLAGS, flag) ? PROXY_FLAGS[flag] : undefined;
    return key
      ? [{ path: placeOf("proxyConfig", ...key), value: node }]
      : stays("kube-proxy now reads the config of KubeProxyConfig, and passes over its flags");
  },

  cniName: ({ value }) =>
    value === "flannel"
      ? []
      : value === "none" || value === "custom"
        ? [deleted("cni")]
        : stays("it names no CNI that Talos knows"),
  cniManifests: externalManifests,
  externalManifests,
  manifestHeaders: ({ other }) =>
    (other("externalManifests") ?? other("cniManifests"))
      ? []
      : stays("each KubeExternalManifestConfig has headers of its own"),
  inlineManifests: eachNamed(
    "inlineManifests",
    (item) => ({ name: child(item, "name"), value: { manifest: child(item, "contents") } }),
    DNS_NAME,
  ),
  talosApiAccessEnabled: bySwitch(
    () => [{ path: placeOf("talosApiAccess"), value: {} }],
    () => stays("the access is off without a document"),
  ),
  talosApiRoles: withApiAccess("talosApiRoles"),
  talosApiNamespaces: withApiAccess("talosApiNamespaces"),

  hostname: ({ node }) => [
    { path: placeOf("automaticHostname"), value: quoted("off") },
    { path: placeOf("hostname"), value: node },
  ],
  automaticHostname: bySwitch(nothing, ({ other }) =>
    other("hostname") ? [] : [{ path: placeOf("automaticHostname"), value: quoted("off") }],
  ),
  links: () => stays("any document for a link ends the default DHCP on all others, and this field still works"),
  nameservers: ({ node }) => [
    { path: placeOf("nameservers"), value: itemsOf(node).map((entry) => underKey("address", entry)) },
  ],
  staticHosts: eachNamed("staticHosts", (item) => ({
    name: child(item, "ip"),
    value: { hostnames: child(item, "aliases") },
  })),
  discovery: ({ value }) => {
    const { enabled = "true", registries } = mapOf(value);
    const { service, kubernetes = { disabled: "true" } } = mapOf(registries);
    if (truthOf(enabled) === false) return [deleted("discovery", "default")];
    if (!truthOf(enabled) || !truthOf(mapOf(kubernetes).disabled))
      return stays("discovery through Kubernetes has no document");
    const { disabled, endpoint } = mapOf(service);
    if (truthOf(disabled)) return [deleted("discovery", "default")];
    return endpoint ? [{ path: placeOf("discovery"), name: "default", value: { endpoint } }] : [];
  },

  registryMirrors: ({ below: [host], key, node }) => {
    if (host === undefined) return "by key";
    const endpoints = child(node, "endpoints");
    if (!endpoints && child(node, "overridePath")) return stays("overridePath now belongs to each endpoint");
    const overridePath = (child(node, "overridePath") as Scalar | undefined)?.value;
    const value = {
      endpoints: endpoints && itemsOf(endpoints).map((url) => underKey("url", url, { overridePath })),
      skipFallback: child(node, "skipFallback"),
    };
    return [{ path: placeOf("registryMirrors"), name: key, value }];
  },
  registryLogins: ({ path, node }) => [{ path: placeOf("registryLogins"), name: quoted(path.at(-2)!), value: node }],
  registryTls: ({ path, value }) => {
    const { ca, clientIdentity, insecureSkipVerify } = mapOf(value);
    const encoded = [ca, mapOf(clientIdentity).crt, mapOf(clientIdentity).key];
    const decoded = encoded.map((text) =>
      typeof text === "string" ? Buffer.from(text, "base64").toString() : undefined,
    );
    if (decoded.some((pem) => pem?.includes("-----BEGIN") === false))
      return stays("RegistryTLSConfig takes PEM, and this is not base64 of PEM");
    const [authority, cert, key] = decoded;
    const fields = { ca: authority, clientIdentity: clientIdentity && { cert, key }, insecureSkipVerify };
    return [{ path: placeOf("registryTls"), name: quoted(path.at(-2)!), value: fields }];
  },
  kernelModules: eachNamed("kernelModules", byOwnName),
};

/** Undefined for a field that is still current. */
export function rewriteOf(name: SettingName, field: Field): Rewrite | undefined {
  const { form, documents, noSuccessor } = SETTINGS[name];
  const rule = RULES[name];
  // Talos has long passed over this one.
  if (name === "installBootloader" && (field.path.at(-1) === "bootloader" || truthOf(field.value) === false)) return [];
  if (noSuccessor) return NOW_ALWAYS.includes(name) && truthOf(field.value) ? [] : stays(noSuccessor);
  if (!rule && documents.length === 0) return undefined;
  // What the older layout has by default is in other places now, or not there at all.
  const hasDelete = JSON.stringify(field.value).includes('"$patch"');
  if (hasDelete && name !== "admissionPlugins" && name !== "links" && (form !== "same" || isDelete(field.value)))
    return stays("a $patch: delete must name what the documents have");
  if (rule) return rule(field);
  if (form === "same") return [{ path: placeOf(name), value: field.node }];
  const enabled =
    (isOn: boolean): RewriteRule =>
    () => [{ path: placeOf(name), value: String(isOn) }];
  return form === "negated" ? bySwitch(enabled(false), enabled(true))(field) : stays("it has to be rewritten by hand");
}
