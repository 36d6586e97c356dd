// Joins the generator into one file, and a step into another, since one file starts much faster than hundreds.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build, buildSync, type Plugin } from "esbuild";
import Handlebars from "handlebars";
import { bin, dependencies, main } from "../package.json";
import { COMPILE_OPTIONS, templates } from "../src/project/compiled-templates";

const JOINED = ["commander", "handlebars", "ipaddr.js", "jsonc-parser", "yaml", "zod"];

function precompiledTemplates(): string {
  const entries = Object.keys(templates).map((name) => {
    const code = Handlebars.precompile(readFileSync(path.join("templates", name), "utf8"), COMPILE_OPTIONS);
    return `${JSON.stringify(name)}: engine.template(${code})`;
  });
  return `import Handlebars from "handlebars/dist/cjs/handlebars.runtime";
    export const engine = Handlebars.create();
    export const templates = { ${entries.join(",\n")} };`;
}

const precompile: Plugin = {
  name: "precompile",
  setup: ({ onLoad }) => onLoad({ filter: /compiled-templates\.ts$/ }, () => ({ contents: precompiledTemplates() })),
};

function licencesOf(inputs: string[]): string {
  const folders = new Set(inputs.flatMap((file) => /^.*node_modules\/[^/]+/.exec(file) ?? []));
  const texts = [...folders].map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[sc]e/i.test(name))!;
    return `${path.basename(folder)}\n\n${readFileSync(path.join(folder, file), "utf8")}`;
  });
  return texts.join("\n\n");
}

// An update starts a step for each node. Its libraries stay outside, so that the project's lock file decides their versions.
buildSync({
  entryPoints: ["src/runtime/run.ts"],
  outfile: "lib/runtime/run.js",
  bundle: true,
  platform: "node",
  target: "node20",
  packages: "external",
});

/** With its templates and the libraries that scaffolding needs. */
async function bundleGenerator(entry: string, outfile: string): Promise<void> {
  const { metafile } = await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: "node",
    target: "node20",
    // jsonc-parser's `main` hides its imports from a bundler.
    mainFields: ["module", "main"],
    external: Object.keys(dependencies).filter((name) => !JOINED.includes(name)),
    plugins: [precompile],
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    metafile: true,
  });
  writeFileSync(`${outfile}.LICENSES.txt`, licencesOf(Object.keys(metafile.inputs)));
}

// The projen type must write the same bytes as the command, so it gets the same libraries and not the newest ones.
void bundleGenerator("src/index.ts", main).then(() => bundleGenerator("src/cli/main.ts", bin["create-talos-stack"]));
