import { shortStackName } from "../../support/project";
import { parseVersion } from "../../support/versions";
import { isDowngrade } from "../../talos/downgrades";
import type { LeavingMachine, Move, NodeAction, Plan, PlannedChange, ReleaseAction } from "./plan";
import { isOnRemove } from "./remarks";

/** Pulumi indents its diagnostics by four more. */
const WIDTH = 116;
const WIDEST_NAMES = 32;
const MOST_PATHS = 24;
const MOST_BATCHES = 12;

/** Nodes with the same change share their lines. */
export function formatPlan(
  { stack, file, nodes, releases, settings, soak, batches = [], remarks = [] }: Plan,
  heading = `Plan for ${shortStackName(stack)}${file ? `, from ${file}` : ""}`,
): string {
  const groups = new Map<string, string[]>();
  for (const node of nodes) {
    const text = describeNode(node).join("\n");
    groups
      .set(text, groups.get(text) ?? [])
      .get(text)!
      .push(node.name);
  }
  const stored = settings.filter((setting) => !isOnRemove(setting));
  const rows = [
    ...[...groups].map(([text, names]) => ({ subject: names.join(", "), lines: text.split("\n") })),
    ...releases.map((release) => ({ subject: release.name, lines: [describeRelease(release)] })),
    ...remarks.map((remark) => ({ subject: remark.nodes.join(", ") || "the cluster", lines: [remark.text] })),
    // One node at a time is the rule, and needs no line.
    ...(batches.some(({ length }) => length > 1) ? [{ subject: "batches", lines: describeBatches(batches) }] : []),
    ...(soak ? [{ subject: "each batch", lines: [`must stay healthy for ${soak} before the next one starts`] }] : []),
    ...(stored.length > 0 ? [{ subject: "settings", lines: [describeSettings(stored)] }] : []),
  ];
  const column = Math.max(0, ...rows.map(({ subject }) => (subject.length > WIDEST_NAMES ? 0 : subject.length)));
  const body = rows.flatMap(({ subject, lines }) => {
    const text = lines.flatMap((line) => wrap(line, WIDTH - column - 5, "  "));
    const beside = (left: string, line: string) => `  ${left.padEnd(column)}   ${line}`;
    if (subject.length <= column) return text.map((line, index) => beside(index === 0 ? subject : "", line));
    return [...wrap(subject, WIDTH - 2, "").map((line) => `  ${line}`), ...text.map((line) => beside("", line))];
  });
  // `destroy --run-program` prints it too, and the program cannot tell that from a preview.
  return [heading, ...(body.length > 0 ? body : ["  an update would change no node"])].join("\n");
}

function describeNode(node: NodeAction): string[] {
  const { install, talos, kubernetes, remove, drain, wipe, notes, move, skipped } = node;
  if (skipped)
    return [skipped.owed.length > 0 ? `skipped, so this has to wait: ${listPaths(skipped.owed)}` : "skipped"];
  const at = install?.maintenanceAddress ? ` through ${install.maintenanceAddress}` : "";
  const reboots = drain ? "drains and reboots" : "reboots";
  const data = node.deletesMachine
    ? "DELETES its machine with all its data"
    : wipe
      ? "ERASES its data"
      : "keeps its data";
  return [
    ...(install ? [`install${at}: ERASES ${install.disk}`] : []),
    ...(talos ? [`${isWayBack(talos) ? "DOWNGRADE" : "upgrade"} Talos ${describeUpgrade(talos)}: ${reboots}`] : []),
    ...(kubernetes ? [`upgrade Kubernetes ${describeMove(kubernetes)}`] : []),
    ...(move ? [`move from ${describeMove(move)}: the same machine, which keeps its data`] : []),
    ...describeChanges(node, reboots),
    ...(remove ? [`remove: ${drain ? "drains it and " : ""}${data}${unlessDeletedWith(node)}`] : []),
    ...notes,
  ];
}

