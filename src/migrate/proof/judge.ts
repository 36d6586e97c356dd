import { isDeepStrictEqual } from "node:util";
import { LAUNCHER } from "../../runtime/formats/request";
import { describeUrn } from "../../runtime/tools/pulumi/state";
import { differingPaths } from "../state";
import { containsSecret } from "../state/old-values";
import { isFreshClientCertificate } from "./client-certificates";
import type { PreviewedChange, Preview } from "./preview";
import { differences, isMachineConfig, UNKNOWN } from "./value-differences";
import type { Difference } from "./value-differences";

export interface Evidence {
  /** The old program's preview, if it could be run. */
  readonly baseline?: Preview;
  readonly renamed: ReadonlyMap<string, string>;
  /** The fingerprints of the certificates that Talos resources keep in state. */
  readonly storedCertificates: ReadonlySet<string>;
}

/** Lines for the operator. They name paths and never values. */
export interface ProofVerdict {
  readonly failures: string[];
  readonly exceptions: string[];
}

const ALREADY_THERE = "the old program's preview had it too";
const FRESH_CERTIFICATE = "only the client certificate from getKubeconfig differs, as in every preview";
const FOLLOWS = "it follows from another change in this list";

/** Sorts what the migrated program's preview would change into what the migration caused and what it did not. */
export function judge(preview: Preview, evidence: Evidence): ProofVerdict {
  const verdict: ProofVerdict = { failures: [], exceptions: [] };
  const record = (line: string, excuse: string | undefined) =>
    void (excuse ? verdict.exceptions.push(`${line}: ${excuse}`) : verdict.failures.push(line));

  const excuses = excuseChanges(preview.changes, evidence);
  for (const change of preview.changes) record(describeChange(change), excuses.get(change.urn));
  for (const name of Object.keys({ ...preview.oldOutputs, ...preview.newOutputs })) {
    const [before, after] = [preview.oldOutputs[name], preview.newOutputs[name]];
    const found = differences({ [name]: before }, { [name]: after });
    if (found.length > 0) {
      const paths = differingPaths({ [name]: before }, { [name]: after });
      record(`stack output ${name} (${listOf(paths)})`, excuseOutput(name, found, evidence, excuses.size > 0));
    } else if (
      containsSecret(before) &&
      !containsSecret(after) &&
      containsSecret(evidence.baseline?.newOutputs[name] ?? before)
    ) {
      record(`stack output ${name} would no longer be secret`, undefined);
    }
  }
  return verdict;
}

function describeChange({ op, urn, oldInputs, newInputs }: PreviewedChange): string {
  const paths = op === "create" || op === "delete" ? [] : differingPaths(oldInputs, newInputs);
  return `${op} ${describeUrn(urn)}${paths.length > 0 ? ` (${listOf(paths)})` : ""}`;
}

function listOf(paths: readonly string[]): string {
  return [...paths.slice(0, 8), ...(paths.length > 8 ? [`${paths.length - 8} more`] : [])].join(", ");
}

function excuseChanges(changes: readonly PreviewedChange[], evidence: Evidence): Map<string, string> {
  const { baseline, renamed, storedCertificates } = evidence;
  const earlier = new Map(baseline?.changes.map((change) => [renamed.get(change.urn) ?? change.urn, change]));
  const excuses = new Map<string, string>();
  const excuseFor = (change: PreviewedChange) => {
    // The runtime's own Commands act on nodes, so nothing excuses a change to them.
    if (usesRuntime(change.oldInputs)) return undefined;
    const found = differences(change.oldInputs, change.newInputs);
    const old = earlier.get(change.urn);
    if (old?.op === change.op && isCoveredBy(found, differences(old.oldInputs, old.newInputs))) return ALREADY_THERE;
    if (change.op === "create" || change.op === "delete") return undefined;
    const follows = change.upstream.some((urn) => excuses.has(urn));
    const known = found.filter(({ after }) => !(follows && after === UNKNOWN));
    if (isFreshClientCertificate(known, storedCertificates)) return FRESH_CERTIFICATE;
    return follows && known.length === 0 ? FOLLOWS : undefined;
  };
  for (let count = -1; count < excuses.size;) {
    count = excuses.size;
    for (const change of changes) {
      const excuse = excuses.get(change.urn) ?? excuseFor(change);
      if (excuse) excuses.set(change.urn, excuse);
    }
  }
  return excuses;
}

/** Whether these are the inputs of one of the runtime's Commands. */
export function usesRuntime(inputs: Record<string, unknown> | undefined): boolean {
  return isDeepStrictEqual(inputs?.interpreter, LAUNCHER);
}

/** A value such as a time stamp differs anew in each preview, but a machine config must be the very same. */
function isCoveredBy(found: readonly Difference[], earlier: readonly Difference[]): boolean {
  return found.every(({ path, after }) =>
    earlier.some((old) =>
      old.after === UNKNOWN
        ? path.startsWith(old.path) && !isMachineConfig(after)
        : old.path === path && (!isMachineConfig(after) || isDeepStrictEqual(old.after, after)),
    ),
  );
}

function excuseOutput(name: string, found: readonly Difference[], evidence: Evidence, hasExcused: boolean) {
  const { baseline, storedCertificates } = evidence;
  const earlier = baseline && differences({ [name]: baseline.oldOutputs[name] }, { [name]: baseline.newOutputs[name] });
  if (earlier && isCoveredBy(found, earlier)) return ALREADY_THERE;
  const known = found.filter(({ after }) => after !== UNKNOWN);
  if (known.length < found.length && baseline && !hasExcused) return undefined;
  if (known.length === 0) return "a preview cannot know it, so it was not compared";
  return isFreshClientCertificate(known, storedCertificates) ? FRESH_CERTIFICATE : undefined;
}
