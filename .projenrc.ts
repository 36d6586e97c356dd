import { javascript, typescript } from "projen";
import { addWorkflows } from "./projenrc/workflows";

const project = new typescript.TypeScriptProject({
  name: "create-talos-stack",
  description: "Run Talos Linux clusters with Pulumi and your own talosctl",
  keywords: ["talos", "pulumi", "kubernetes", "projen"],
  license: "Apache-2.0",
  defaultReleaseBranch: "main",
  packageManager: javascript.NodePackageManager.NPM,
  minNodeVersion: "20.19.0",
  bin: { "create-talos-stack": "lib/cli/bundled.js" },
  entrypoint: "lib/project/bundled.js",
  entrypointTypes: "lib/index.d.ts",

  projenrcTs: true,
  projenrcTsOptions: { runner: typescript.TypeScriptRunner.tsx() },
  projenDevDependency: false,
  sampleCode: false,
  github: false,
  release: false,
  jest: false,
  eslint: false,
  npmignoreEnabled: false,
  prettier: true,
  prettierOptions: {
    settings: { printWidth: 120 },
    ignoreFileOptions: {
      ignorePatterns: [
        "lib",
        "templates",
        "test/**/expected",
        "test/**/fixtures",
        "package*.json",
        ".github",
        "tsconfig.json",
        ".projen",
      ],
    },
  },

  typescriptVersion: "~5.9.3",
  tsconfig: {
    compilerOptions: {
      target: "ES2022",
      lib: ["ES2023"],
      module: "node20",
      types: ["node"],
      noUncheckedIndexedAccess: true,
      skipLibCheck: true,
      // The runtime's output is read by users in their own projects.
      inlineSourceMap: false,
      inlineSources: false,
      incremental: true,
      tsBuildInfoFile: "lib/.tsbuildinfo",
    },
  },

  // Yarn refuses a release in its first days, so the oldest version of a range must be older than that.
  deps: [
    "@ast-grep/napi@^0.51.2",
    "@clack/prompts@^1.9.0",
    "@marcbachmann/cel-js@^8.0.0",
    "@noble/curves@^2.0.1",
    "@scure/base@^2.0.0",
    "age-encryption@^0.3.1",
    "commander@^14.0.3",
    "constructs@^10.5.0",
    "diff@^10.0.1",
    "handlebars@^4.7.10",
    "ipaddr.js@^2.5.0",
    "jsonc-parser@^3.3.1",
    "package-manager-detector@^1.10.0",
    "projen@~0.104.9",
    "proper-lockfile@^4.1.2",
    "semver@^7.8.6",
    "tar@^7.5.24",
    "typescript@~5.9.3",
    "yaml@^2.9.1",
    "zod@^4.6.7",
  ],
  devDeps: [
    "@eslint/js@^10",
    "@grpc/grpc-js@^1.14.7",
    "@grpc/proto-loader@^0.8.1",
    "@pulumi/command@^1.2.1",
    "@pulumi/pulumi@~3.248.0",
    "@types/node@^20",
    "@types/proper-lockfile@^4",
    "@types/semver@^7",
    "esbuild@^0.28.2",
    "eslint@^10",
    "fast-check@^4",
    "google-protobuf@^3.21.4",
    "tsx@^4",
    "typescript-eslint@^8",
    "vitest@^4",
  ],
  gitignore: ["node_modules", "test-reports", "*.tgz"],
});

project.package.addVersion("0.2.0");
project.package.addField("files", ["lib", "!lib/.tsbuildinfo", "templates", "docs", "CHANGELOG.md"]);

// Plain commands, so that they take arguments and work in a clone that npm prepares from a git URL.
const compile = "tsc && tsx scripts/bundle.ts";
const scripts = {
  build: `${compile} && node lib/project/record-build.js`,
  // Runs before prepare, so that a tarball never holds the output of a source that has moved.
  prepack: "rm -rf lib",
  prepare: `${compile} && node lib/project/record-build.js`,
  // The suites that need a build make it themselves, when a source has changed.
  test: "vitest run --project fast --project slow",
  "test:fast": "vitest run --project fast",
  "test:rollouts": "vitest run --project rollouts",
  "test:e2e": "vitest run --project e2e",
  "test:real": "vitest run --project real --reporter verbose",
  lint: "eslint . && prettier --check .",
  format: "prettier --write .",
  docs: "vitest run test/docs/reference.test.ts --update",
  demo: `${compile} && tsx test/demo/main.ts`,
  bench: `${compile} && tsx test/bench/main.ts`,
};
for (const [name, command] of Object.entries(scripts)) project.package.setScript(name, command);

addWorkflows(project);

project.synth();
