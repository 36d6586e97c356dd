import { existsSync } from "node:fs";
import { relative } from "node:path";
import { planWrites } from "../project/plan";
import type { Change } from "../project/plan";
import { readExactText } from "../runtime/features/remnants/project-tree";
import type { FileText } from "../runtime/features/remnants/project-tree";

/** Text files as they will be, by absolute path. Each keeps the encoding that it has. */
export class FileDrafts {
  private readonly files = new Map<string, FileText>();
  private readonly edited = new Set<string>();

  /** Undefined when there is no such file. */
  read(path: string): string | undefined {
    if (!this.files.has(path) && existsSync(path)) this.files.set(path, readExactText(path));
    return this.files.get(path)?.text;
  }

  write(path: string, text: string): void {
    if (this.read(path) === text) return;
    this.files.set(path, { text, encoding: this.files.get(path)?.encoding ?? "utf8" });
    this.edited.add(path);
  }

  /** Does nothing when there is no such file. */
  edit(path: string, change: (text: string) => string): void {
    const text = this.read(path);
    if (text !== undefined) this.write(path, change(text));
  }

  changes(directory: string): Change[] {
    const files = [...this.edited].map((path) => {
      const { text, encoding } = this.files.get(path)!;
      return { path: relative(directory, path), content: Buffer.from(text, encoding) };
    });
    return planWrites(directory, files);
  }
}
