// Most clouds replace a machine whose user data changes, and a config changes with every upgrade and rotation.
import { gunzipSync } from "node:zlib";
import { InputError } from "../support/errors";
import type { SecretsBundle } from "../talos/pki/secrets-bundle";
import { describeUrn, STASH_TYPE, unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { isRuntimeCommand } from "./cluster-entries";

export interface UserData {
  readonly resource: StateResource;
  /** The inputs that hold a config, each as its keys. */
  readonly paths: readonly (readonly string[])[];
}

/** The program's own resources that were given one of the cluster's configs. `resources` are decrypted. */
export function findUserData(resources: readonly StateResource[], { cluster, trustdinfo }: SecretsBundle): UserData[] {
  const search = (value: unknown, path: readonly string[]): (readonly string[])[] => {
    if (typeof value === "string") return holdsConfig(value, [cluster.id, trustdinfo.token]) ? [path] : [];
    if (typeof value !== "object" || value === null) return [];
    return Object.entries(value).flatMap(([key, item]) => search(item, [...path, key]));
  };
  return resources
    .filter((resource) => resource.custom && resource.type !== STASH_TYPE && !isRuntimeCommand(resource))
    .map((resource) => ({ resource, paths: search(unwrapSecrets(resource.inputs), []) }))
    .filter(({ paths }) => paths.length > 0);
}

/** Clouds take it plain, in base64, or gzipped in base64. The id outlasts a rotation, but a patch may have removed it. */
function holdsConfig(text: string, marks: readonly string[]): boolean {
  const isConfig = (plain: string) => marks.some((mark) => plain.includes(mark)) && plain.includes("v1alpha1");
  if (isConfig(text)) return true;
  if (!/^[\w+/=\s-]{200,}$/.test(text)) return false;
  const bytes = Buffer.from(text, "base64");
  try {
    return isConfig(String(text.startsWith("H4sI") ? gunzipSync(bytes) : bytes));
  } catch {
    return false;
  }
}

/** A line for each resource whose `ignoreChanges` leaves a config out. */
export function unignoredUserData(resources: readonly StateResource[], bundle: SecretsBundle): string[] {
  return findUserData(resources, bundle).flatMap(({ resource, paths }) => {
    const ignored = ((resource.ignoreChanges ?? []) as string[]).map((path) => path.match(/[^.[\]"]+/g) ?? []);
    const isIgnored = (path: readonly string[]) =>
      ignored.some((keys) => keys.every((key, index) => key === "*" || key === path[index]));
    const inputs = [...new Set(paths.filter((path) => !isIgnored(path)).map(([input]) => input))];
    return inputs.length > 0 ? `${describeUrn(resource.urn)} needs ignoreChanges: ${JSON.stringify(inputs)}` : [];
  });
}

/** For a rotation, after which the program renders other configs. */
export function requireIgnoredUserData(resources: readonly StateResource[], bundle: SecretsBundle): void {
  const lines = unignoredUserData(resources, bundle);
  if (lines.length === 0) return;
  throw new InputError(
    [
      "These resources take a machine config, which the new keys would change, and changed user data replaces a machine:",
      ...lines.map((line) => `  ${line}`),
      "Nothing was changed. Add those options, run pulumi up to store them, and run this again.",
    ].join("\n"),
  );
}
