// A migrated program has no component that knows all its nodes, so each resource adds its own lines to the plan.
import * as pulumi from "@pulumi/pulumi";
import { entryName, isEntry, liveEntries } from "../../formats/compat/entries";
import { applyDigest, parseMachineRecord } from "../../formats/compat/records";
import { machineKey } from "../../formats/compat/requests";
import type { ApplyRequest } from "../../formats/compat/requests";
import { nodeAction } from "../../stack/plan/plan";
import type { Move, NodeAction } from "../../stack/plan/plan";
import { ProblemsError } from "../../support/errors";
import { projectDirectory } from "../../support/project";
import { loadSettings } from "../../talos/settings";
import { watchForRemovals } from "../owed";
import { guardedState, qualifiedStack } from "../program";
import { beforeDeletes, isMocked, perRun } from "../sdk-internals";
import { guardedTalosctl } from "./functions";

const UNKNOWN = "a value is known only during the up: it may be installed, changed or rebooted";

class MigratedPlan {
  /** Set once a secret patch has gone into a generated config, after which no key of any config counts as public. */
  hasSecretConfigs = false;
  /** By name, in the order of declaration. Undefined until its arguments are known. */
  private readonly machines = new Map<string, string | undefined>();
  private readonly unprinted: NodeAction[] = [];
  private readonly warned = new Set<string>();
  private readonly digests = guardedState().then(
    (resources) =>
      new Set(liveEntries(resources, "apply").map(({ outputs }) => parseMachineRecord(outputs?.stdout)?.digest)),
    () => new Set(),
  );

  constructor() {
    if (!isMocked()) beforeDeletes(() => this.finish());
  }

  declareApply(name: string): void {
    this.machines.set(name, undefined);
  }

  /** Rejects for a bad patch or a refused edit. A config that a node already has needs no second look. */
  async checkApply(request: ApplyRequest): Promise<void> {
    this.machines.set(request.name, machineKey(request.credentials.ca, request.node));
    if ((await this.digests).has(applyDigest(request))) return;
    const [{ planApply }, { openState }, talosctl, resources] = await Promise.all([
      import("../../stack/plan/applies.js"),
      import("../open-state.js"),
      guardedTalosctl(),
      guardedState(),
    ]);
    const { confirm } = loadSettings(projectDirectory());
    const context = { talosctl, resources, openState, confirm, hasSecretConfigs: this.hasSecretConfigs };
    const { action, problems, warnings } = await planApply(request, context);
    if (problems.length > 0) throw new ProblemsError(problems);
    if (action) await this.add(action);
    for (const warning of warnings.filter((text) => !this.warned.has(text))) {
      this.warned.add(warning);
      await pulumi.log.warn(warning);
    }
  }

  addUpgrade(name: string, kind: "upgrade" | "kubernetes", move: Move): Promise<void> {
    const notes = move.from === undefined ? ["that is, unless it runs that release already"] : [];
    const what = kind === "upgrade" ? { talos: move, drain: true, reboot: true } : { kubernetes: move };
    return this.add(nodeAction(name, { ...what, notes }));
  }

  /** An up starts on each node as soon as its arguments are known, so there its lines cannot wait for the rest. */
  private async add(action: NodeAction): Promise<void> {
    this.unprinted.push(action);
    if (!pulumi.runtime.isDryRun()) await this.print();
  }

  private async finish(): Promise<void> {
    const resources = await guardedState();
    const names = [...this.machines.keys()];
    const unknown = names.filter((name) => this.machines.get(name) === undefined);
    if (pulumi.runtime.isDryRun())
      this.unprinted.push(...unknown.map((name) => nodeAction(name, { notes: [UNKNOWN] })));
    this.unprinted.sort((a, b) => names.indexOf(a.name) - names.indexOf(b.name));
    const isDeclared = (urn: string) => names.some((name) => urn.endsWith(`::${entryName(name, "reset")}`));
    if (resources.some((entry) => isEntry(entry, "reset") && !isDeclared(entry.urn))) {
      const { planResets } = await import("../../stack/plan/applies.js");
      const machines = new Set([...this.machines.values()].flatMap((machine) => machine ?? []));
      this.unprinted.push(...planResets(resources, { names: new Set(names), machines }));
    }
    await this.print();
  }

  private async print(): Promise<void> {
    const nodes = this.unprinted.splice(0);
    if (nodes.length === 0 || isMocked()) return;
    watchForRemovals({ nodes, releases: [] });
    const { formatPlan } = await import("../../stack/plan/text.js");
    await pulumi.log.info(formatPlan({ stack: qualifiedStack(), nodes, releases: [], settings: [] }));
  }
}

/** Every resource of the compatible API opens it, so that a program that has dropped its last apply has a plan too. */
export const migratedPlan = perRun(() => new MigratedPlan());
