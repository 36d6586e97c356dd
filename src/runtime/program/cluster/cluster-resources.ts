import { setImmediate } from "node:timers/promises";
import { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
import { NODE_CONTEXT_VARIABLE } from "../../formats/cluster/request-types";
import type { NodeContext, SecretsRequest } from "../../formats/cluster/request-types";
import {
  bootstrapRequest,
  COMMAND_SHAPES,
  nodeRequest,
  renderRequest,
  upgradeRequest,
  upgradeTriggers,
} from "../../formats/cluster/requests";
import type { ClusterFacts } from "../../formats/cluster/requests";
import { renewalIsHeldForCluster } from "../../formats/compat/renewal";
import type { Carried } from "../../formats/conversion";
import { commandInputs, encodeRequest } from "../../formats/request";
import type { Request } from "../../formats/request";
import { withPatchKeys } from "../../formats/shared-patch";
import type { StoredConfigs } from "../../spec/node-config";
import { endpointOf } from "../../spec/node-plan";
import { batchSizeOf, inPoolBatches } from "../../spec/pools";
import { attemptAfter } from "../../stack/plan/machines";
import { inBatches } from "../../support/concurrency";
import { routeOnly } from "../../talos/node";
import type { Role } from "../../talos/node";
import type { SecretsBundle, StoredSecrets } from "../../talos/pki/secrets-bundle";
import { offeredCredentials, renewalTrigger } from "../../talos/pki/stored-credentials";
import type { StoredCredentials } from "../../talos/pki/stored-credentials";
import { requireContract } from "../../tools/talosctl/binary";
import { isAskedByConvert } from "../conversion";
import { watchForLeftOut, watchForOwedUpgrade, watchForStagedConfig } from "../owed";
import { orStopProgram, programTalosctl, qualifiedStack, storedValue } from "../program";
import { isMocked, valueOf } from "../sdk-internals";
import { planCluster, reachableControlPlanes, replacementTriggerOf } from "./cluster-plan";
import type { ClusterPlan } from "./cluster-plan";
import { sameAsGiven } from "./given-secrets";
import { nodeStdin } from "./node-stdin";
import { addSharedPatches } from "./patch-resources";
import type { SpecInputs } from "./spec-inputs";

type Waits = readonly pulumi.Output<unknown>[];

const allOf = (waits: Waits): pulumi.Output<unknown[]> => pulumi.all([...waits]);

interface Sources {
  /** The value of the program's `machine.Secrets`, if it passes one. */
  readonly given?: pulumi.Output<StoredSecrets>;
  readonly carried: Promise<Carried | undefined>;
}

/** The children of a `TalosCluster`, each with its inputs and its place in the order. */
export class ClusterResources {
  readonly bundle: pulumi.Output<SecretsBundle>;
  readonly plan: Promise<ClusterPlan>;
  private readonly sharedPatches: Promise<Map<string, Command[]>>;
  /** Control planes one by one, then workers in batches. */
  private readonly batches: string[][];
  /** What every config is made from. */
  private readonly shared: Waits;
  /**
   * Each request is made in its own turn of the event loop, so that the engine can start on the first node while the
   * rest are made.
   */
  private lastTurn = Promise.resolve();

  constructor(
    private readonly name: string,
    private readonly parent: pulumi.Resource,
    private readonly inputs: SpecInputs,
    private readonly protect: boolean,
    private readonly sources: Sources,
  ) {
    const workers = this.namesOf("worker").map((node) => ({ node, pool: inputs.shape.nodes[node]!.pool }));
    this.batches = [
      ...inBatches(this.namesOf("controlplane"), 1),
      ...inPoolBatches(workers, ({ pool }) => batchSizeOf(inputs.shape, pool)).map((batch) =>
        batch.map(({ node }) => node),
      ),
    ];
    this.shared = inputs.outputsAt(["endpoint"], ["vip"], ["installerImage"]);
    this.bundle = this.addSecrets();
    const batchOf = new Map(this.batches.flatMap((batch, index) => batch.map((node) => [node, index] as const)));
    this.plan = orStopProgram(planCluster(inputs, this.bundle, batchOf, parent));
    this.sharedPatches = orStopProgram(
      Promise.all([this.plan, valueOf(this.bundle)]).then((known) => addSharedPatches({ name, parent }, ...known)),
    );
  }

  /** An Output that is made from the plan. It has the dependencies of `waits`, and is known only when they are. */
  derive<T>(waits: Waits, make: (plan: ClusterPlan) => T): pulumi.Output<T> {
    return allOf(waits).apply(async () => make(await this.plan));
  }

  private deriveSecret<T>(waits: Waits, make: (facts: ClusterFacts & ClusterPlan) => T | Promise<T>): pulumi.Output<T> {
    return allOf([this.bundle, ...waits]).apply(async ([bundle]) =>
      make({ ...(await this.plan), bundle: bundle as SecretsBundle }),
    );
  }

  request(waits: Waits, make: (facts: ClusterFacts & ClusterPlan) => Request): pulumi.Output<string> {
    return this.deriveSecret(waits, (facts) => encodeRequest(make(facts)));
  }

  private namesOf(role: Role): string[] {
    return Object.entries(this.inputs.shape.nodes).flatMap(([name, node]) => (node.role === role ? name : []));
  }

  routeOutputs(role: Role): Waits {
    return this.inputs.outputsAt(
      ...this.namesOf(role).flatMap((name) => [
        ["nodes", name, "address"],
        ["nodes", name, "endpoint"],
      ]),
    );
  }

  /**
   * In the preview that `convert` runs, gives the value that the Stash will hold after the conversion. Otherwise it
   * gives `own`.
   */
  private orCarried<Key extends keyof Carried>(
    key: Key,
    own: pulumi.Output<Carried[Key]>,
  ): pulumi.Output<Carried[Key]> {
    if (!isAskedByConvert()) return own;
    return pulumi.secret(this.sources.carried).apply((carried) => carried?.[key] ?? own) as typeof own;
  }

  private generateSecrets(): pulumi.Output<StoredSecrets> {
    const { name, parent } = this;
    const { contract } = this.inputs.shape;
    const request: SecretsRequest = { operation: "secrets", stack: qualifiedStack(), contract };
    const checked = isMocked()
      ? Promise.resolve()
      : programTalosctl().then(({ binary }) => requireContract(binary, contract));
    const generate = new Command(
      `${name}-secrets`,
      { ...commandInputs(COMMAND_SHAPES.secrets), stdin: orStopProgram(checked).then(() => encodeRequest(request)) },
      { parent, ignoreChanges: ["stdin"], additionalSecretOutputs: ["stdout"] },
    );
    return pulumi.secret(generate.stdout.apply((text) => JSON.parse(text) as StoredSecrets));
  }

  private addSecrets(): pulumi.Output<SecretsBundle> {
    const { name, parent, protect } = this;
    const { given } = this.sources;
    const input = given ?? this.orCarried("secrets", this.generateSecrets());
    const stash = new pulumi.Stash(
      `${name}-secrets`,
      { input },
      { parent, protect, ignoreChanges: ["input"], additionalSecretOutputs: ["output"] },
    );
    const own = pulumi.secret(stash.output.apply((stored: StoredSecrets) => storedValue(stored, "the secrets")).bundle);
    return given ? sameAsGiven(name, own, given) : own;
  }

  addConfigs(): pulumi.Output<StoredConfigs> {
    const { name, parent } = this;
    const stdin = this.request(this.shared, renderRequest);
    const render = new Command(
      `${name}-config`,
      { ...commandInputs(COMMAND_SHAPES.config), stdin },
      { parent, additionalSecretOutputs: ["stdout"] },
    );
    const input = pulumi.secret(render.stdout.apply((text) => JSON.parse(text) as StoredConfigs));
    // A Stash's `output` keeps its first value for ever. This reads `input`, which follows the program.
    return new pulumi.Stash(`${name}-config`, { input }, { parent, additionalSecretOutputs: ["output"] })
      .input as pulumi.Output<StoredConfigs>;
  }

  addUpgrade(dependsOn: Command[]): Command {
    const images = this.inputs.outputsAt(
      ["installerImage"],
      ...this.batches.flat().map((node) => ["nodes", node, "installerImage"]),
      ...Object.keys(this.inputs.shape.pools).map((pool) => ["pools", pool, "installerImage"]),
    );
    const command = new Command(
      `${this.name}-upgrade`,
      {
        ...commandInputs(COMMAND_SHAPES.upgrade),
        // The request has every address, but depends only on the images. Depending on the addresses would tie each node
        // to every other node's machine.
        stdin: this.request(images, upgradeRequest),
        triggers: this.derive(images, ({ spec, nodes }) => upgradeTriggers(spec, nodes)),
      },
      { parent: this.parent, protect: false, dependsOn, ignoreChanges: ["stdin"] },
    );
    watchForOwedUpgrade(this.inputs.shape, command.stdout);
    return command;
  }

  /** Each node depends on all control planes before it, not just the last, because deletes follow only direct edges. */
  addNodes(configs: pulumi.Output<StoredConfigs>, upgrade: Command): Map<string, Command> {
    const nodes = new Map<string, Command>();
    const controlPlanes: Command[] = [];
    let lastWorkers: Command[] = [];
    for (const batch of this.batches) {
      const dependsOn = [upgrade, ...controlPlanes, ...lastWorkers];
      const commands = batch.map((node) => this.addNode(node, configs, dependsOn));
      batch.forEach((node, index) => nodes.set(node, commands[index]!));
      if (this.inputs.shape.nodes[batch[0]!]!.role === "worker") lastWorkers = commands;
      else controlPlanes.push(...commands);
    }
    return nodes;
  }

  private addNode(name: string, configs: pulumi.Output<StoredConfigs>, dependsOn: Command[]): Command {
    const { inputs } = this;
    const { role, endpoint, pool = "" } = inputs.shape.nodes[name]!;
    const own = inputs.outputsAt(
      ["nodes", name],
      ["pools", pool],
      ["vars"],
      ["patches", "all"],
      ["patches", role],
      ["extraSANs"],
      ["probes"],
    );
    // Whether an endpoint forwards depends on where the control planes are.
    const waits = [...this.shared, ...own, ...(endpoint ? this.routeOutputs("controlplane") : [])];
    const planned = (plan: ClusterPlan) => plan.nodes.find((node) => node.name === name)!;
    const sharedPatches = this.sharedPatches.then((byNode) => byNode.get(name)!);
    const stdin = allOf([this.bundle, configs, ...waits]).apply(async ([bundle, rendered]) => {
      const plan = await this.plan;
      await (this.lastTurn = this.lastTurn.then(() => setImmediate()));
      const facts = { ...plan, bundle: bundle as SecretsBundle };
      const attempt = attemptAfter(plan.entries, plan.live.get(name)?.record);
      const request = nodeRequest(facts, planned(plan), (rendered as StoredConfigs)[role], attempt);
      return nodeStdin(plan, (await sharedPatches).length > 0 ? withPatchKeys(request) : request);
    });
    const identity = inputs.outputsAt(["nodes", name, "address"], ["nodes", name, "machine"]);
    const command = new Command(
      `${this.name}-node-${name}`,
      { ...commandInputs(COMMAND_SHAPES.node), stdin, environment: this.plan.then(nodeEnvironment) },
      {
        parent: this.parent,
        dependsOn: sharedPatches.then<pulumi.Resource[]>((entries) => [...dependsOn, ...entries]),
        ignoreChanges: ["environment"],
        replacementTrigger: this.derive(identity, (plan) => replacementTriggerOf(plan, planned(plan))),
      },
    );
    watchForLeftOut(name, command, () => stdin);
    watchForStagedConfig(command);
    return command;
  }

  addBootstrap(nodes: Command[]): Command {
    return new Command(
      `${this.name}-bootstrap`,
      { ...commandInputs(COMMAND_SHAPES.bootstrap), stdin: this.request(this.shared, bootstrapRequest) },
      { parent: this.parent, protect: this.protect, dependsOn: nodes, ignoreChanges: ["stdin"] },
    );
  }

  /** The program issues new ones on every run, and the Stash takes them only when it is created or replaced. */
  addCredentials(bootstrap: Command): pulumi.Output<StoredCredentials> {
    const endpoint = this.inputs.outputsAt(["endpoint"], ["vip"]);
    const input = this.deriveSecret(endpoint, ({ bundle, spec, entries }) =>
      offeredCredentials(bundle, spec.name, endpointOf(spec), entries.credentials?.replacementTrigger),
    );
    const trigger = this.deriveSecret(
      endpoint,
      ({ bundle, spec, entries }) =>
        (renewalIsHeldForCluster() && (entries.credentials?.replacementTrigger as string | undefined)) ||
        renewalTrigger(bundle, spec.name, endpointOf(spec), entries.credentials?.replacementTrigger),
    );
    const stash = new pulumi.Stash(
      `${this.name}-credentials`,
      { input: this.orCarried("credentials", input) },
      {
        parent: this.parent,
        protect: false,
        dependsOn: [bootstrap],
        ignoreChanges: ["input"],
        replacementTrigger: pulumi.unsecret(trigger),
        additionalSecretOutputs: ["output"],
      },
    );
    return stash.output.apply((stored: StoredCredentials) => storedValue(stored, "the credentials"));
  }
}

function nodeEnvironment({ entries, nodes, moves }: ClusterPlan): Record<string, string> {
  const moved = [...moves.values()].map((record) => ({ ...routeOnly(record), nonce: record.nonce }));
  const context: NodeContext = {
    founding: !entries.bootstrap,
    controlPlanes: reachableControlPlanes(nodes),
    moves: moved.length > 0 ? moved : undefined,
  };
  return { [NODE_CONTEXT_VARIABLE]: JSON.stringify(context) };
}
