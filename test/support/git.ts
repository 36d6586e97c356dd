import { run, succeeds } from "./run";

const IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null" };

export async function git(cwd: string, ...args: string[]): Promise<string> {
  return (await succeeds(run("git", [...IDENTITY, ...args], { cwd, env }))).stdout.trim();
}

/** Starts a repository on main if there is none. Gives the commit. */
export async function commitAll(cwd: string): Promise<string> {
  await git(cwd, "init", "--initial-branch=main");
  await git(cwd, "add", "--all");
  await git(cwd, "commit", "--allow-empty", "--message", "An edit");
  return git(cwd, "rev-parse", "HEAD");
}
