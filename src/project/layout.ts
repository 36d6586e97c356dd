import { existsSync } from "node:fs";
import { dirname, join, posix, relative, resolve } from "node:path";
import { parseAllDocuments } from "yaml";
import { InputError } from "../runtime/support/errors";
import { readTextFile } from "../runtime/support/files";
import { tryParseJson } from "../runtime/support/json";
import type { Answers } from "./answers";
import { pathInRepository } from "./git";
import { recordOf } from "./json-edit";
import { MANAGED_MARKER } from "./manifest";
import { readIfPresent } from "./plan";

/** Where a project lies. It is looked up on every run, since a project can be moved. */
export interface Layout {
  /** Holds Pulumi.yaml, talos-stack.json and sdks/. Every planned path is relative to it. */
  readonly directory: string;
  /** Holds package.json. Only in a migrated project can it be a folder above. */
  readonly packageDirectory: string;
  /** The two folders' paths in the git repository, whose root is where CI services look. */
  readonly location: string;
  readonly packageLocation: string;
  /** The way from the project up to that root: "" or "../../". */
  readonly toRepository: string;
  /** The folder of the project whose runtime this one uses, when programs share a package.json. */
  readonly runtimeOwner?: string;
  /** Whether .gitlab-ci.yml is not ours to write, so that it has to include our jobs. */
  readonly hasOwnGitlabPipeline: boolean;
  /** Stages that the repository's pipeline has, since its own list replaces that of an included file. */
  readonly gitlabStages: { readonly check: string; readonly deploy: string };
}

export function layoutOf(directory: string, { ci }: Answers, packageFile = join(directory, "package.json")): Layout {
  const location = pathInRepository(directory) ?? ".";
  if (ci !== "none" && !/^[\w.][\w. /-]*(?<! )$/.test(location)) {
    throw new InputError(
      `CI cannot name the folder ${JSON.stringify(location)} of this repository. ` +
        "Use a path of ASCII letters, digits, spaces, dots, hyphens and underscores.",
    );
  }
  const packageDirectory = dirname(packageFile);
  const toRepository = location === "." ? "" : location.replace(/[^/]+\/?/g, "../");
  const pipeline = ci === "gitlab" ? readIfPresent(join(directory, toRepository, ".gitlab-ci.yml")) : undefined;
  return {
    directory,
    packageDirectory,
    location,
    packageLocation: posix.join(location, relative(directory, packageDirectory)),
    toRepository,
    runtimeOwner: runtimeOwnerOf(directory, packageFile),
    hasOwnGitlabPipeline: location !== "." || (pipeline !== undefined && !pipeline.includes(MANAGED_MARKER)),
    gitlabStages: stagesIn(String(pipeline ?? "")),
  };
}

function stagesIn(pipeline: string): Layout["gitlabStages"] {
  // A header of inputs may come first. A file that does not parse is for GitLab to report.
  const document = parseAllDocuments(pipeline, { logLevel: "silent", merge: true }).at(-1);
  const listed = document?.errors.length === 0 ? recordOf(document.toJS()).stages : undefined;
  const own = Array.isArray(listed)
    ? listed
        .flat()
        .map(String)
        .filter((stage) => !/^\.(pre|post)$/.test(stage))
    : [];
  const choose = (usual: string, other = usual) => (own.includes(usual) ? usual : other);
  return { check: choose("test", own[0]), deploy: choose("deploy", own.at(-1)) };
}

function runtimeOwnerOf(directory: string, packageFile: string): string | undefined {
  if (!existsSync(packageFile)) return undefined;
  const { dependencies, devDependencies } = recordOf(tryParseJson(readTextFile(packageFile)));
  const declared = { ...recordOf(devDependencies), ...recordOf(dependencies) }["talos-stack"];
  const folder = typeof declared === "string" ? /^file:(.*)sdks\/talos-stack\/?$/.exec(declared)?.[1] : undefined;
  const owner = folder === undefined ? directory : resolve(dirname(packageFile), folder);
  return owner === directory ? undefined : owner;
}
