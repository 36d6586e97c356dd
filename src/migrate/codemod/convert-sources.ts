import { basename, dirname, posix } from "node:path";
import { importsIn } from "../../runtime/features/remnants/file-remnants";
import type { Problem } from "../../runtime/support/errors";
import { compareVersions } from "../../runtime/support/versions";
import { convertFile } from "./convert-file";
import type { NameFollower } from "./name-follower";
import type { Namespace } from "./old-names";
import { SNAKE_CASE_FIELD } from "./snake-case-fields";
import { SourceFile } from "./source-file";

export interface CodemodOptions {
  readonly providerNames: readonly string[];
  /** The release of `@pulumiverse/talos` that the code was written for, as far as it is known. */
  readonly version?: string;
  /** The folders of local packages, by their names. */
  readonly packages?: ReadonlyMap<string, string>;
}

export interface ConvertedSources {
  /** The new text of each file that changes. */
  readonly changed: Map<string, string>;
  readonly problems: Problem[];
  readonly warnings: Problem[];
}

/** Converts scripts, given as text by path. Only those that can reach the provider are parsed. */
export async function convertSources(
  sources: ReadonlyMap<string, string>,
  options: CodemodOptions,
): Promise<ConvertedSources> {
  const { providerNames, version } = options;
  const isBefore = (release: string) => version !== undefined && compareVersions(version, release) < 0;
  const snakeCase = new RegExp(SNAKE_CASE_FIELD);
  const converted = new Map<string, NameFollower>();
  const reExporters = new Map<string, NameFollower>();

  let pending = [...sources].filter(
    ([, text]) => providerNames.some((name) => text.includes(name)) || (isBefore("0.3.0") && snakeCase.test(text)),
  );
  // Each round reaches the files that import what the last one found to be re-exported.
  while (pending.length > 0) {
    const found: string[] = [];
    const known = new Map(reExporters);
    for (const [path, text] of pending) {
      const follower = convertFile(new SourceFile(path, text), {
        providerNames,
        dialect: {
          kubeconfigIsFunction: version
            ? isBefore("0.4.0")
            : /\bkubeconfigOutput\s*[(,}]|\bKubeconfigResult\b/.test(text),
        },
        snakeCase: (version === undefined || isBefore("0.3.0")) && snakeCase.test(text),
        reExportsAt: known.size > 0 ? (specifier) => reExportsAt(path, specifier, known, options) : undefined,
      });
      converted.set(path, follower);
      if (countExports(follower) <= countExports(known.get(path))) continue;
      reExporters.set(path, follower);
      found.push(path);
    }
    const hints = [...new Set(found.flatMap((path) => importHints(path, options)))];
    pending = hints.length === 0 ? [] : [...sources].filter(([, text]) => hints.some((hint) => text.includes(hint)));
  }
  return collect(
    [...converted.values()].map(({ file }) => file),
    providerNames,
  );
}

async function collect(files: readonly SourceFile[], providerNames: readonly string[]): Promise<ConvertedSources> {
  const result: ConvertedSources = { changed: new Map(), problems: [], warnings: [] };
  for (const file of files) {
    const text = file.edited();
    const missed = importsIn(text, providerNames).map(({ line, specifier }) => ({
      file: file.path,
      line,
      message: `${specifier} is loaded in a way that cannot be converted.`,
      fix: "Load it with a plain import or require.",
    }));
    if (text === file.text && file.problems.length + missed.length === 0) continue;
    const syntaxProblem = await file.syntaxProblem();
    result.problems.push(...(syntaxProblem ? [syntaxProblem] : file.problems.length > 0 ? file.problems : missed));
    result.warnings.push(...file.warnings);
    result.changed.set(file.path, text);
  }
  return result;
}

function countExports(follower: NameFollower | undefined): number {
  return follower ? follower.exported.size + Math.min(follower.exportedWhole.length, 8) : 0;
}

function modulePathOf(path: string): string {
  return path.replace(/(\.d)?\.[cm]?[jt]sx?$/, "").replace(/(^|\/)index$|\/$/, "");
}

/** Pieces of text of which whoever imports this file must hold one. */
function importHints(path: string, { packages = new Map<string, string>() }: CodemodOptions): string[] {
  const module = modulePathOf(path);
  const own = ['."', ".'", '/"', "/'", "/index"].filter(() => basename(path).startsWith("index."));
  const names = [...packages].filter(([, folder]) => isEntryOf(folder, module)).map(([name]) => name);
  return [...(module ? [`/${basename(module)}`] : []), ...own, ...names];
}

function isEntryOf(folder: string, module: string): boolean {
  return /^(src|lib)?$/.test(posix.relative(folder, module));
}

/** A path alias is matched by its ending. That is loose, but only names that the provider has are ever renamed. */
function reExportsAt(
  importer: string,
  specifier: string,
  reExporters: ReadonlyMap<string, NameFollower>,
  { packages }: CodemodOptions,
): Namespace | undefined {
  const wanted = modulePathOf(specifier.startsWith(".") ? posix.join(dirname(importer), specifier) : specifier);
  const folder = packages?.get(specifier);
  const matches = (module: string) => {
    if (specifier.startsWith(".")) return module === wanted.replace(/^\.$/, "");
    if (folder !== undefined) return isEntryOf(folder, module);
    return wanted.includes("/") && `/${module}`.endsWith(wanted.slice(wanted.indexOf("/")));
  };
  const follower = [...reExporters].find(([path]) => path !== importer && matches(modulePathOf(path)))?.[1];
  return follower && namespaceOf(follower);
}

function namespaceOf({ exported, exportedWhole, file }: NameFollower): Namespace {
  return {
    member(name) {
      if (exported.has(name)) return { namespace: exported.get(name) };
      // The file's own exports hide those that `export *` passes on.
      const declares = new RegExp(
        `\\b(class|const|let|var|function|interface|type|enum|as)\\s+${name.replace(/\W/g, "")}\\b`,
      );
      if (declares.test(file.text)) return undefined;
      return exportedWhole.map((whole) => whole.member(name)).find((member) => member && !member.refusal);
    },
  };
}
