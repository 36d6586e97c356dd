import { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
import type { PreflightRequest, ProbesRequest, ReleaseRequest } from "../../formats/cluster/releases";
import { COMMAND_SHAPES } from "../../formats/cluster/requests";
import type { ClusterFacts } from "../../formats/cluster/requests";
import { commandInputs } from "../../formats/request";
import type { CommandShape, Request } from "../../formats/request";
import { endpointOf } from "../../spec/node-plan";
import { releaseNameOf } from "../../spec/releases/chart-source";
import { requireValuesOpen, sealedValuesOf } from "../../spec/releases/sealed-values";
import type { Spec } from "../../spec/schema";
import { unlockPatches } from "../../spec/unlock";
import { sha256 } from "../../support/json";
import { watchForLeftOut } from "../owed";
import { guardedState, orStopProgram } from "../program";
import { isMocked } from "../sdk-internals";
import type { ClusterPlan } from "./cluster-plan";
import type { ClusterResources } from "./cluster-resources";
import type { SpecInputs } from "./spec-inputs";

export function hasReleasesOrAirgap({ releases, airgap }: Spec): boolean {
  return releases.length > 0 || airgap !== undefined;
}

/**
 * Ends the program if an encrypted file does not open. Helm values are decrypted by their Command, so a preview
 * spares itself the key derivation for those that opened in an earlier up.
 */
export function encryptedFilesOpen(spec: Spec): Promise<unknown> {
  const valuesOpen = async () => {
    const sealed = sealedValuesOf(spec);
    const state = sealed.length > 0 && pulumi.runtime.isDryRun() ? await guardedState() : [];
    const records = state.flatMap(({ outputs }) => (typeof outputs?.stdout === "string" ? outputs.stdout : [])).join();
    await requireValuesOpen(sealed.filter(({ text }) => !records.includes(sha256(text))));
  };
  return orStopProgram(unlockPatches(spec).then(valuesOpen).catch(failPreflight));
}

/** The program's own checks run at every up, so they leave a record only when they stop one. */
export async function failPreflight(error: Error): Promise<never> {
  if (pulumi.runtime.isDryRun() || isMocked()) throw error;
  const { StepLog } = await import("../../support/step-log.js");
  return new StepLog({ stack: pulumi.getStack() }).step("preflight", undefined, () => Promise.reject(error));
}

/** The Commands for Helm releases and an air gap. A spec with neither gets none. */
export class ReleaseResources {
  private readonly ids: string[];

  constructor(
    private readonly name: string,
    private readonly parent: pulumi.Resource,
    private readonly inputs: SpecInputs,
    private readonly graph: ClusterResources,
  ) {
    this.ids = inputs.shape.releases.map((release) => `${release.namespace}/${releaseNameOf(release)}`);
  }

  /** Everything that touches a node has to wait for it. */
  addPreflight(): Command[] {
    if (!hasReleasesOrAirgap(this.inputs.shape)) return [];
    const request = (facts: ClusterFacts & ClusterPlan): PreflightRequest => ({
      operation: "preflight",
      ...accessOf(facts),
      ...facts.extras!,
      machines: facts.spec.airgap && facts.nodes.map(({ address, machine = "" }) => `${address} ${machine}`).sort(),
    });
    return [this.add("preflight", COMMAND_SHAPES.preflight, [["releases"]], request, [])];
  }

  /** Gives each release's Command, by its id. */
  addReleases(bootstrap: Command): Map<string, Command> {
    // Each release depends on all earlier ones, so that deletes keep their order whichever releases are removed.
    const earlier = [bootstrap];
    for (const [index, id] of this.ids.entries()) {
      const request = (facts: ClusterFacts & ClusterPlan): ReleaseRequest => ({
        operation: "release",
        ...accessOf(facts),
        release: facts.extras!.releases[index]!,
        probes: facts.spec.probes,
        bundle: facts.spec.airgap?.bundle,
      });
      const paths = [["releases", String(index)], ["probes"]];
      earlier.push(this.add(`release-${id}`, COMMAND_SHAPES.release, paths, request, [...earlier], id));
    }
    const releases = new Map(this.ids.map((id, index) => [id, earlier[index + 1]!]));
    if (releases.size === 0 || this.inputs.shape.probes.length === 0) return releases;
    const request = (facts: ClusterFacts): ProbesRequest => ({
      operation: "probes",
      ...accessOf(facts),
      probes: facts.spec.probes,
      timeout: facts.spec.timeouts.health,
    });
    this.add("probes", COMMAND_SHAPES.probes, [["probes"]], request, earlier);
    return releases;
  }

  private add(
    suffix: string,
    shape: CommandShape,
    paths: string[][],
    request: (facts: ClusterFacts & ClusterPlan) => Request,
    dependsOn: Command[],
    release?: string,
  ): Command {
    const stdin = this.graph.request(this.inputs.outputsAt(["endpoint"], ["vip"], ...paths), request);
    const options = { parent: this.parent, protect: false, dependsOn };
    const command = new Command(`${this.name}-${suffix}`, { ...commandInputs(shape), stdin }, options);
    if (release) watchForLeftOut(release, command, () => stdin);
    return command;
  }
}

function accessOf({ stack, spec, bundle }: ClusterFacts) {
  return { stack, clusterId: bundle.cluster.id, endpoint: endpointOf(spec), kubernetesCa: bundle.certs.k8s };
}
