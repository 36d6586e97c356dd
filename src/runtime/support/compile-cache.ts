// Imported first by whatever starts a process of the runtime. Node 22 and later then keep what they compile.
import Module from "node:module";
import { join } from "node:path";
import { findUp } from "./files";

// Not in the shared temporary folder, which is Node's default: whoever can write the cache can run code with the keys.
const modules = findUp(["node_modules"], __dirname);
const { enableCompileCache } = Module as { enableCompileCache?: (directory: string) => unknown };
if (modules) enableCompileCache?.(join(modules, ".cache", "talos-stack"));
