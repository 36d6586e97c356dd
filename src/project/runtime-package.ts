import { isBuiltin } from "node:module";
import { posix } from "node:path";
import { OLDEST_PULUMI } from "../runtime/talos/support-matrix";
import { MANAGED_MARKER } from "./manifest";
import { manualFiles, OWN_MANIFEST, ownFiles, readOwnFile } from "./own-package";
import { jsonFile, type ProjectFile } from "./plan";

export const RUNTIME_NAME = "talos-stack";
export const RUNTIME_DIRECTORY = "sdks/talos-stack";

/** What a project's package.json needs in order to load the runtime. */
export const PROJECT_DEPENDENCIES = {
  "@pulumi/command": "^1.2.1",
  "@pulumi/pulumi": `^${OLDEST_PULUMI}`,
  [RUNTIME_NAME]: `file:${RUNTIME_DIRECTORY}`,
};

const PEERS: Record<string, string> = { "@pulumi/command": "^1.2.1", "@pulumi/pulumi": `>=${OLDEST_PULUMI}` };
const BIN = "cli/main.js";

/** What programs import. As in the old provider, each module of these folders can be imported by itself. */
const PUBLIC_FOLDERS = ["machine", "cluster", "client", "imagefactory", "types", "config"];
const PUBLIC_MODULES = ["index", "provider"];
/** What stored Commands and generated pipelines load. */
const STARTED_MODULES = ["run", "cli/main", "spec/load"];

const readRuntimeFile = (path: string) => readOwnFile(`lib/runtime/${path}`);

export function isRuntimeFile({ path }: { readonly path: string }): boolean {
  return path.startsWith(`${RUNTIME_DIRECTORY}/`);
}

/** The talos-stack package, as a project holds it. */
export function runtimeFiles(): ProjectFile[] {
  const paths = ownFiles("lib/runtime");
  const declarations = publicDeclarations(new Set(paths));
  const shipped = paths.filter((path) => !path.endsWith(".d.ts") || declarations.has(path));
  const sources = new Map(shipped.map((path) => [path, readRuntimeFile(path)]));
  const files = [...sources].map(([path, text]) => ({
    path,
    content: /\.[jt]s$/.test(path) ? text.replace(/^(#!.*\n)?/, `$1// ${MANAGED_MARKER}\n`) : text,
    executable: path === BIN,
  }));
  return [
    jsonFile("package.json", packageJson(sources)),
    // A project's own .gitignore often has `*.js`, which would keep the runtime out of git.
    { path: ".gitignore", content: `# ${MANAGED_MARKER}\n!*\n/node_modules\n` },
    // For a project whose own .gitattributes we did not write.
    { path: ".gitattributes", content: `# ${MANAGED_MARKER}\n* linguist-generated gitlab-generated\n` },
    // The manual of this very runtime, for teammates who have only the project.
    ...manualFiles().map((path) => ({ path, content: `<!-- ${MANAGED_MARKER} -->\n\n${readOwnFile(path)}` })),
    { path: "LICENSE", content: readOwnFile("LICENSE") },
    ...files,
  ].map((file) => ({ ...file, path: `${RUNTIME_DIRECTORY}/${file.path}` }));
}

/**
 * Only what the public modules reach. A tsconfig.json without `include` compiles every declaration in the project,
 * and the internal ones need a newer compiler and stricter settings than many projects have.
 */
function publicDeclarations(paths: ReadonlySet<string>): Set<string> {
  const isPublic = new RegExp(`^(${PUBLIC_MODULES.join("|")}|(${PUBLIC_FOLDERS.join("|")})/\\w+)\\.d\\.ts$`);
  const reached = new Set([...paths].filter((path) => isPublic.test(path)));
  for (const path of reached) {
    for (const [, specifier] of readRuntimeFile(path).matchAll(/"(\.\.?(?:\/[\w./-]*?)?)(?:\.js)?"/g)) {
      const target = posix.join(posix.dirname(path), specifier!);
      const found = [`${target}.d.ts`, posix.join(target, "index.d.ts")].find((file) => paths.has(file));
      if (found) reached.add(found);
    }
  }
  return reached;
}

function packageJson(sources: ReadonlyMap<string, string>) {
  return {
    "//": MANAGED_MARKER,
    name: RUNTIME_NAME,
    version: OWN_MANIFEST.version,
    description: "Runs Talos Linux from Pulumi with your own talosctl",
    license: OWN_MANIFEST.license,
    private: true,
    type: "commonjs",
    main: "index.js",
    types: "index.d.ts",
    bin: { [RUNTIME_NAME]: BIN },
    // ES modules add no extension and open no folder by themselves. Older resolvers find the same files without this.
    exports: Object.fromEntries([
      [".", "./index.js"],
      ["./package.json", "./package.json"],
      ...PUBLIC_FOLDERS.map((folder) => [`./${folder}`, `./${folder}/index.js`]),
      ...[...PUBLIC_FOLDERS.map((folder) => `${folder}/*`), ...PUBLIC_MODULES, ...STARTED_MODULES].flatMap((name) => [
        [`./${name}.js`, `./${name}.js`],
        [`./${name}`, `./${name}.js`],
      ]),
    ]) as Record<string, string>,
    engines: OWN_MANIFEST.engines,
    dependencies: dependenciesOf(sources),
    peerDependencies: PEERS,
  };
}

/** The generator's own dependencies that the runtime's code loads. */
function dependenciesOf(sources: ReadonlyMap<string, string>): Record<string, string> {
  const loaded = new Set<string>();
  for (const [path, text] of sources) {
    if (!path.endsWith(".js")) continue;
    for (const [, name] of text.matchAll(/\b(?:require|import)\("((?:@[\w.-]+\/)?\w[\w.-]*)[\w./-]*"\)/g)) {
      if (!isBuiltin(name!)) loaded.add(name!);
    }
  }
  return Object.fromEntries(Object.entries(OWN_MANIFEST.dependencies).filter(([name]) => loaded.has(name)));
}
