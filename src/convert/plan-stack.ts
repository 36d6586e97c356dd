// Works out one stack's new state, and proves as much of it as can be proved before it is imported.
import { carriedCredentials, renewalNotes } from "../adopt/founded-entries";
import { firstAnswer } from "../runtime/operations/cluster";
import { findCluster } from "../runtime/stack/cluster-entries";
import type { Carried } from "../runtime/formats/conversion";
import { renderBaseConfigs } from "../runtime/spec/node-config";
import { configSettingsOf, planNodes } from "../runtime/spec/node-plan";
import type { Spec } from "../runtime/spec/schema";
import { chooseCluster } from "../runtime/stack/stack-cluster";
import { unignoredUserData } from "../runtime/stack/user-data";
import { InputError } from "../runtime/support/errors";
import { canonicalHost } from "../runtime/support/hosts";
import { MachineConfig } from "../runtime/talos/machine-config";
import type { MachineIdentity } from "../runtime/talos/machine-identity";
import { routeTo } from "../runtime/talos/node";
import { exportStack } from "../runtime/tools/pulumi/cli";
import { qualifiedName } from "../runtime/tools/pulumi/project";
import { COMMAND_TYPE, describeUrn, nameOfUrn, type StackState } from "../runtime/tools/pulumi/state";
import { secretsOfConfig } from "../runtime/tools/talosctl/configs";
import { NodeClient } from "../runtime/tools/talosctl/node-client";
import { withOneEncryptionKey } from "../runtime/tools/talosctl/secrets-file";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { askProgram } from "./ask-program";
import { checkNodes } from "./check-nodes";
import { clusterValues } from "./cluster-entries";
import { controlPlanesOf, declaredNameOf, type MigratedStack, otherSecretsOf, secretsOfEntry } from "./migrated-stack";
import { awaitedWithParents, lostDependencies, Outside } from "./outside";
import { type Rewritten, rewriteForProgram } from "./rewrite";

export interface StackPlan extends MigratedStack {
  /** As the backend held it, with its secrets encrypted. */
  readonly stored: StackState;
  readonly fullName: string;
  readonly converted: StackState;
  /** An entry that only the converted state has. */
  readonly marker: string;
  readonly carried: Carried;
  /** The program's `machine.Secrets` has not renewed its certificate yet, and must not do so in the proof. */
  readonly holdsRenewal: boolean;
  readonly lines: readonly string[];
  readonly remarks: readonly string[];
}

interface Choices {
  readonly node?: readonly string[];
  readonly without?: readonly string[];
}

export async function planStack(talosctl: Talosctl, stack: MigratedStack, choices: Choices): Promise<StackPlan> {
  const { directory, resources: old, cluster } = stack;
  talosctl.masker.addData([cluster.bundle, stack.handedOut.talos]).addYaml(cluster.kubeconfig ?? "");
  const { client, ...carried } = await carriedBy(talosctl, stack, choices.node ?? []);
  const { bundle } = carried.secrets;
  const [program, fullName, stored] = await Promise.all([
    askProgram(stack, carried, talosctl.masker.mask),
    qualifiedName(stack),
    exportStack(stack.stack, { cwd: directory }),
  ]);
  const { spec, urn } = program.cluster;
  refuseLaterKeys(stack, spec);
  const facts = { stack: fullName, spec, nodes: planNodes(spec), bundle };
  const configs = await renderBaseConfigs(talosctl, bundle, configSettingsOf(spec));
  const rewrite = (identities: ReadonlyMap<string, MachineIdentity | undefined>) =>
    rewriteForProgram(old, program, clusterValues(nameOfUrn(urn), facts, carried, configs, identities));

  // With the identities that the stack had, so that a machine at another's address is found out and not recorded.
  const draft = rewrite(new Map(cluster.nodes.map(({ route, identity }) => [canonicalHost(route.address), identity])));
  refuseUnfinishedEdit(stack, draft, urn, carried);
  const converted = chooseCluster(draft.resources, { stack: stack.stack, cluster: nameOfUrn(urn) });
  const { drift, renderings, identities } = await checkNodes(talosctl, converted, facts.nodes, choices.without ?? []);
  const entries = findCluster(draft.resources, bundle.cluster.id);
  const registered = {
    component: awaitedWithParents(entries.component!, draft.resources),
    nodes: entries.nodes.map(({ record, resource }) => ({ ...record, urns: resource.dependencies ?? [] })),
  };
  const ties = new Outside(stack).tiesOf(facts.nodes.map(({ address }) => address));
  const left = stack.nodes.filter(({ address }) => !facts.nodes.some((node) => node.address === address));
  requireProof(stack.stack, [
    {
      part: "The cluster has drifted, or something is owed",
      lines: [...left.map(({ request }) => `the node of ${request.name} is not in the spec`), ...drift],
      advice:
        "Bring the spec and the cluster in line. Leave a worker that is not this stack's out with --without NAME.",
    },
    {
      part: "The spec does not render to the live configs",
      lines: renderings,
      advice: "Take edits of the spec and its patches back until the stack is converted, or prepare it anew.",
    },
    {
      part: "The program does not register what the old resources depended on",
      lines: lostDependencies(ties, registered, (from) => draft.moved.get(from) ?? from),
      advice: "For a node that waited for more than its machine: pulumi.all([vm.id, other.id]).apply(([id]) => id).",
    },
  ]);

  const { resources, dropped, moved, unordered } = rewrite(identities);
  return {
    ...{ ...stack, stored, fullName, carried },
    converted: { ...stack.plaintext, deployment: { ...stack.plaintext.deployment, resources } },
    marker: entries.bootstrap!.resource.urn,
    holdsRenewal: client?.crt === carried.credentials.talos.crt,
    lines: [
      `add     TalosCluster ${nameOfUrn(urn)}, with ${facts.nodes.map(({ name }) => name).join(", ")}`,
      ...new Set(dropped.map((entry) => `forget  ${declaredNameOf(entry)}`)),
      ...[...moved.keys()].map((from) => `move    ${describeUrn(from)} to its new parent`),
    ],
    remarks: [
      ...unordered.map((name) => `${name} came after the cluster, and the program no longer has it wait.`),
      ...ties.pauses.map(({ urn }) => `No node waits for ${describeUrn(urn)} any more, since that comes after a node.`),
      ...renewalNotes(carried.credentials),
    ],
  };
}

