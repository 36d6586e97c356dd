// Pulumi stores nothing of a step that fails or is killed. Once its edit is reverted, the state and the spec agree, and
// only these notes tell that the node may still have the config which that step sent.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { makeDirectory, writeFileAtomic } from "../support/files";
import { tryParseJson } from "../support/json";
import type { NodeRoute } from "../talos/node";

export type NotedNode = Pick<NodeRoute, "name" | "address">;

const SUFFIX = ".json";

export class UnrecordedConfigs {
  private readonly folder: string;

  /** `directory` is the stack's work directory. */
  constructor(directory: string) {
    this.folder = join(directory, "unrecorded");
  }

  has(address: string): boolean {
    return existsSync(this.pathOf(address));
  }

  add({ name, address }: NotedNode): void {
    makeDirectory(this.folder);
    writeFileAtomic(this.pathOf(address), JSON.stringify({ version: 1, name, address }), 0o600);
  }

  remove(address: string): void {
    rmSync(this.pathOf(address), { force: true });
  }

  list(): NotedNode[] {
    const files = existsSync(this.folder) ? readdirSync(this.folder).filter((file) => file.endsWith(SUFFIX)) : [];
    return files.flatMap((file) => (tryParseJson(readFileSync(join(this.folder, file), "utf8")) as NotedNode) ?? []);
  }

  private pathOf(address: string): string {
    return join(this.folder, encodeURIComponent(address) + SUFFIX);
  }
}