/** One line for each consequence and verb. */
function describeChanges({ changes, apply, move }: NodeAction, reboots: string): string[] {
  const atBoot = {
    live: "",
    reboot: reboots,
    stage: "waits for its next boot",
    refuse: "needs a reboot, but reboots are refused, so the update will fail at this node",
  }[apply ?? "live"];
  // A reboot that no path needs comes from the apply mode, and concerns them all.
  const concernsAll = apply === "stage" || !changes.some(({ effect }) => effect === "reboot");
  const consequenceOf = ({ effect, reason, network }: PlannedChange) => {
    const own = effect === "sync" ? "syncs the manifests" : reason;
    const tried = network && apply !== "refuse" && (apply !== "stage" || move) && "in try mode first";
    return [own, tried, (effect === "reboot" || concernsAll) && atBoot].filter(Boolean).join("; ");
  };
  return [...new Set(changes.map(consequenceOf))].flatMap((consequence) =>
    byAction(changes.filter((change) => consequenceOf(change) === consequence)).map(
      ([action, paths]) => `${action} ${paths}${consequence && `: ${consequence}`}`,
    ),
  );
}

export function byAction(
  changes: readonly Pick<PlannedChange, "path" | "action">[],
): [action: string, paths: string][] {
  return ["add", "change", "remove"].flatMap((wanted) => {
    const paths = changes.filter(({ action }) => action === wanted).map(({ path }) => path);
    return paths.length > 0 ? [[wanted, listPaths(paths)]] : [];
  });
}

/** What an image has says more than its name, which is a hash. */
const isWayBack = ({ from = "", to }: Move) => parseVersion(from) && parseVersion(to) && isDowngrade(from, to);

function describeUpgrade(move: Move): string {
  if (!move.image) return describeMove(move);
  const what = move.image.join(" and ");
  return parseVersion(move.to) ? `${describeMove(move)}, with an image that ${what}` : `to an image that ${what}`;
}

function describeBatches(batches: readonly (readonly string[])[]): string[] {
  const shown = batches.slice(0, MOST_BATCHES).map((batch, index) => `${index + 1}. ${listPaths(batch)}`);
  return batches.length > MOST_BATCHES ? [...shown, `and ${batches.length - MOST_BATCHES} more batches`] : shown;
}

function describeSettings(keys: readonly string[]): string {
  return `${keys.join(", ")} ${keys.length === 1 ? "changes" : "change"}, and no node is contacted for that`;
}

function listPaths(paths: readonly string[]): string {
  const more = paths.length > MOST_PATHS ? ` and ${paths.length - MOST_PATHS} more` : "";
  return paths.slice(0, MOST_PATHS).join(", ") + more;
}

function describeRelease(release: ReleaseAction): string {
  const { action, version, values = [] } = release;
  const changes = release.changes.filter((key) => key !== "values" || values.length === 0);
  if (action === "keep") return "Helm release leaves the spec, and keeps running";
  if (action === "leave") return "Helm release has mode: once, so it is left alone, and only the spec's edit is stored";
  const details = [
    version && (version.from === undefined ? version.to : describeMove(version)),
    changes.length > 0 && `changes ${changes.join(", ")}`,
    ...byAction(values).map(([verb, paths]) => `${verb}s the values at ${paths}`),
  ];
  const text = details.filter(Boolean).join("; ");
  const once = release.mode === "once" ? " if it is absent, and then leave it alone" : "";
  return `${action} Helm release${once}${text && `: ${text}`}${unlessDeletedWith(release)}`;
}

const unlessDeletedWith = ({ deletedWith }: LeavingMachine) =>
  deletedWith ? `, unless ${deletedWith} is deleted too` : "";

const describeMove = ({ from, to }: Move) => (from === undefined ? `to ${to}` : `${from} to ${to}`);

function wrap(text: string, width: number, indent: string): string[] {
  const lines: string[] = [];
  for (const word of text.split(" ")) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < width) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(last === undefined ? word : indent + word);
  }
  return lines;
}
