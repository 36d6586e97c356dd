import { existsSync } from "node:fs";
import { join } from "node:path";
import { findUp } from "../runtime/support/files";
import { type Answers, hasOwnProgram } from "./answers";
import { GITLAB_INCLUDE } from "./ci-files";
import { ciSetupNotes, needsSetUp } from "./ci-setup-notes";
import type { Layout } from "./layout";
import { PACKAGE_ROOT, readOwnFile } from "./own-package";
import type { ProjectFile } from "./plan";
import { PLATFORM_SDKS } from "./starter-files";
import { render } from "./templates";

const PNPM_SETTINGS = "pnpm-workspace.yaml";
/** esbuild comes with projen's tsx. */
const WITH_INSTALL_SCRIPTS = ["@pulumi/command", "esbuild", "protobufjs"];

const RENOVATE_TEMPLATE = "templates/ci/renovate.json";
const RENOVATE_CONFIGS = ["renovate", ".github/renovate", ".gitlab/renovate", ".renovaterc"]
  .flatMap((name) => [`${name}.json`, `${name}.json5`])
  .concat(".renovaterc");

export interface Companions {
  readonly files: ProjectFile[];
  readonly notes: string[];
}

/** The user's files that an answer calls for when it is first given, and what is then left for the user to do. */
export function companionsOf(answers: Answers, before: Answers | undefined, layout: Layout): Companions {
  const { directory, toRepository, location } = layout;
  const exists = (path: string) => existsSync(join(directory, path));
  const files: ProjectFile[] = [];
  const notes: string[] = [];

  if (answers.packageManager === "yarn-berry" && before?.packageManager !== "yarn-berry") {
    files.push({ path: ".yarnrc.yml", content: render("stack/yarnrc.yml") });
  }
  // Also for a project from before pnpm asked for it. Inside a workspace, that decides.
  if (answers.packageManager === "pnpm" && !hasOwnProgram(answers) && !findUp([PNPM_SETTINGS], directory)) {
    const packages = [...WITH_INSTALL_SCRIPTS, ...Object.keys(PLATFORM_SDKS[answers.platform])].sort();
    files.push({ path: PNPM_SETTINGS, content: render(`stack/${PNPM_SETTINGS}`, { packages }) });
  }
  if (before && answers.packageManager !== before.packageManager) {
    notes.push(
      `Delete the lock file of ${before.packageManager}, and any packageManager field for it in package.json.`,
    );
  }
  if (
    answers.ci === "github" &&
    answers.runners.length > 0 &&
    (before?.ci !== "github" || before.runners.length === 0)
  ) {
    files.push({
      path: `${toRepository}.github/actionlint.yaml`,
      content: render("ci/github/actionlint.yaml", answers),
    });
  }
  if (before?.projen && !answers.projen) {
    notes.push("Delete .projenrc.ts, .projen/, sdks/create-talos-stack-*.tgz and their devDependencies.");
  }
  if (answers.ci !== "none" && answers.ci !== before?.ci) {
    const renovate = RENOVATE_CONFIGS.find((name) => exists(toRepository + name));
    if (!renovate) files.push({ path: `${toRepository}renovate.json`, content: readOwnFile(RENOVATE_TEMPLATE) });
    else if (!before || before.ci === "none") {
      notes.push(`${renovate} was there already. The rules for Talos are in ${join(PACKAGE_ROOT, RENOVATE_TEMPLATE)}.`);
    }
    if (answers.ci === "github" && toRepository) notes.push(`The workflows are in ${toRepository}.github/workflows.`);
    if (answers.ci === "gitlab" && layout.hasOwnGitlabPipeline) {
      const include = join("/", location, GITLAB_INCLUDE);
      notes.push(`Add to the repository's .gitlab-ci.yml: include: [{ local: ${JSON.stringify(include)} }]`);
    }
  }
  if (answers.ci !== "none" && needsSetUp(answers, before)) {
    notes.push(...ciSetupNotes(answers));
  }
  return { files: files.filter(({ path }) => !exists(path)), notes };
}
