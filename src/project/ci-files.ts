import { posix } from "node:path";
import { shortStackName } from "../runtime/support/project";
import { withoutV } from "../runtime/support/versions";
import { NEWEST_TALOS } from "../runtime/talos/support-matrix";
import { type Answers, hasOwnProgram, type Platform } from "./answers";
import { bucketLoginOf, schemeOf } from "./bucket-login";
import type { Layout } from "./layout";
import { qualifiedStack } from "./next-steps";
import { commandsOf } from "./package-managers";
import type { ProjectFile } from "./plan";
import { render } from "./templates";

export const CI_DIRECTORY = "sdks/talos-stack-ci";
export const GITLAB_INCLUDE = `${CI_DIRECTORY}/gitlab.yml`;
const GITLAB_DEPLOY = `${CI_DIRECTORY}/gitlab-deploy.yml`;

/** What CI installs unless talos-stack.json pins another: the releases that the tests run. */
export const CI_TOOLS = { pulumi: "v3.277.0", helm: "v4.2.0", rclone: "v1.73.3" };

/** With a space, which no stack's name has. */
const ALL_STACKS = "all stacks";

const BACKEND_SECRETS: Record<string, string[]> = {
  s3: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
  gs: ["GOOGLE_CREDENTIALS"],
  azblob: ["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY"],
  postgres: ["PGPASSWORD"],
  file: [],
};

const PLATFORM_SECRETS: Record<Platform, string[]> = {
  metal: [],
  hcloud: ["HCLOUD_TOKEN"],
  proxmox: ["PROXMOX_VE_ENDPOINT", "PROXMOX_VE_API_TOKEN"],
};

/** The pipeline. Its logic is in two scripts, so that both services, and a laptop, run the same steps. */
export function ciFiles(answers: Answers, layout: Layout): ProjectFile[] {
  if (answers.ci === "none") return [];
  const values = valuesOf(answers, layout);
  const file = (path: string, template: string) => ({ path, content: render(`ci/${template}`, values) });
  const scripts = ["setup.sh", "job.sh"].map((name) => ({
    ...file(`${CI_DIRECTORY}/${name}`, name),
    executable: true,
  }));
  if (answers.ci === "gitlab") {
    const pipeline = layout.hasOwnGitlabPipeline ? GITLAB_INCLUDE : ".gitlab-ci.yml";
    return [...scripts, file(pipeline, "gitlab/pipeline.yml"), file(GITLAB_DEPLOY, "gitlab/deploy.yml")];
  }
  const workflows = ["preview", "deploy", "drift", "backup"].map((job) =>
    file(`${layout.toRepository}.github/workflows/${values.id}-${job}.yml`, `github/${job}.yml`),
  );
  return [...scripts, ...workflows];
}

/** The secrets that the pipeline must be given. */
export function requiredSecrets(answers: Answers): string[] {
  const ofBackend = selfManagedSecrets(answers);
  const login = ofBackend
    ? ["PULUMI_CONFIG_PASSPHRASE", ...ofBackend]
    : answers.organization
      ? []
      : ["PULUMI_ACCESS_TOKEN"];
  return [...new Set([...login, ...PLATFORM_SECRETS[answers.platform], ...answers.ciSecrets])];
}

function selfManagedSecrets(answers: Answers): string[] | undefined {
  return bucketLoginOf(answers)?.secrets ?? BACKEND_SECRETS[schemeOf(answers.backend)];
}

/** Stacks such as a.b and a-b would share a name, so theirs spell the marks out. */
function passphraseVariable(name: string, names: readonly string[]): string {
  const plain = (stack: string) => stack.toUpperCase().replace(/\W/g, "_");
  const isAmbiguous = names.some((other) => other !== name && plain(other) === plain(name));
  return `PULUMI_CONFIG_PASSPHRASE_${plain(isAmbiguous ? name.replaceAll(".", "_DOT_").replaceAll("-", "_DASH_") : name)}`;
}

