import { isDnsLabel } from "../../support/hosts";
import { isRecord } from "../../support/json";
import type { Finding } from "../../support/zod-problems";
import type { PartialSpec } from "../checks";
import { kindOfChart, releaseNameOf } from "./chart-source";
import { releaseSchema } from "./schema";
import type { SpecRelease } from "./schema";

export function* releaseChecks(spec: PartialSpec, given: Record<string, unknown>): Iterable<Finding> {
  // One at a time, so that a mistake in one release hides none in the others.
  const listed: unknown[] = Array.isArray(given.releases) ? given.releases : [];
  const releases = spec.releases ?? listed.map((release) => releaseSchema.safeParse(release).data);
  const ids = new Set<string>();
  for (const [index, release] of releases.entries()) {
    if (!release) continue;
    const name = releaseNameOf(release);
    const id = `${release.namespace}/${name}`;
    const at = (key: string, message: string, fix: string) => ({ path: ["releases", index, key], message, fix });
    for (const problem of chartProblems(release, isRecord(given.airgap))) yield at(...problem);
    if (!isDnsLabel(name) || name.length > 53) {
      yield at("chart", `${name} cannot be a release's name.`, "Add a name of lower-case letters, digits and hyphens.");
    }
    if (ids.has(id)) yield at("name", `There are two releases ${id}.`, "Give each its own name or namespace.");
    ids.add(id);
  }
}

function* chartProblems(release: SpecRelease, hasBundle: boolean): Iterable<[string, string, string]> {
  const { chart, repository, version } = release;
  const kind = kindOfChart(chart);
  if (kind === "repository" && !repository) {
    yield [
      "chart",
      `The chart ${chart} has no repository.`,
      `Add its URL as repository. For a folder, use ./${chart}.`,
    ];
  }
  if (kind !== "repository" && repository) {
    yield ["repository", `The chart ${chart} does not come from a repository.`, "Remove repository."];
  }
  if ((kind === "repository" || kind === "oci") && !version) {
    yield ["chart", `The chart ${chart} has no version.`, "Add version, so that every up installs the same."];
  }
  if (kind === "bundle" && !hasBundle) {
    yield ["chart", `The chart ${chart} needs a bundle.`, "Add airgap, or name the chart's own source."];
  }
}
