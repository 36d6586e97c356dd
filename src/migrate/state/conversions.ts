import { X509Certificate } from "node:crypto";
import { durationOf, replacementDigest, replacingPaths } from "../../runtime/formats/compat/arguments";
import type { ApplyArguments, ChangeOptions, NodeArguments } from "../../runtime/formats/compat/arguments";
import { roleOf } from "../../runtime/formats/compat/config-text";
import type { EntryKind } from "../../runtime/formats/compat/entries";
import {
  DEFAULT_RENEWAL,
  kubeconfigOutput,
  kubeconfigStatusOf,
  readKubeconfig,
} from "../../runtime/formats/compat/kubeconfig-text";
import { bundleOf, credentialsOf } from "../../runtime/formats/compat/machine-secrets";
import type { ClassKind } from "../../runtime/formats/compat/old-urns";
import { applyDigest, machineRecord } from "../../runtime/formats/compat/records";
import { isDue } from "../../runtime/formats/compat/renewal";
import type { CompatSecrets } from "../../runtime/formats/compat/renewal";
import * as requests from "../../runtime/formats/compat/requests";
import { encodeRequest } from "../../runtime/formats/request";
import { InputError } from "../../runtime/support/errors";
import { expiryOf, fromBase64 } from "../../runtime/talos/pki/certificate";
import { nameOfUrn, wrapSecret } from "../../runtime/tools/pulumi/state";
import type { StateResource } from "../../runtime/tools/pulumi/state";
import { oldText, plain } from "./old-values";
import type { OldArguments } from "./old-values";

/** One new entry, without what it shares with the rest of its resource. The class's own comes last. */
export interface EntryDraft {
  readonly kind: EntryKind;
  /** A Stash's input, or a Command's inputs beyond the constant ones. */
  readonly inputs: Record<string, unknown>;
  readonly stdout?: unknown;
  /** Fields of the entry itself, such as `protect`. */
  readonly fields?: Partial<StateResource>;
}

export interface RewriteContext {
  /** As `organization/project/stack`. */
  readonly stack: string;
  readonly applyArguments: (old: StateResource) => OldArguments<ApplyArguments>;
  readonly nodeArguments: (old: StateResource) => OldArguments<NodeArguments>;
  readonly now: number;
  /** Of every cluster in the stack. */
  readonly commentedConfigs: readonly string[];
  factoryUrl(old: StateResource): string;
  note(text: string): void;
}

type EntryConverter = (old: StateResource, context: RewriteContext) => EntryDraft[];

const secretRequest = (request: Parameters<typeof encodeRequest>[0]) => wrapSecret(encodeRequest(request));
const ownerOf = (old: StateResource, { stack }: RewriteContext, hidden: readonly string[]) => ({
  stack,
  name: nameOfUrn(old.urn),
  hidden,
});
const day = (date: Date) => date.toISOString().slice(0, 10);

/** The options of the entry that does a resource's work. */
function workFields(old: StateResource, values: Partial<NodeArguments> = {}): Partial<StateResource> {
  const paths = replacingPaths(Object.keys(values), old as ChangeOptions);
  const digest = paths.length > 0 ? replacementDigest(paths, values) : undefined;
  const given = old.replacementTrigger ?? undefined;
  const replacementTrigger = digest && given !== undefined ? [given, digest] : (digest ?? given);
  const { customTimeouts, replaceWith, taint, resourceHooks } = old;
  return { customTimeouts, replaceWith, taint, resourceHooks, replacementTrigger };
}

const secrets: EntryConverter = (old, context) => {
  const bundle = bundleOf(plain(old.outputs?.machineSecrets));
  const client = credentialsOf(plain(old.outputs?.clientConfiguration));
  const generatedAt = new Date(new X509Certificate(fromBase64(bundle.certs.os.crt)).validFrom).toISOString();
  const commentedConfigs = context.commentedConfigs.filter((text) => text.includes(bundle.certs.os.crt));
  const stored: CompatSecrets = {
    ...{ version: 1, bundle, generatedAt, talosctlVersion: "none", client },
    ...(commentedConfigs.length > 0 && { commentedConfigs }),
  };
  const expiry = expiryOf(client.crt);
  if (isDue(expiry, undefined, context.now)) {
    context.note(
      `The client certificate of ${nameOfUrn(old.urn)} is due for renewal (valid until ${day(expiry)}). ` +
        "The next pulumi up reissues it from the CA, and sends nothing to the nodes.",
    );
  }
  const request = requests.secretsRequest(context.stack, oldText(old.outputs, "talosVersion") ?? "v1.3");
  return [
    {
      kind: "generate",
      inputs: { stdin: encodeRequest(request) },
      stdout: wrapSecret(JSON.stringify(stored)),
      fields: { additionalSecretOutputs: ["stdout"] },
    },
    {
      kind: "secrets",
      inputs: { input: wrapSecret(stored) },
      fields: { protect: true, additionalSecretOutputs: ["output"] },
    },
  ];
};

