// Decides which of an operator's patches the project keeps, and in which of the spec's lists. Talosctl is the judge.
import { valuesOfPatch } from "../../runtime/spec/patch-values";
import { isEmptyPatch, listNames } from "../../runtime/spec/patches";
import type { Spec } from "../../runtime/spec/schema";
import { fillTemplate } from "../../runtime/spec/templates";
import { mapLimited } from "../../runtime/support/concurrency";
import { type ConfigChange, listPaths, MachineConfig } from "../../runtime/talos/machine-config";
import type { Role } from "../../runtime/talos/node";
import { patchConfig } from "../../runtime/tools/talosctl/configs";
import { type Talosctl, TalosctlError } from "../../runtime/tools/talosctl/talosctl";
import { holderOf, valuesOfSecretPatches } from "../inheritance";
import { isVersionedImage } from "../patch-files";
import { missingFrom, overlaps } from "./contributions";
import type { KnownNode, Listed, OwnPatch, OwnPatches } from "./own-patches";
import { valuesAt } from "./placeholders";
import { Variables } from "./variables";

type NodeWithConfig = KnownNode & { readonly config: MachineConfig };

/** A patch that one node is seen to have. */
interface Use extends Listed {
  /** With the node's variables filled in. */
  readonly text: string;
  readonly changes: readonly ConfigChange[];
}

export interface Kept {
  /** By the name of the list's folder: `all`, a role, or `node/NAME`. */
  readonly lists: ReadonlyMap<string, readonly OwnPatch[]>;
  /** Those that the kept patches use, of the cluster or of a node. */
  readonly variables: readonly { readonly node?: string; readonly text: string; readonly secrets: string[] }[];
  readonly notes: readonly string[];
}

const AT_ONCE = 4;
const IDENTIFYING = /^(name|endpoint|address|hostname|image|installerImage)$/;
/** A patch is listed for all nodes if it can be, else for each role, else for each node. */
const [WIDEST, BY_ROLE, BY_NODE] = [0, 1, 2];

export class Keeper {
  private readonly uses = new Map<string, Use[]>();
  private readonly narrowed = new Map<OwnPatch, number>();
  private readonly obstacles = new Map<OwnPatch, string>();
  private readonly absences = new Map<OwnPatch, { nodes: string[]; changes: readonly ConfigChange[] }>();
  private readonly trials = new Map<string, Promise<ConfigChange[]>>();
  private readonly variables: Variables;

  constructor(
    private readonly talosctl: Talosctl,
    private readonly own: OwnPatches,
    private readonly nodes: readonly NodeWithConfig[],
  ) {
    this.variables = new Variables(own);
    for (const patch of own.all) {
      if (patch.obstacle) this.obstacles.set(patch, patch.obstacle);
      if (patch.wasEncrypted) talosctl.masker.addYaml(patch.text, true);
    }
  }

  /** Finds the nodes that have each patch. `baseOf` gives what talosctl generates for a role. */
  async examine(spec: Spec, baseOf: (role: Role) => Promise<MachineConfig>): Promise<void> {
    await mapLimited(this.nodes, AT_ONCE, async (node) => {
      const tried: Use[] = [];
      // A list here names a file once. What a second use of it has added is derived.
      const once = this.own
        .listFor(node)
        .filter(({ patch }, index, list) => list.findLastIndex((other) => other.patch === patch) === index);
      for (const listed of once.filter(({ patch }) => !patch.obstacle)) {
        const text = this.filled(listed.patch, spec, node);
        const changes = text === undefined ? undefined : await this.trial(listed, text, node, await baseOf(node.role));
        if (changes) tried.push({ ...listed, text: text!, changes });
      }
      // From the last, since only a patch that the node has can have overridden an earlier one.
      const had: Use[] = [];
      for (const use of tried.toReversed()) {
        const later = had.flatMap(({ changes }) => changes);
        const missing = missingFrom(node.config, use.changes, use.scope === "unknown" ? [] : later);
        if (missing.length === 0 && (use.scope !== "unknown" || use.changes.length > 0)) had.unshift(use);
        else if (use.scope !== "unknown") {
          const nodes = [...(this.absences.get(use.patch)?.nodes ?? []), node.name];
          this.absences.set(use.patch, { nodes, changes: missing });
        }
      }
      this.uses.set(node.name, had);
    });
    for (const { patch, changes } of [...this.uses.values()].flat()) {
      const pinned = changes.filter(({ path }) => isVersionedImage(path));
      if (pinned.length > 0)
        this.obstacles.set(patch, `it sets ${listPaths(pinned)}, which has to follow the versions in the spec`);
    }
  }