/** Jobs for each stack, since the jobs of a matrix have no order. */
function deploysOf(names: readonly string[]) {
  const jobs = names.map((name, index) => {
    // A job's id has no dots. No stack's name starts with a hyphen, so the numbered ones collide with none.
    const suffix = name.includes(".") ? `--${index + 1}-${name.replaceAll(".", "-")}` : `-${name}`;
    return { name, suffix: names.length > 1 ? suffix : "", stackNames: [name] };
  });
  return jobs.map((job, index) => ({ ...job, previous: jobs[index - 1] }));
}

function valuesOf(answers: Answers, { location, packageLocation, gitlabStages }: Layout) {
  const { packageManager, organization, origin } = answers;
  const { frozenInstall, noScripts, npmPackage } = commandsOf(packageManager);
  const prefix = location === "." ? "" : `${location}/`;
  const hasOwnPassphrases = answers.stacks.length > 1 && selfManagedSecrets(answers) !== undefined;
  const stacks = answers.stacks.map((stack) => {
    const name = shortStackName(stack);
    const passphrase = passphraseVariable(name, answers.stacks.map(shortStackName));
    return { name, qualified: qualifiedStack(stack, organization), passphrase: hasOwnPassphrases && passphrase };
  });
  // GitLab hands a job every variable. GitHub hands over those that are named, and an unset one is empty.
  const ifSet = [
    ...stacks.flatMap(({ passphrase }) => passphrase || []),
    ...(origin === "migrated" ? [] : ["TALOS_STACK_PASSPHRASE", "TALOS_BUNDLE_URL"]),
    "TALOS_RCLONE_CONFIG",
  ];
  const optionalSecrets = answers.ci === "github" ? ifSet : [];
  const bucket = bucketLoginOf(answers);
  const logsInWithOidc = answers.ci === "gitlab" && organization !== undefined;
  const stackNames = stacks.map(({ name }) => name);
  const values = {
    ...answers,
    backend: answers.backend,
    organization,
    // One repository may hold several projects.
    id: ["talos", ...(prefix.match(/\w+/g) ?? [])].join("-"),
    titleSuffix: prefix && ` (${location})`,
    location,
    dottedLocation: `./${location}`,
    prefix,
    watchedPaths: packageLocation === "." ? undefined : [`${packageLocation}/**/*`],
    backupFiles: posix.join(location, "backups/**/*.age"),
    snapshotFiles: posix.join(location, "backups/**/*-before-*.age"),
    summaryFile: posix.join(location, "talos-summary.md"),
    childFile: posix.join(location, "talos-deploy.yml"),
    gitlabDeployFile: posix.join("/", location, GITLAB_DEPLOY),
    topPackageLocation: `:(top,literal)${packageLocation === "." ? "" : packageLocation}`,
    stages: gitlabStages,
    hasFullPreview: answers.pullRequests === "preview",
    githubRunners: answers.runners.length > 0 ? answers.runners : "ubuntu-latest",
    stacks,
    stackNames,
    hasSeveralStacks: stacks.length > 1,
    allStacks: ALL_STACKS,
    stackChoices: [ALL_STACKS, ...stackNames],
    hasOwnPassphrases,
    secrets: [...new Set([...requiredSecrets(answers), ...optionalSecrets])],
    bucket,
    logsInWithOidc,
    needsIdToken: organization !== undefined || bucket !== undefined,
    hasSpec: origin !== "migrated",
    newestTalos: NEWEST_TALOS,
    pulumiVersion: CI_TOOLS.pulumi,
    pulumiImageTag: withoutV(CI_TOOLS.pulumi),
    helmVersion: CI_TOOLS.helm,
    rcloneVersion: CI_TOOLS.rclone,
    managerPackage: npmPackage,
    installCommand: hasOwnProgram(answers) ? frozenInstall : `${frozenInstall} ${noScripts}`,
  };
  return { ...values, deploys: deploysOf(stackNames).map((deploy) => ({ ...values, ...deploy })) };
}