const apply: EntryConverter = (old, context) => {
  const { values, stored: input, hidden } = context.applyArguments(old);
  const owner = ownerOf(old, context, hidden);
  const { stdin, ...reset } = requests.resetInputs(owner, values);
  const request = requests.applyRequest(owner, values);
  const mode =
    oldText(old.outputs, "resolvedApplyMode") ?? values.applyMode.replace("staged_if_needing_reboot", "auto");
  const role = roleOf(request.config);
  return [
    { kind: "arguments", inputs: { input } },
    {
      kind: "reset",
      inputs: { ...(reset.delete ? reset : { environment: reset.environment }), stdin: wrapSecret(stdin) },
      fields: { customTimeouts: old.customTimeouts },
    },
    {
      kind: "apply",
      inputs: { stdin: secretRequest(request) },
      stdout: machineRecord(request, { role, digest: applyDigest(request), mode }),
      fields: workFields(old, values),
    },
  ];
};

const bootstrap: EntryConverter = (old, context) => {
  const { values, hidden } = context.nodeArguments(old);
  const request = requests.machineBootstrapRequest(ownerOf(old, context, hidden), values);
  const stdout = machineRecord(request, { role: "controlplane" });
  return [{ kind: "bootstrap", inputs: { stdin: secretRequest(request) }, stdout, fields: workFields(old, values) }];
};

const kubeconfig: EntryConverter = (old, context) => {
  const { values, hidden } = context.nodeArguments(old);
  const request = requests.kubeconfigRequest(ownerOf(old, context, hidden), values);
  const text = oldText(old.outputs, "kubeconfigRaw");
  if (!text) throw new InputError("It has no kubeconfigRaw.");
  const status = kubeconfigStatusOf(readKubeconfig(text).client, 0);
  const margin = durationOf(
    "certificateRenewalDuration",
    oldText(old.inputs, "certificateRenewalDuration"),
    DEFAULT_RENEWAL,
  );
  if (isDue(new Date(status.expires), margin, context.now)) {
    context.note(
      `The kubeconfig ${nameOfUrn(old.urn)} is due for renewal (valid until ${day(new Date(status.expires))}). ` +
        "The next pulumi up fetches a new one.",
    );
  }
  return [
    {
      kind: "fetch",
      inputs: { stdin: secretRequest(request), triggers: requests.kubeconfigTriggers(request.credentials.ca, 0) },
      stdout: wrapSecret(kubeconfigOutput(text)),
      fields: { ...workFields(old, values), protect: undefined, additionalSecretOutputs: ["stdout"] },
    },
    { kind: "kubeconfig", inputs: { input: status } },
  ];
};

const schematic: EntryConverter = (old, context) => {
  const request = requests.schematicRequest(context.stack, context.factoryUrl(old), oldText(old.inputs, "schematic"));
  const current = oldText(old.outputs, "id");
  if (current && current !== old.id) {
    context.note(
      `The schematic ${nameOfUrn(old.urn)} was edited under the old provider, whose id did not follow. It keeps the id ` +
        `${old.id}, which your nodes use, and takes its true id (now ${current}) at its next edit.`,
    );
  }
  return [{ kind: "schematic", inputs: { stdin: secretRequest(request) }, stdout: old.id, fields: workFields(old) }];
};

export const CONVERSIONS: Record<ClassKind, EntryConverter> = {
  provider: () => [{ kind: "provider", inputs: { input: { version: 1 } } }],
  secrets,
  apply,
  bootstrap,
  kubeconfig,
  schematic,
};
