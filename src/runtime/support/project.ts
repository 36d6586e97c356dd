import { statSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { findUp, makeDirectory, realPathOf, writeFileAtomic } from "./files";

/** For a program whose `main` is not below its Pulumi.yaml, the folder of that file. */
export function outsideProject(): string | undefined {
  const root = process.env.PULUMI_NODEJS_ROOT_DIRECTORY;
  return root && relative(realPathOf(root), process.cwd()).split(sep)[0] === ".." ? realPathOf(root) : undefined;
}

export const ownStart = (): string => outsideProject() ?? process.cwd();

let findStart = ownStart;

/** Where the search for a project's files starts: the working directory, or an inline program's workspace. */
export const startDirectory = (): string => findStart();

export function findStartWith(find: () => string): void {
  findStart = find;
}

/** The folder of the nearest Pulumi project, or `start` itself when there is none. */
export function projectDirectory(start = startDirectory()): string {
  const manifest = findUp(["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"], start);
  return manifest ? dirname(manifest) : resolve(start);
}

/** `org/project/stack` and `stack` name the same stack. */
export function shortStackName(stack: string): string {
  return stack.slice(stack.lastIndexOf("/") + 1);
}

/** Undefined for a name without one, and for the word that stands in its place in a self-managed backend. */
export function organizationOf(stack: string): string | undefined {
  const [first, ...rest] = stack.split("/");
  return rest.length > 0 && first !== "organization" ? first : undefined;
}

/** `acme/prod` for `acme/lab/prod`, and `prod` on a self-managed backend. */
export function withoutProject(stack: string): string {
  const organization = organizationOf(stack);
  return `${organization ? `${organization}/` : ""}${shortStackName(stack)}`;
}

/** Makes a private folder that git ignores, whatever the project's own .gitignore says. */
export function makeIgnoredDirectory(path: string): string {
  const ignoreFile = join(makeDirectory(path, 0o700), ".gitignore");
  if (!statSync(ignoreFile, { throwIfNoEntry: false })?.size) writeFileAtomic(ignoreFile, "*\n");
  return path;
}

/** Where this machine keeps one stack's logs and locks. Nothing in it is needed later. */
export function workDirectory(stack: string, project = projectDirectory()): string {
  return makeDirectory(join(makeIgnoredDirectory(join(project, ".talos-stack")), shortStackName(stack)));
}
