import { defaultProvider, uuidOf } from "../migrate/state/new-entries";
import { inNewStack, replaceState } from "../runtime/features/backup/stack-backup";
import type { StackPlace } from "../runtime/tools/pulumi/project";
import { CLUSTER_TYPE } from "../runtime/formats/cluster/records";
import { planNodes } from "../runtime/spec/node-plan";
import type { Spec } from "../runtime/spec/schema";
import { hasCode, InputError } from "../runtime/support/errors";
import { shortStackName } from "../runtime/support/project";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import type { StoredCredentials } from "../runtime/talos/pki/stored-credentials";
import { exportStack } from "../runtime/tools/pulumi/cli";
import { presentProvider } from "../runtime/tools/pulumi/stack-config";
import { COMMAND_TYPE, STASH_TYPE, type StateResource, withProvider } from "../runtime/tools/pulumi/state";
import { foundedValues } from "./founded-entries";

export interface Seed {
  readonly project: string;
  readonly spec: Spec;
  readonly bundle: SecretsBundle;
  readonly credentials: StoredCredentials;
  readonly talosctlVersion: string;
}

/** As in the generated index.ts. */
const RESOURCE_NAME = "cluster";
/** Another installed version only swaps the provider's entry, and runs no Command. */
const COMMAND_VERSION = "1.2.1";

/** Makes a new stack that has the cluster's secrets and its bootstrap behind it, or leaves none. */
export async function seedStack(place: StackPlace, seed: Seed, secretsProvider?: string): Promise<void> {
  const { directory: cwd, stack } = place;
  await inNewStack(place, secretsProvider, async () => {
    const empty = await exportStack(stack, { cwd });
    const seeded = { ...empty, deployment: { ...empty.deployment, resources: seededEntries(stack, seed) } };
    await replaceState(place, withProvider(seeded, await presentProvider(place, empty)));
  }).catch((error: unknown) => {
    if (!hasCode(error, "stack-exists")) throw error;
    throw new InputError(
      `The backend already has a stack ${stack} of a project named ${seed.project}, and it was left as it is. ` +
        "Choose another name with --stack or --project-name.",
      { cause: error },
    );
  });
}

/**
 * What a `TalosCluster` must find done. The nodes get no entries: their Commands run in the first up, where each
 * finds its config in place, sends nothing and passes the health gate.
 */
function seededEntries(stack: string, { project, spec, bundle, credentials, talosctlVersion }: Seed): StateResource[] {
  const short = shortStackName(stack);
  const prefix = `urn:pulumi:${short}::${project}`;
  const now = new Date().toISOString();
  const times = { created: now, modified: now };
  const root = { urn: `${prefix}::pulumi:pulumi:Stack::${project}-${short}`, type: "pulumi:pulumi:Stack", ...times };
  const component = {
    urn: `${prefix}::${CLUSTER_TYPE}::${RESOURCE_NAME}`,
    type: CLUSTER_TYPE,
    parent: root.urn,
    ...times,
  };
  const providers = [COMMAND_TYPE, STASH_TYPE].map((type) => defaultProvider(prefix, type, COMMAND_VERSION));
  const child = (type: string, suffix: string) => {
    const urn = `${prefix}::${CLUSTER_TYPE}$${type}::${RESOURCE_NAME}-${suffix}`;
    const provider = providers[type === COMMAND_TYPE ? 0 : 1]!;
    return {
      urn,
      type,
      custom: true,
      id: uuidOf(urn),
      parent: component.urn,
      provider: `${provider.urn}::${provider.id}`,
      ...times,
    };
  };

  // These requests are ignored inputs, and a replacement takes the program's, so the organization need not be right.
  const facts = { stack: `organization/${project}/${short}`, spec, nodes: planNodes(spec), bundle };
  const values = foundedValues(facts, { version: 1, bundle, generatedAt: now, talosctlVersion }, credentials);
  const generated = { ...child(COMMAND_TYPE, "secrets"), ...values.generate };
  const stash = { ...child(STASH_TYPE, "secrets"), ...values.secrets };
  const upgrade = { ...child(COMMAND_TYPE, "upgrade"), ...values.upgrade };
  const bootstrap = { ...child(COMMAND_TYPE, "bootstrap"), ...values.bootstrap };
  const admin = { ...child(STASH_TYPE, "credentials"), ...values.credentials };
  return [
    root,
    ...providers,
    component,
    { ...generated, additionalSecretOutputs: ["stdout"] },
    { ...stash, protect: true, additionalSecretOutputs: ["output"], dependencies: [generated.urn] },
    { ...upgrade, dependencies: [stash.urn] },
    { ...bootstrap, protect: true, dependencies: [stash.urn] },
    { ...admin, additionalSecretOutputs: ["output"], dependencies: [stash.urn, bootstrap.urn] },
  ];
}