  private filled(patch: OwnPatch, spec: Spec, node: NodeWithConfig): string | undefined {
    if (!patch.isTemplate) return patch.text;
    const varsOf = (owner?: NodeWithConfig) =>
      this.variables
        .usedBy([patch], owner)
        .map(({ text, secrets }) => ({ source: "vars", text, ...(secrets.length > 0 && { secret: true }) }));
    const nodes = { [node.name]: { ...spec.nodes[node.name]!, vars: varsOf(node) } };
    const template = { source: patch.label, text: patch.text, template: {} };
    const { patch: result, problems } = fillTemplate(template, { ...spec, vars: varsOf(), nodes }, node.name);
    if (!result) this.obstacles.set(patch, `its variables cannot be filled in. ${problems[0]?.message ?? ""}`.trim());
    return result?.text;
  }

  private async trial({ patch, scope }: Listed, text: string, { role }: NodeWithConfig, base: MachineConfig) {
    const key = `${role}\n${text}`;
    const run = async () =>
      isEmptyPatch(text) ? [] : base.changesTo(new MachineConfig(await patchConfig(this.talosctl, base.text, [text])));
    if (!this.trials.has(key)) this.trials.set(key, run());
    return this.trials.get(key)!.catch((error: unknown) => {
      if (!(error instanceof TalosctlError)) throw error;
      // It may well be meant for the other role.
      if (scope !== "unknown") this.refuse(patch, error);
      return undefined;
    });
  }

  refuse(patch: OwnPatch, { detail }: TalosctlError): void {
    this.obstacles.set(patch, `talosctl refuses it: ${detail.replace(/\s+/g, " ").slice(0, 300)}`);
  }

  private usesOf({ name }: KnownNode): Use[] {
    return (this.uses.get(name) ?? []).filter(({ patch }) => !this.obstacles.has(patch));
  }

  changesOf(node: KnownNode): ConfigChange[] {
    return this.usesOf(node).flatMap(({ changes }) => changes);
  }

  /** A node's patches in their owner's order, each with the list that it is in. */
  placementOf(node: KnownNode): { patch: OwnPatch; text: string; folder: string }[] {
    return this.usesOf(node).map(({ patch, text, scope }) => {
      const level = scope === "node" ? BY_NODE : (this.narrowed.get(patch) ?? WIDEST);
      const has = (other: KnownNode) => this.usesOf(other).some((use) => use.patch === patch);
      // Without a worker to show that it suits one, a patch of unknown scope stays with the control planes.
      const mayBeForAll = scope === "all" || (scope === "unknown" && this.nodes.some(({ role }) => role === "worker"));
      if (level === WIDEST && mayBeForAll && this.nodes.every(has)) return { patch, text, folder: "all" };
      const isForRole = level <= BY_ROLE && this.nodes.every((other) => other.role !== node.role || has(other));
      return { patch, text, folder: isForRole ? node.role : `node/${node.name}` };
    });
  }

