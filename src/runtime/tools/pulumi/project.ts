import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseDocument } from "yaml";
import { InputError } from "../../support/errors";
import { readTextFile } from "../../support/files";
import { isRecord, tryParseJson } from "../../support/json";
import { shortStackName, withoutProject } from "../../support/project";
import { fullStackName, runPulumi } from "./cli";

export interface PulumiProject {
  readonly directory: string;
  readonly file: string;
  readonly name: string;
  readonly runtime: string;
  /** Its `backend` key, as written. */
  readonly backend?: unknown;
  readonly stackConfigDir?: string;
}

/** The project whose Pulumi.yaml is in this very folder. */
export function readPulumiProject(directory: string): PulumiProject | undefined {
  const file = ["yaml", "yml", "json"].map((ending) => join(directory, `Pulumi.${ending}`)).find(existsSync);
  if (!file) return undefined;
  const document = parseDocument(readTextFile(file), { logLevel: "silent" });
  const error = document.errors[0]?.message.split("\n")[0];
  if (error) throw new InputError(`${file} is not valid YAML: ${error.replace(/:$/, "")}. Mend it and run this again.`);
  const data: unknown = document.toJS();
  if (!isRecord(data) || !["string", "number"].includes(typeof data.name)) {
    throw new InputError(`${file} does not name a project. Add a name and a runtime to it.`);
  }
  const runtime = isRecord(data.runtime) ? data.runtime.name : data.runtime;
  const { backend, stackConfigDir } = data;
  return {
    ...{ directory, file, backend, name: String(data.name) },
    runtime: typeof runtime === "string" ? runtime : "",
    stackConfigDir: typeof stackConfigDir === "string" ? stackConfigDir : undefined,
  };
}

export function requirePulumiProject(directory: string): PulumiProject {
  const project = readPulumiProject(directory);
  if (project) return project;
  throw new InputError(`There is no Pulumi.yaml in ${directory} or above it. Run this in a Pulumi project.`);
}

export interface StackSummary {
  readonly name: string;
  /** Only Pulumi Cloud reports this. */
  readonly updateInProgress?: boolean;
}

/** A stack, and the folder of its Pulumi project. */
export interface StackPlace {
  readonly directory: string;
  readonly stack: string;
}

/** The name that `listStacks` has for a stack, however it was typed: `prod`, or `acme/prod` in another organization. */
export function listedName(stack: string, listed: readonly StackSummary[]): string {
  return listed.find(({ name }) => name === withoutProject(stack))?.name ?? shortStackName(stack);
}

/** `organization/project/stack`, as the stack's program is told it. */
export async function qualifiedName({ directory, stack }: StackPlace): Promise<string> {
  const name = await fullStackName(directory, stack);
  // A self-managed backend from before projects has only the last part.
  return name.includes("/") ? name : `organization/${requirePulumiProject(directory).name}/${name}`;
}

export async function listStacks(directory: string): Promise<StackSummary[]> {
  const stacks = tryParseJson(await runPulumi(["stack", "ls", "--json"], { cwd: directory }));
  return Array.isArray(stacks) ? (stacks as StackSummary[]) : [];
}
