import { expect } from "vitest";
import YAML from "yaml";
import type { OldProject } from "../../support/old-project";

export const CONVERT = ["convert", "--yes"];
/** Than any whose defaults are known. */
export const NEWER_PROVIDER = "0.8.2";
export const OLD_TALOS = { talosVersion: "v1.12.6" };

export function editLine(project: OldProject, file: string, from: RegExp, to: string): void {
  expect(project.read(file)).toMatch(from);
  project.write({ [file]: project.read(file).replace(from, to) });
}

export function removeServer(project: OldProject, stack: string, file: string, name: string): void {
  const [servers, spec] = [JSON.parse(project.read("servers.json")), YAML.parseDocument(project.read(file))];
  servers[stack] = servers[stack].filter((other) => other !== name);
  spec.deleteIn(["nodes", name]);
  project.write({ "servers.json": JSON.stringify(servers), [file]: String(spec) });
}
