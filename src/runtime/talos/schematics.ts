// An image's name holds only the hash of its schematic, and a stored request cannot grow. So whoever has read the spec
// leaves the text on disk, under that hash, for the steps that install or upgrade.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { writeFileAtomic } from "../support/files";
import { sha256 } from "../support/json";
import { makeIgnoredDirectory, projectDirectory } from "../support/project";
import { schematicIdOf } from "./image-names";

export interface SchematicContents {
  readonly kernelArgs: readonly string[];
  readonly extensions: readonly string[];
}

interface SchematicText {
  readonly customization?: { extraKernelArgs?: string[]; systemExtensions?: { officialExtensions?: string[] } };
}

export const EMPTY_SCHEMATIC = sha256("customization: {}\n");

const fileOf = (id: string, project: string) => join(project, ".talos-stack", `${id}.schematic.yaml`);

export function rememberSchematic(text: string, project = projectDirectory()): void {
  const id = sha256(text);
  if (id === EMPTY_SCHEMATIC) return;
  makeIgnoredDirectory(join(project, ".talos-stack"));
  writeFileAtomic(fileOf(id, project), text, 0o600);
}

/** Undefined for an image that the spec does not describe. */
export function recallSchematic(image: string): SchematicContents | undefined {
  const id = schematicIdOf(image);
  if (id === EMPTY_SCHEMATIC) return { kernelArgs: [], extensions: [] };
  const file = id && fileOf(id, projectDirectory());
  const text = file && existsSync(file) ? readFileSync(file, "utf8") : "";
  return sha256(text) === id ? parseSchematic(text) : undefined;
}

export function parseSchematic(text: string): SchematicContents {
  const { customization } = parse(text, { schema: "failsafe" }) as SchematicText;
  return {
    kernelArgs: customization?.extraKernelArgs ?? [],
    extensions: customization?.systemExtensions?.officialExtensions ?? [],
  };
}