/** The secrets are the stack's own, or else a control plane's. */
async function carriedBy(talosctl: Talosctl, stack: MigratedStack, named: readonly string[]) {
  const { cluster, nodes } = stack;
  const { client, commentedConfigs, ...own } = secretsOfEntry(stack.secrets);
  const routes = [...controlPlanesOf(stack), ...named.map(routeTo)];
  if (routes.length === 0)
    throw new InputError(`Stack ${stack.stack} records no control plane. Name one with --node ADDRESS.`);
  const clients = routes.map((route) => new NodeClient(talosctl, route, cluster.credentials));
  const { handedOut } = stack;
  const [{ running }, fresh] = await firstAnswer(clients, (node) =>
    // As getKubeconfig would give it, so that what takes it differs in the certificate at most.
    Promise.all([node.configs(), handedOut.kubeconfig ? [] : node.kubeconfig()]),
  );
  const passedOn = (handedOut.passedOn ?? []).concat(fresh);
  passedOn.forEach((text) => talosctl.masker.addYaml(text));
  const bundle = own.bundle ?? withOneEncryptionKey(await secretsOfConfig(talosctl, running));
  const config = new MachineConfig(running);
  nodes.forEach(({ request }) =>
    request.patches.forEach((patch) => talosctl.masker.addYaml(patch, request.hidden.includes("configPatches"))),
  );
  return {
    client,
    secrets: { version: 1 as const, generatedAt: new Date().toISOString(), talosctlVersion: "none", ...own, bundle },
    credentials: carriedCredentials(bundle, config.textOf("clusterName")!, config.textOf("endpoint")!, {
      ...handedOut,
      passedOn,
    }),
  };
}

/** Their entries hold what a run has done, which no conversion can make up. */
function refuseLaterKeys({ stack }: MigratedStack, { releases, airgap, nodes }: Spec): void {
  const skips = Object.values(nodes).some(({ skip }) => skip);
  const key = releases.length > 0 ? "releases" : airgap ? "airgap" : skips && "skip";
  if (key)
    throw new InputError(`The spec of stack ${stack} has ${key}. Nothing was changed. Add that after the conversion.`);
}

export function refuseUnfinishedEdit(
  old: MigratedStack,
  { resources, dropped }: Pick<Rewritten, "resources" | "dropped">,
  component: string,
  carried: Pick<Carried, "secrets">,
) {
  const keepsSecrets = old.secrets !== undefined && !dropped.includes(old.secrets);
  const makesOwn = resources.some(
    ({ type, parent, urn }) =>
      type === COMMAND_TYPE && parent === component && nameOfUrn(urn) === `${nameOfUrn(component)}-secrets`,
  );
  const lines = [
    ...unignoredUserData(resources, carried.secrets.bundle).map(
      (line) => `${line}, since changed user data replaces a machine`,
    ),
    ...otherSecretsOf(old)
      .filter((entry) => dropped.includes(entry))
      .map(
        (entry) =>
          `It has to keep machine.Secrets ${declaredNameOf(entry)}, whose keys are not this cluster's and would be lost`,
      ),
    ...(makesOwn && keepsSecrets
      ? [
          "It keeps its machine.Secrets, so the TalosCluster has to take that: new TalosCluster(name, { ...spec, secrets })",
        ]
      : []),
  ];
  if (lines.length === 0) return;
  throw new InputError(
    [`Stack ${old.stack} was left as it is. Its program needs more:`, ...lines.map((line) => `  ${line}`)].join("\n"),
  );
}

function requireProof(stack: string, parts: readonly { part: string; lines: readonly string[]; advice: string }[]) {
  const failed = parts.filter(({ lines }) => lines.length > 0);
  if (failed.length === 0) return;
  const text = failed.flatMap(({ part, lines, advice }) => [
    `${part}:`,
    ...[...lines, advice].map((line) => `  ${line}`),
  ]);
  throw new InputError([`The proof of stack ${stack} failed. Nothing was changed.`, ...text].join("\n"));
}
