import { join, posix } from "node:path";
import { lineEndOf } from "../project/text-edits";
import { findOnPath, runProgram } from "../runtime/support/process";
import type { FileDrafts } from "./draft";
import { hasProjenMarker } from "./manifests/projen-rc";

/**
 * Many projects ignore `sdks/`, since Pulumi regenerates what it puts there. Nothing regenerates the runtime, so a
 * clone would lack it. `paths` are relative to `folder`, and a folder's ends in a slash. Gives warnings.
 */
export async function keepInGit(draft: FileDrafts, folder: string, paths: readonly string[]): Promise<string[]> {
  const rules = await rulesToKeep(folder, paths);
  if (rules.length === 0) return [];
  const file = join(folder, ".gitignore");
  const text = draft.read(file) ?? "";
  if (hasProjenMarker(text)) {
    return [`Git ignores files that every clone needs. Have projen add these lines to ${file}: ${rules.join("  ")}`];
  }
  const gap = text === "" || text.endsWith("\n") ? [] : [""];
  const lines = [...gap, "# Every clone needs these to run talos-stack.", ...rules, ""];
  draft.write(file, text + lines.join(lineEndOf(text)));
  return [];
}

async function rulesToKeep(folder: string, paths: readonly string[]): Promise<string[]> {
  const parents = [...new Set(paths.map((path) => `${posix.dirname(path)}/`))].filter((parent) => parent !== "./");
  const ignoredBy = await ignoringPatterns(folder, ["Pulumi.yaml", ...parents, ...paths]);
  // The project as a whole is meant to stay out of git.
  if (ignoredBy.has("Pulumi.yaml")) return [];
  // Git never looks into an ignored folder, so it is opened and the rest of it ignored again. `sdks/*` leaves it open.
  const closed = parents.filter((parent) => ignoredBy.has(parent) && !/\/\*+$/.test(ignoredBy.get(parent)!));
  return [
    ...closed.flatMap((parent) => [`!/${parent}`, `/${parent}*`]),
    ...paths.filter((path) => ignoredBy.has(path)).map((path) => `!/${path}`),
  ];
}

/** The pattern that ignores each path, if one does. Outside a repository, git names none. */
async function ignoringPatterns(cwd: string, paths: readonly string[]): Promise<Map<string, string>> {
  if (!findOnPath("git")) return new Map();
  const stdin = paths.map((path) => `${path}\0`).join("");
  // With the index, a folder that holds one tracked file would pass as not ignored.
  const { stdout } = await runProgram("git", ["check-ignore", "--no-index", "--verbose", "-z", "--stdin"], {
    cwd,
    stdin,
  });
  const fields = stdout.split("\0");
  const patterns = new Map<string, string>();
  while (fields.length >= 4) {
    const [, , pattern, path] = fields.splice(0, 4) as [string, string, string, string];
    if (!pattern.startsWith("!")) patterns.set(path, pattern);
  }
  return patterns;
}
