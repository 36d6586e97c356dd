import path from "node:path";
import ts from "typescript";
import type { Project } from "../../support";
import { findTool } from "../../toolchain";

/** Most of a seed goes into starting programs. This spares each run the compiler, and gives it Node's compile cache. */
export function startQuickly(project: Project): void {
  project.write({
    "index.js": ts.transpile(project.read("index.ts"), {
      module: ts.ModuleKind.CommonJS,
      target: ts.ScriptTarget.ES2022,
    }),
    "Pulumi.yaml": "name: lab\nmain: index.js\nruntime: { name: nodejs, options: { typescript: false } }\n",
  });
  const { env } = project.workspace;
  const node24 = findTool("node24");
  if (node24) env.PATH = [path.dirname(node24), env.PATH].join(path.delimiter);
  env.NODE_COMPILE_CACHE = project.workspace.path("compile-cache");
}
