// The way out: a cluster's files as plain talosctl takes them, from the state alone.
import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { stringify } from "yaml";
import { hasConfig } from "../stack/read";
import { refuseDuringRotation, talosconfigOf } from "../stack/stack-cluster";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { findUp, makeDirectory, realPathOf, writeFileAtomic } from "../support/files";
import { findOnPath, runProgram } from "../support/process";
import type { Role } from "../talos/node";
import { DAY_MS } from "../talos/pki/certificate";
import { issueTalosAdmin } from "../talos/pki/credentials";
import { secretsOfConfig } from "../tools/talosctl/configs";
import type { Talosctl } from "../tools/talosctl/talosctl";

export interface ExportedFile {
  /** Below the folder. */
  readonly path: string;
  readonly text: string;
  readonly node?: { readonly name: string; readonly role: Role; readonly address: string };
}

/** As long as one from `talosctl gen config`. */
const CLIENT_LIFETIME_MS = 365 * DAY_MS;

/** Each node's config is what the last update sent it. */
export async function clusterFiles(talosctl: Talosctl, cluster: StackCluster): Promise<ExportedFile[]> {
  refuseDuringRotation(cluster);
  const nodes = cluster.nodes.filter(hasConfig);
  const taken = new Set<string>();
  const configs = await mapLimited(nodes, 4, async ({ role, route: { name, address }, render }) => {
    const path = `nodes/${freeName(name, taken)}.yaml`;
    return { path, text: await render(talosctl), node: { name, role, address } };
  });
  const controlPlane = configs.find(({ node }) => node.role === "controlplane");
  const bundle = cluster.bundle ?? (controlPlane && (await secretsOfConfig(talosctl, controlPlane.text)));
  if (!bundle) {
    throw new InputError(`The stack holds neither the secrets of ${cluster.clusterName} nor a control plane's config.`);
  }
  const credentials = issueTalosAdmin(bundle.certs.os, CLIENT_LIFETIME_MS);
  return [
    { path: "secrets.yaml", text: stringify(bundle, { lineWidth: 0, version: "1.1", aliasDuplicateObjects: false }) },
    { path: "talosconfig", text: talosconfigOf({ ...cluster, credentials }) },
    ...configs,
  ];
}

/** A migrated program's names may hold anything, and macOS does not tell letter cases apart. */
function freeName(name: string, taken: Set<string>): string {
  const plain = name.replace(/[^\w.-]|^\./g, "_").slice(0, 200);
  for (let number = 1; ; number++) {
    const candidate = number === 1 ? plain : `${plain}-${number}`;
    if (taken.has(candidate.toLowerCase())) continue;
    taken.add(candidate.toLowerCase());
    return candidate;
  }
}

/** Writes all of them, for their owner alone, or none. */
export async function writeExport(directory: string, files: readonly ExportedFile[]): Promise<void> {
  const existed = existsSync(directory);
  if (existed && (!statSync(directory).isDirectory() || readdirSync(directory).some((name) => name !== ".gitignore"))) {
    throw new InputError(`${directory} is not an empty folder. Nothing was written. Name a new one.`);
  }
  await refuseCommittable(directory, files);
  try {
    for (const { path, text } of files) {
      makeDirectory(dirname(join(directory, path)), 0o700);
      writeFileAtomic(join(directory, path), text, 0o600);
    }
  } catch (error) {
    const made = existed ? files.map(({ path }) => join(directory, path.split("/")[0]!)) : [directory];
    made.filter(existsSync).forEach((path) => rmSync(path, { recursive: true, force: true }));
    throw new TalosStackError(`Nothing was exported to ${directory}. ${messageOf(error)}`, { cause: error });
  }
}

/** Git itself is asked about each file, since a pattern may ignore only some, and a tracked file is never ignored. */
async function refuseCommittable(directory: string, files: readonly ExportedFile[]): Promise<void> {
  const real = realPathOf(resolve(directory));
  const marker = findUp([".git"], real);
  if (!marker) return;
  const root = dirname(marker);
  const paths = files.map(({ path }) => `./${relative(root, join(real, path))}`);
  const git = findOnPath("git");
  const answer =
    git && (await runProgram(git, ["check-ignore", "--stdin", "-z"], { cwd: root, stdin: paths.join("\0") }));
  const advice = "Nothing was written. Name a folder outside the repository, or one that .gitignore lists.";
  if (!answer || (answer.code !== 0 && answer.code !== 1)) {
    const reason = answer ? answer.stderr.trim().split("\n")[0] : "git was not found";
    throw new InputError(
      `${directory} is in the repository ${root}, and git could not tell if it is ignored (${reason}). ${advice}`,
    );
  }
  const ignored = new Set(answer.stdout.split("\0"));
  const exposed = files.find((_, index) => !ignored.has(paths[index]!));
  if (exposed) {
    throw new InputError(
      `Git would commit ${join(directory, exposed.path)}, which holds the cluster's keys. ${advice}`,
    );
  }
}
