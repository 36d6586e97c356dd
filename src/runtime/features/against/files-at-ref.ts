// The repository's files as a commit has them, in a temporary folder. The working tree and the index stay as they are.
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { InputError, TalosStackError } from "../../support/errors";
import { findOnPath, runProgram } from "../../support/process";

/** Hundreds of files that no spec names. */
const NOT_THE_RUNTIME = [":/", ":(top,exclude,glob)**/sdks/talos-stack/**"];

export interface FilesAtRef {
  /** Where the project's folder is in the copy. The commit may not have it yet. */
  readonly directory: string;
  /** The project's files that differ from the commit's, by their paths from its folder. */
  readonly changed: readonly string[];
}

export async function withFilesAt<T>(ref: string, project: string, use: (files: FilesAtRef) => Promise<T>): Promise<T> {
  const { prefix, root, commit } = await locate(ref, project);
  const scratch = mkdtempSync(join(tmpdir(), "talos-stack-against-"));
  try {
    const copy = join(scratch, "files");
    const [changed, ignored] = await Promise.all([
      git(project, ["diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--"]),
      git(project, ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]),
      checkOut(root, commit, copy, join(scratch, "index")),
    ]);
    const directory = resolve(copy, prefix);
    mkdirSync(directory, { recursive: true });
    // A patch that is kept out of git was there at that commit too, as far as anyone can tell.
    for (const path of pathsIn(ignored)) {
      const link = resolve(directory, path);
      if (existsSync(link)) continue;
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(resolve(project, path), link);
    }
    return await use({ directory, changed: pathsIn(changed) });
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

const pathsIn = (listing: string) => listing.split("\0").filter(Boolean);

async function locate(ref: string, project: string) {
  if (!findOnPath("git")) throw new InputError("--against needs git, which was not found on PATH. Install it.");
  const args = ["rev-parse", "--show-toplevel", "--show-prefix", "--verify", "--end-of-options", `${ref}^{commit}`];
  const { code, stdout, stderr } = await runProgram("git", args, { cwd: project });
  const [root, prefix = "", commit = ""] = stdout.split("\n");
  if (!root) throw new InputError(`--against needs a git repository around ${project}. git says: ${stderr.trim()}`);
  if (code === 0) return { root, prefix, commit };
  throw new InputError(
    `This clone has no commit ${JSON.stringify(ref)}. Name a branch, a tag or a commit, and fetch it if the clone is shallow.`,
  );
}

/** Through an index of its own, since `git archive` would leave out what is marked export-ignore. */
async function checkOut(root: string, commit: string, copy: string, index: string): Promise<void> {
  const env = { ...process.env, GIT_INDEX_FILE: index, GIT_LFS_SKIP_SMUDGE: "1" };
  await git(root, ["read-tree", commit], { env });
  const stdin = await git(root, ["ls-files", "-z", "--", ...NOT_THE_RUNTIME], { env });
  await git(root, ["checkout-index", `--prefix=${copy}/`, "-z", "--stdin"], { env, stdin });
}

async function git(cwd: string, args: string[], options: { env?: NodeJS.ProcessEnv; stdin?: string } = {}) {
  const { code, stdout, stderr } = await runProgram("git", args, { cwd, ...options });
  if (code !== 0) throw new TalosStackError(`git ${args[0]} failed: ${stderr.trim()}`);
  return stdout;
}
