import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { InputError } from "../../support/errors";
import { sha256 } from "../../support/json";
import { projectDirectory } from "../../support/project";
import { toPatch } from "../patches";
import type { Patch } from "../patches";
import { kindOfChart, releaseNameOf } from "./chart-source";
import type { ChartSource } from "./chart-source";
import type { SpecRelease } from "./schema";

const MOST_CHART_FILES = 20_000;

/** All that the spec decides about one release. Part of a stored request. */
export interface ReleasePlan extends Pick<
  SpecRelease,
  "namespace" | "namespaceLabels" | "probes" | "timeout" | "images" | "apiVersions" | "onRemove"
> {
  readonly name: string;
  readonly chart: ChartSource;
  /** Encrypted ones stay so. Undefined when the spec says nothing about values. */
  readonly values?: readonly Patch[];
  /** Absent by default, so that the requests which were stored without it stay as they are. */
  readonly mode?: "once";
  /** Absent by default, for the same reason. */
  readonly onFailure?: "keep";
}

export function idOf({ namespace, name }: Pick<ReleasePlan, "namespace" | "name">): string {
  return `${namespace}/${name}`;
}

export function planRelease(release: SpecRelease, project = projectDirectory()): ReleasePlan {
  const { chart, repository, version, plainHttp, values, mode, onFailure, ...rest } = release;
  const name = releaseNameOf(release);
  const kind = kindOfChart(chart);
  const digest = kind === "path" ? digestOfChart(resolve(project, chart), chart) : undefined;
  const listed: unknown[] | undefined = values === undefined || Array.isArray(values) ? values : [values];
  return {
    ...rest,
    ...(mode === "once" && { mode }),
    ...(onFailure === "keep" && { onFailure }),
    name,
    chart: { kind, reference: chart.replace(/^bundle:/, ""), repository, version, plainHttp, digest },
    // Without their lines, or a comment added higher up in the spec would change the request.
    values: listed?.map((value, index) => ({
      ...toPatch(value, `values[${index}] of ${name}`),
      line: undefined,
      code: undefined,
    })),
  };
}

/** The same in every checkout: it leaves out times, modes, line ends, and what editors and git put in a folder. */
export function digestOfChart(root: string, label: string): string {
  let files = 0;
  const digest = (path: string): string => {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) throw new InputError(`The chart ${label} lacks ${path}. Chart paths start at the project's folder.`);
    if (++files > MOST_CHART_FILES) throw new InputError(`The chart ${label} has more than ${MOST_CHART_FILES} files.`);
    if (stats.isFile()) return sha256(readFileSync(path, "latin1").replaceAll("\r\n", "\n"));
    const names = stats.isDirectory() ? readdirSync(path).filter((name) => !/^\.(?!helmignore$)|~$/.test(name)) : [];
    return sha256(JSON.stringify(names.sort().map((name) => [name, digest(join(path, name))])));
  };
  return digest(root);
}
