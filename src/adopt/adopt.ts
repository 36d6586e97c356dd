import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type Answers, mergeAnswers, resolveAnswers } from "../project/answers";
import { createProject, planProject, type ProjectPlan, requireEmptyDirectory } from "../project/create";
import { qualifiedStack } from "../project/next-steps";
import { commandsOf, install, requirePackageManager } from "../project/package-managers";
import { describePlan } from "../project/plan";
import { endpointOf } from "../runtime/spec/node-plan";
import type { Spec } from "../runtime/spec/schema";
import { InputError, messageOf } from "../runtime/support/errors";
import { findUp, MIB, readTextOrStdin } from "../runtime/support/files";
import { canonicalHost, isHost } from "../runtime/support/hosts";
import { shellWord } from "../runtime/support/shell";
import { routeTo } from "../runtime/talos/node";
import { expiryOf } from "../runtime/talos/pki/certificate";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import { isDueForRenewal } from "../runtime/talos/pki/stored-credentials";
import { checkPulumiVersion } from "../runtime/tools/pulumi/cli";
import { findTalosctl } from "../runtime/tools/talosctl/binary";
import { readClusterKeys } from "../runtime/tools/talosctl/secrets-file";
import { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { carriedCredentials, type OldCredentials, renewalNotes } from "./founded-entries";
import { inspectCluster } from "./inspect-cluster";
import { readOwnPatches } from "./keep/read";
import { RELEASE_FILE, releaseSteps } from "./release-steps";
import { Sealing } from "./sealing";
import { type Seed, seedStack } from "./seed-stack";
import { readSourceStack } from "./source-stack";
import { layOut } from "./spec-files";
import { readTerraformSource, TERRAFORM_RELEASE_FILE } from "./terraform-state";

export interface AdoptFlags {
  readonly secrets?: string;
  readonly talosconfig?: string;
  readonly fromStack?: string;
  readonly fromTerraform?: string;
  readonly source?: string;
  readonly keep?: string;
  readonly node?: string[];
  readonly without?: string[];
  readonly projectName?: string;
  readonly secretsProvider?: string;
  readonly plainCredentials?: boolean;
  readonly install: boolean;
  readonly git: boolean;
  readonly dryRun?: boolean;
}

const progress = (line: string) => void process.stderr.write(`${line}\n`);

export async function adopt(
  givenDirectory: string | undefined,
  flags: AdoptFlags,
  givenAnswers: Partial<Answers>,
): Promise<void> {
  const routes = checkFlags(flags);
  if (givenDirectory) requireEmptyDirectory(resolve(givenDirectory));
  const answers = { ...givenAnswers, origin: "adopted" as const };
  resolveAnswers(mergeAnswers({}, answers));
  const [binary] = await Promise.all([
    findTalosctl(),
    flags.dryRun && !flags.fromStack ? undefined : checkPulumiVersion(),
  ]);
  const talosctl = new Talosctl(binary);

  const own = flags.keep === undefined ? undefined : await readOwnPatches(flags.keep);
  const source = await readSource(
    flags,
    routes.map(({ address }) => address),
  );
  const keyFile = flags.secrets ?? flags.talosconfig;
  const keys = keyFile ? await readClusterKeys(talosctl, keyFile) : source?.keys;
  if (!keys)
    throw new InputError(
      "The state holds no secrets and no client configuration. Add --secrets FILE or --talosconfig FILE.",
    );
  talosctl.masker.addData(keys.bundle);
  progress("Reading the cluster. Nothing is sent to a node.");
  const hints = { routes, remembered: source?.routes, without: (flags.without ?? []).map(canonicalHost) };
  const derived = await inspectCluster(talosctl, keys, hints, { ...source?.inherited, patches: own });
  const { spec, bundle } = derived;
  const { specText, files, notes } = await layOut(derived, new Sealing({ ...flags, sops: sopsRulesFor(flags.keep) }));
  const credentials = credentialsFor(bundle, spec, source?.handedOut);

  // One backend cannot hold the old and the new stack under the same two names.
  const project = flags.projectName ?? (source?.project === spec.name ? `${spec.name}-talos` : spec.name);
  const plan = await planProject({
    directory: givenDirectory ?? spec.name,
    answers,
    specText,
    projectName: project,
    patches: [...files, ...(source ? [source.release] : [])],
    talosctl: binary.version,
  });
  const proof = `The spec and ${files.filter(({ path }) => path.startsWith("patches/")).length} patch file(s) render to the live config of all ${Object.keys(spec.nodes).length} node(s).`;
  if (flags.dryRun) {
    process.stdout.write([specText, proof, "", ...describePlan(plan.changes), ""].join("\n"));
  } else {
    const stack = qualifiedStack(plan.answers.stacks[0]!, plan.answers.organization);
    const installed = await create(
      plan,
      stack,
      { project, spec, bundle, credentials, talosctlVersion: binary.version },
      flags,
    );
    process.stdout.write(
      summary(
        plan,
        `Adopted cluster ${spec.name} as stack ${stack}, in ${plan.directory}.\n${proof}`,
        installed,
        source?.release.path,
      ),
    );
  }
  for (const note of [...notes, ...derived.notes, ...renewalNotes(credentials), ...plan.notes])
    progress(`note: ${note}`);
}

/** What the tool that has the cluster now knows of it, and the page on how to make that tool let go. */
async function readSource({ fromStack, fromTerraform, source = "." }: AdoptFlags, addresses: readonly string[]) {
  if (fromStack) {
    const stack = await readSourceStack(fromStack, resolve(source), addresses);
    return { ...stack, release: { path: RELEASE_FILE, content: releaseSteps(stack) } };
  }
  if (!fromTerraform) return undefined;
  const label = fromTerraform === "-" ? "The input" : fromTerraform;
  const text = await readTextOrStdin(fromTerraform, { label, limit: 256 * MIB });
  const state = readTerraformSource(text, label, addresses);
  return { ...state, project: undefined, release: { path: TERRAFORM_RELEASE_FILE, content: state.releaseSteps } };
}

function checkFlags({ secrets, talosconfig, fromStack, fromTerraform, source, node = [], projectName }: AdoptFlags) {
  if (fromTerraform === "-" && (secrets ?? talosconfig) === "-")
    throw new InputError("Only one file can be read from stdin.");
  if (!secrets && !talosconfig && !fromStack && !fromTerraform) {
    throw new InputError(
      "Say how to reach the cluster: --secrets FILE with --node ADDRESS, --talosconfig FILE, --from-terraform FILE, or --from-stack NAME.",
    );
  }
  if (source && !fromStack) throw new InputError("--source goes with --from-stack.");
  if (source && !existsSync(source)) throw new InputError(`--source ${source} does not exist.`);
  if (projectName !== undefined && !/^\w[\w.-]{0,99}$/.test(projectName)) {
    throw new InputError("--project-name takes up to 100 letters, digits, dots, hyphens and underscores.");
  }
  const invalid = node.find((text) => !isHost(routeTo(text).address));
  if (invalid !== undefined) throw new InputError(`--node ${invalid} is not an IP address or a DNS name.`);
  return node.map(routeTo);
}

/** The nearest .sops.yaml above the files that are kept. */
function sopsRulesFor(keep: string | undefined) {
  if (keep === undefined) return undefined;
  const folder = statSync(keep).isDirectory() ? resolve(keep) : dirname(resolve(keep));
  const config = findUp([".sops.yaml"], folder);
  return config ? { config, folder } : undefined;
}

/** An old Talos certificate that is due would have the first up renew the kubeconfig along with it. */
function credentialsFor(bundle: SecretsBundle, spec: Spec, { talos, ...rest }: OldCredentials = {}) {
  const lasting = talos && lasts(talos.crt) ? talos : undefined;
  return carriedCredentials(bundle, spec.name, endpointOf(spec), { talos: lasting, ...rest });
}

function lasts(crt: string): boolean {
  try {
    return !isDueForRenewal(expiryOf(crt));
  } catch {
    // The CA issues a new one, so an unreadable one need not stop the adoption.
    return false;
  }
}

/** Leaves the project and its stack, or neither. Gives whether the dependencies are installed. */
async function create(plan: ProjectPlan, stack: string, seed: Seed, flags: AdoptFlags): Promise<boolean> {
  const { directory, answers } = plan;
  if (flags.install) requirePackageManager(answers.packageManager);
  const before = existsSync(directory) ? readdirSync(directory) : undefined;
  await createProject(plan, { install: false, git: flags.git });
  // Where CI will look for the stack, whichever backend this machine is logged in to.
  if (answers.backend) process.env.PULUMI_BACKEND_URL = answers.backend;
  await seedStack({ directory, stack }, seed, flags.secretsProvider).catch((error: unknown) => {
    const made = before ? readdirSync(directory).filter((name) => !before.includes(name)) : [""];
    made.forEach((name) => rmSync(join(directory, name), { recursive: true, force: true }));
    throw error;
  });
  if (!flags.install) return false;
  return install(directory, answers.packageManager, { ignoreScripts: true }).then(
    () => true,
    (error: unknown) => (progress(`warning: ${messageOf(error)}`), false),
  );
}

function summary({ directory, answers }: ProjectPlan, lead: string, installed: boolean, releaseFile?: string): string {
  const { program, exec } = commandsOf(answers.packageManager);
  const path = relative(process.cwd(), directory);
  const steps = [
    ...(path ? [`cd ${shellWord(/^(\.\.|-)/.test(path) ? directory : path)}`] : []),
    ...(installed ? [] : [`${program} install`]),
    ...(answers.backend ? [`pulumi login ${shellWord(answers.backend)}`] : []),
    `${exec} talos-stack diff`,
    "pulumi up   # it lists each node as a create, and sends it nothing",
  ];
  const release = releaseFile
    ? [
        "",
        `Then follow ${releaseFile}. Until then, do not update or destroy the old resources: their deletes can wipe the nodes.`,
      ]
    : [];
  return [lead, "", "Next:", ...steps.map((step) => `  ${step}`), ...release, ""].join("\n");
}
