import { defaultsInState, factoryUrlOf, referenceOf } from "../migrate/state/old-provider";
import { oldText } from "../migrate/state/old-values";
import { explainKeyFailure } from "../runtime/features/backup/stack-backup";
import { credentialsOf } from "../runtime/formats/compat/machine-secrets";
import { OLD_TYPES } from "../runtime/formats/compat/old-urns";
import { leftoverResources } from "../runtime/stack/leftovers";
import { InputError, messageOf } from "../runtime/support/errors";
import type { NodeRoute } from "../runtime/talos/node";
import { exportStack } from "../runtime/tools/pulumi/cli";
import { settleAdvice } from "../runtime/tools/pulumi/locks";
import { resourcesOf, type StateResource, unwrapSecrets } from "../runtime/tools/pulumi/state";
import type { ClusterKeys } from "../runtime/tools/talosctl/secrets-file";
import { kubeconfigsIn } from "./founded-entries";
import { clusterAmong, contractIn, resetsIn, routeIn, type SourceCluster } from "./source-cluster";

/** A cluster as a stack on the old provider knows it. Only the state is read, so the program's language is no matter. */
export interface SourceStack extends Pick<SourceCluster<never>, "inherited" | "handedOut"> {
  readonly stack: string;
  readonly project: string;
  readonly keys: ClusterKeys;
  readonly routes: readonly NodeRoute[];
  readonly resources: readonly StateResource[];
  /** The old provider's resources that belong to this cluster, or to none. */
  readonly own: readonly StateResource[];
}

export async function readSourceStack(stack: string, cwd: string, nodes: readonly string[]): Promise<SourceStack> {
  const state = await exportStack(stack, { cwd, showSecrets: true }).catch((error: unknown) => {
    const explained = explainKeyFailure(error, stack);
    if (explained instanceof InputError) throw explained;
    throw new InputError(
      `${messageOf(error)}\nName the old project's folder with --source DIR, or the stack as ORGANIZATION/PROJECT/STACK.`,
      { cause: error },
    );
  });
  if (state.deployment?.pending_operations?.length) {
    throw new InputError(
      `Stack ${stack} has an update that never finished, which must be settled in its own project. ${settleAdvice(stack)}`,
    );
  }
  return sourceIn(stack, resourcesOf(state), nodes);
}

export function sourceIn(stack: string, resources: readonly StateResource[], nodes: readonly string[]): SourceStack {
  const entries = leftoverResources(resources).map((resource) => {
    const values = unwrapSecrets({ ...resource.inputs, ...resource.outputs }) as Record<string, unknown>;
    const client = values.clientConfiguration ?? values.clientConfigurationWo;
    return {
      resource,
      credentials: client ? credentialsOf(client) : undefined,
      secrets: values.machineSecrets,
      route: routeIn(values),
      applies: resource.type.endsWith("ConfigurationApply"),
      resets: resetsIn(values.onDestroy) && !resource.retainOnDelete && !resource.protect,
      kubeconfig: values.kubeconfigRaw,
      contract: values.talosVersion,
    };
  });
  const { keys, routes, own, inherited, handedOut } = clusterAmong(`Stack ${stack}`, entries, nodes);
  if (!keys)
    throw new InputError(`Stack ${stack} holds no cluster of @pulumiverse/talos. Check the name with pulumi stack ls.`);
  const project = resources[0]!.urn.split("::")[1]!;
  const schematics = resources.flatMap(({ type, id, inputs, provider }) => {
    const text = OLD_TYPES.get(type) === "schematic" && oldText(inputs, "schematic");
    const factory = factoryUrlOf(resources.find((other) => referenceOf(other) === provider));
    return text && id ? [[id, { text, factory }] as const] : [];
  });
  const contract = { ...inherited.contract, newest: newestContractIn(resources) };
  return {
    stack,
    project,
    keys,
    routes,
    resources,
    handedOut: { ...handedOut, passedOn: kubeconfigsIn(resources) },
    inherited: { ...inherited, contract, schematics: new Map(schematics) },
    own: own.map(({ resource }) => resource),
  };
}

/** The provider rendered no newer contract than its own. One that is unknown here is what `adopt` is there for. */
function newestContractIn(resources: readonly StateResource[]): number | undefined {
  try {
    return contractIn(defaultsInState({ version: 3, deployment: { resources: [...resources] } })?.contract);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
