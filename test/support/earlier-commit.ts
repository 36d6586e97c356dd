import { mkdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import { CHECKOUT } from "./checkout";
import { succeeds } from "./run";
import type { Workspace } from "./workspace";

/** The package as it was, compiled against today's dependencies. Gives its folder. */
export async function buildCommit(workspace: Workspace, commit: string): Promise<string> {
  const directory = workspace.path("earlier");
  const archive = workspace.path("earlier.tar");
  const files = ["package.json", "tsconfig.json", "LICENSE", "README.md", "docs", "src", "templates"];
  const { code } = await workspace.run("git", ["archive", "--output", archive, commit, ...files], { cwd: CHECKOUT });
  if (code !== 0) throw new Error(`This test needs commit ${commit}. In a shallow clone, run git fetch --unshallow.`);
  mkdirSync(directory);
  await succeeds(workspace.run("tar", ["-xf", archive], { cwd: directory }));
  symlinkSync(path.join(CHECKOUT, "node_modules"), path.join(directory, "node_modules"));
  await succeeds(workspace.run(path.join(CHECKOUT, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: directory }));
  return directory;
}
