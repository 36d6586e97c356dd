import { createPrivateKey, X509Certificate } from "node:crypto";
import { parseAllDocuments } from "yaml";
import * as z from "zod";
import { InputError } from "../../support/errors";
import { readTextOrStdin } from "../../support/files";
import { isRecord } from "../../support/json";
import { MachineConfig } from "../../talos/machine-config";
import { DAY_MS, expiryOf, fromBase64, privateKeyPem } from "../../talos/pki/certificate";
import type { KeyPair } from "../../talos/pki/certificate";
import { issueTalosAdmin } from "../../talos/pki/credentials";
import type { ClientCredentials } from "../../talos/pki/credentials";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { decryptSops, isSopsText } from "../sops";
import { secretsOfConfig } from "./configs";
import type { Talosctl } from "./talosctl";

/** What a file gives towards reaching a cluster. */
export interface ClusterKeys {
  readonly credentials: ClientCredentials;
  /** A talosconfig has none, and leads to it through a control plane. */
  readonly bundle?: SecretsBundle;
  readonly endpoints: readonly string[];
  readonly nodes: readonly string[];
}

const text = z.string().trim().min(1);
const pair = z.object({ crt: text, key: text });
const bundleSchema = z.object({
  cluster: z.object({ id: text, secret: text }),
  secrets: z.object({
    bootstraptoken: text,
    secretboxencryptionsecret: z.string().optional(),
    aescbcencryptionsecret: z.string().optional(),
  }),
  trustdinfo: z.object({ token: text }),
  certs: z.object({ etcd: pair, k8s: pair, k8saggregator: pair, k8sserviceaccount: z.object({ key: text }), os: pair }),
});
const hosts = z.array(text).catch([]);
const contextSchema = z.object({ ca: text, crt: text, key: text, endpoints: hosts, nodes: hosts });

/** Reads a secrets.yaml, a control plane's config or a talosconfig, plain or under SOPS; `-` is stdin. No message quotes the file. */
export async function readClusterKeys(talosctl: Talosctl, path: string): Promise<ClusterKeys> {
  const label = path === "-" ? "The input" : path;
  const given = await readTextOrStdin(path, { label });
  const content = isSopsText(given) ? await decryptSops(given, label) : given;
  talosctl.masker.addYaml(content);
  const documents = [...parseAllDocuments(content, { schema: "failsafe", logLevel: "silent" })];
  if (documents.some(({ errors }) => errors.length > 0)) throw new InputError(`${label} is not valid YAML.`);
  const data = documents.map((document): unknown => document.toJS()).filter(isRecord);
  if (data.some((document) => "sops" in document)) {
    throw new InputError(`${label} has a sops section that is not whole. Use an unedited copy.`);
  }
  const [first = {}] = data;
  if ("contexts" in first && !("clusters" in first)) return keysOfTalosconfig(first, label);
  if ("certs" in first) return keysOfBundle(parseBundle(first, label));

  // `talosctl get machineconfig -o yaml` wraps the text, and may list the one for the next boot too.
  const wrapped = data.findLast((document) => typeof document.spec === "string")?.spec as string | undefined;
  const config = new MachineConfig(wrapped ?? content);
  if (!config.textOf("machineType")) {
    throw new InputError(`${label} is not a secrets.yaml, a talosconfig or a control plane's machine config.`);
  }
  if (config.role === "worker") {
    throw new InputError(`${label} is a worker's config, which holds none of the CA keys. Use a control plane's.`);
  }
  return keysOfBundle(parseBundle(await secretsOfConfig(talosctl, config.text), label));
}

export function keysOfBundle(bundle: SecretsBundle): ClusterKeys {
  return { bundle, credentials: issueTalosAdmin(bundle.certs.os, DAY_MS), endpoints: [], nodes: [] };
}

function parseBundle(data: unknown, label: string): SecretsBundle {
  const { data: bundle, error } = bundleSchema.safeParse(data);
  if (!bundle) {
    const missing = error.issues.map(({ path }) => path.join(".")).join(", ");
    throw new InputError(`${label} lacks ${missing}. Use the whole file that talosctl gen secrets wrote.`);
  }
  if (isMatchingPair(bundle.certs.os)) return bundle;
  throw new InputError(`certs.os in ${label} is not a certificate with its key. Use an unedited copy.`);
}

function keysOfTalosconfig({ context, contexts }: Record<string, unknown>, label: string): ClusterKeys {
  const all = isRecord(contexts) ? contexts : {};
  const { data } = contextSchema.safeParse(all[String(context)]);
  if (!data || !isMatchingPair(data) || !fromBase64(data.ca).includes("BEGIN CERTIFICATE")) {
    throw new InputError(
      `The current context of ${label} has no usable ca, crt and key. Choose one with: talosctl config context NAME`,
    );
  }
  const { endpoints, nodes, ...credentials } = data;
  if (expiryOf(credentials.crt).getTime() < Date.now()) {
    throw new InputError(
      `The certificate in ${label} expired on ${expiryOf(credentials.crt).toISOString().slice(0, 10)}. ` +
        "Use the cluster's secrets.yaml or a control plane's config instead.",
    );
  }
  if (!/^O=.*os:admin/m.test(new X509Certificate(fromBase64(credentials.crt)).subject.replaceAll(" + ", "\n"))) {
    throw new InputError(`${label} lacks the role os:admin, which reading a machine config needs.`);
  }
  return { credentials, endpoints: endpoints.map((endpoint) => endpoint.replace(/^https:\/\//, "")), nodes };
}

function isMatchingPair({ crt, key }: KeyPair): boolean {
  try {
    return new X509Certificate(fromBase64(crt)).checkPrivateKey(createPrivateKey(privateKeyPem(key)));
  } catch {
    return false;
  }
}

/** An old cluster's config may have both, and talosctl refuses a bundle that does. The older key goes in a patch. */
export function withOneEncryptionKey(bundle: SecretsBundle): SecretsBundle {
  const { aescbcencryptionsecret, ...secrets } = bundle.secrets;
  return secrets.secretboxencryptionsecret ? { ...bundle, secrets } : bundle;
}

/** The dotted paths at which two bundles differ. */
export function differingSecrets(a: unknown, b: unknown, path: readonly string[] = []): string[] {
  if (!isRecord(a) || !isRecord(b)) return (a || "") === (b || "") ? [] : [path.join(".")];
  return Object.keys({ ...a, ...b }).flatMap((key) => differingSecrets(a[key], b[key], [...path, key]));
}