  /**
   * For the paths at which a rendering differs from its node. Patches that touch one move to narrower lists, where
   * they keep their order, and then the last is given up. False if no patch touches any.
   */
  adjust(differences: readonly { node: KnownNode; path: readonly string[] }[]): boolean {
    const levelOf = (patch: OwnPatch) => this.narrowed.get(patch) ?? WIDEST;
    for (const { node, path } of differences) {
      const touching = this.usesOf(node)
        .filter(({ changes }) => changes.some((change) => overlaps(change.path, path)))
        .map(({ patch }) => patch);
      if (touching.length === 0) continue;
      const next = Math.min(...touching.map(levelOf)) + 1;
      const obstacle = `with it, ${node.name} would differ from its live config in ${path.join(".")}`;
      if (next > BY_NODE) this.obstacles.set(touching.at(-1)!, obstacle);
      for (const patch of touching) this.narrowed.set(patch, next > BY_NODE ? WIDEST : Math.max(levelOf(patch), next));
      return true;
    }
    return false;
  }

  /** Values that were encrypted. They must not turn up in a plain file, whichever way they reached the nodes. */
  secretValues(): string[] {
    const { all, secrets = [], secretPlaces = [] } = this.own;
    return [
      ...secrets,
      ...[undefined, ...this.nodes].flatMap((node) => this.variables.secretValuesOf(node)),
      ...valuesOfSecretPatches(all.filter(({ wasEncrypted }) => wasEncrypted).map(({ text }) => text)),
      ...this.nodes.flatMap(({ config }) => valuesAt(config, secretPlaces)),
    ];
  }

  result(specText: string): Kept {
    const lists = new Map<string, OwnPatch[]>();
    for (const { patch, folder } of this.nodes.flatMap((node) => this.placementOf(node)))
      if (!lists.get(folder)?.includes(patch)) lists.set(folder, [...(lists.get(folder) ?? []), patch]);
    const kept = [...new Set([...lists.values()].flat())];
    const variables = [undefined, ...this.nodes].flatMap((node) =>
      this.variables.usedBy(kept, node).map((entry) => ({ node: node?.name, ...entry })),
    );
    const onPatches = this.own.all.flatMap((patch) => this.notesOn(patch, kept.includes(patch)));
    return { lists, variables, notes: [...(this.own.notes ?? []), ...onPatches, ...this.notesOnSpec(specText)] };
  }

  /** No patch can stand in for the cluster's name, its endpoint, or a node's name, address and image. */
  private notesOnSpec(specText: string): string[] {
    const wasSecret = holderOf(this.secretValues());
    const places = valuesOfPatch(specText)
      .filter(({ path, text }) => path.some((key) => IDENTIFYING.test(key)) && wasSecret([text, path[1]]))
      .map(({ path }) => path.map((key) => (wasSecret(key) ? "*" : key)).join("."));
    if (places.length === 0) return [];
    return [
      `cluster.yaml cannot be encrypted, and shows something that your files hid, in ${listNames([...new Set(places)])}. ` +
        "If that must stay private, keep the project in a private repository.",
    ];
  }

  private notesOn(patch: OwnPatch, isKept: boolean): string[] {
    const [obstacle, absence] = [this.obstacles.get(patch), this.absences.get(patch)];
    if (obstacle) {
      const reason = obstacle.replace(/\.$/, "");
      return [`${patch.label} cannot be kept, because ${reason}. What the nodes have of it is in the derived patches.`];
    }
    if (absence) {
      const nodes = listNames(absence.nodes.sort());
      return [
        `${patch.label} was never applied to ${nodes}, or was changed since: ${listPaths(absence.changes)} differs. ` +
          (isKept ? "It is kept for the other nodes." : "It was left out."),
      ];
    }
    if (!isKept) return this.own.areGuessed ? [] : [`${patch.label} was never applied to any node. It was left out.`];
    const isShared = [...this.uses.values()].flat().some((use) => use.patch === patch && use.scope !== "node");
    return isShared && this.narrowed.get(patch) === BY_NODE
      ? [`${patch.label} keeps its order only in each node's own list. List it for a new node too.`]
      : [];
  }
}
