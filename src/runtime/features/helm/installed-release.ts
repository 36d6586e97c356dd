import compareSemver from "semver/functions/compare-loose";
import { idOf } from "../../spec/releases/release-plan";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import { hasCode, InputError } from "../../support/errors";
import type { Argument } from "../../support/process";
import { compareVersions } from "../../support/versions";
import { parseDuration } from "../../support/wait";
import type { Helm } from "../../tools/helm";
import type { Chart } from "./charts";

export interface Revision {
  readonly revision: number;
  readonly status: string;
  readonly updated: string;
}

/** One release as a cluster has it. */
export class InstalledRelease {
  readonly id: string;
  readonly timeoutMs: number;

  constructor(
    private readonly helm: Helm,
    private readonly kubeconfig: string,
    private readonly plan: Pick<ReleasePlan, "name" | "namespace" | "timeout" | "onFailure">,
  ) {
    this.id = idOf(plan);
    this.timeoutMs = parseDuration(plan.timeout)!;
  }

  /** Oldest first. Empty when the release is not installed. */
  async history(): Promise<Revision[]> {
    try {
      const revisions = JSON.parse(await this.read(["history"], "--output=json")) as Revision[];
      return revisions.at(-1)?.status === "uninstalled" ? [] : revisions;
    } catch (error) {
      if (hasCode(error, "no-such-release")) return [];
      throw error;
    }
  }

  /** The revision whose chart runs, or is returned to. A failure that was kept has taken the place of the last good one. */
  standing(history: readonly Revision[]): Revision | undefined {
    return this.plan.onFailure === "keep" ? history.at(-1) : lastGood(history);
  }

  /** Its objects, with the hooks. */
  async manifests(): Promise<string> {
    return `${await this.read(["get", "manifest"])}\n---\n${await this.read(["get", "hooks"])}`;
  }

  async hasValues({ revision }: Revision): Promise<boolean> {
    return !/^(null|\{\})?$/.test(
      (await this.read(["get", "values"], `--revision=${revision}`, "--output=json")).trim(),
    );
  }

  /** Refuses another chart under the same name, and an older version of the same one. */
  async requireUpgradableTo(next: Chart, revision: Revision): Promise<void> {
    const { chart, version } = await this.metadata(revision);
    const { name, namespace } = this.plan;
    if (chart !== next.name) {
      throw new InputError(
        `The release ${this.id} is of the chart ${chart}, not ${next.name}, so it was left as it is. ` +
          `Give the new one another name, or first run: helm uninstall ${name} --namespace ${namespace}`,
      );
    }
    if (compareSemver(next.version, version) >= 0) return;
    throw new InputError(
      `The release ${this.id} runs ${chart} ${version}, and ${next.version} would be a downgrade, so it was left as ` +
        `it is. Keep ${version} or later. To go back, first run: helm rollback ${name} --namespace ${namespace}`,
    );
  }

  /** Without `--reset-values`, helm would keep the old values once the spec has none. */
  async upgrade(chart: Chart, values: readonly Argument[], from?: Revision, description?: string): Promise<void> {
    const flags = ["--install", "--wait", "--reset-values", "--wait-for-jobs"];
    if (this.plan.onFailure !== "keep") flags.push("--cleanup-on-fail");
    if (description) flags.push(`--description=${description}`);
    await this.change("upgrade", chart.path, ...flags, ...(await this.applyFlags(from)), ...values);
  }

  async rollBack(to: Revision, { wait = true } = {}): Promise<void> {
    const flags = ["--cleanup-on-fail", ...(await this.applyFlags(to)), ...(wait ? ["--wait"] : [])];
    await this.change("rollback", String(to.revision), ...flags);
  }

  uninstall(): Promise<void> {
    return this.change("uninstall", "--wait");
  }

  /**
   * Helm 4 applies on the server, where a field that someone has edited is a conflict unless it is forced. A release
   * that Helm 3 installed goes on with client-side patches, which have no conflicts and refuse that flag.
   */
  private async applyFlags(like: Revision | undefined): Promise<string[]> {
    if (compareVersions(this.helm.binary.version, "v4.0.0") < 0) return [];
    const isServerSide = !like || (await this.metadata(like)).applyMethod === "ssa";
    return isServerSide ? ["--server-side=true", "--force-conflicts"] : ["--server-side=false"];
  }

  private async metadata({ revision }: Revision) {
    const text = await this.read(["get", "metadata"], `--revision=${revision}`, "--output=json");
    return JSON.parse(text) as { chart: string; version: string; applyMethod?: string };
  }

  private read(command: string[], ...flags: string[]): Promise<string> {
    const { name, namespace } = this.plan;
    return this.helm.run([...command, name, `--namespace=${namespace}`, ...flags], { kubeconfig: this.kubeconfig });
  }

  private async change(command: string, ...rest: Argument[]): Promise<void> {
    const { name, namespace, timeout } = this.plan;
    const args = [command, name, ...rest, `--namespace=${namespace}`, `--timeout=${timeout}`];
    // helm's own timeout counts for each hook and wait apart.
    await this.helm.run(args, { kubeconfig: this.kubeconfig, timeoutMs: 4 * this.timeoutMs + 300_000 });
  }
}

/** What a rollback returns to: a failed upgrade leaves it deployed, and a failed rollback superseded. */
export function lastGood(history: readonly Revision[]): Revision | undefined {
  const last = (wanted: string) => history.findLast(({ status }) => status === wanted);
  return last("deployed") ?? last("superseded");
}
