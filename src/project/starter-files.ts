import type { Spec } from "../runtime/spec/schema";
import { minorOf } from "../runtime/support/versions";
import { OLDEST_PULUMI } from "../runtime/talos/support-matrix";
import type { Answers, Platform } from "./answers";
import { sortedByKey } from "./json-edit";
import { firstSteps, joiningSteps } from "./next-steps";
import { readOwnFile } from "./own-package";
import { commandsOf, YARN_BERRY } from "./package-managers";
import { jsonFile, type ProjectFile } from "./plan";
import { PROJECT_DEPENDENCIES } from "./runtime-package";
import { render } from "./templates";

export const PLATFORM_SDKS: Record<Platform, Record<string, string>> = {
  metal: {},
  hcloud: { "@pulumi/hcloud": "^1.41.0" },
  proxmox: { "@muhlba91/pulumi-proxmoxve": "^8.6.0" },
};

const TOKEN_CHART = "charts/hcloud-token";

type StarterSpec = Pick<Spec, "name" | "contract" | "cni"> & Partial<Pick<Spec, "releases">>;

/** The files of a new project that are written once and then belong to the user, but for the spec. */
export function starterFiles(
  spec: StarterSpec,
  answers: Answers,
  devDependencies: Record<string, string>,
): ProjectFile[] {
  const { name } = spec;
  const { exec, program } = commandsOf(answers.packageManager);
  const values = {
    ...answers,
    name,
    exec,
    run: `${program} run`,
    cli: `${exec} talos-stack`,
    oldestPulumi: OLDEST_PULUMI,
    joiningSteps: joiningSteps(answers),
    firstSteps: firstSteps(answers),
  };
  const rendered = (path: string, template = path) => ({ path, content: render(`stack/${template}`, values) });
  return [
    rendered("Pulumi.yaml"),
    { path: "index.ts", content: readOwnFile(`templates/stack/${answers.platform}/index.ts`) },
    rendered("patches/README.md", "patches-README.md"),
    ...(answers.platform === "hcloud" ? [...privateNetworkPatches(spec), ...cloudControllerFiles(spec)] : []),
    rendered("README.md"),
    jsonFile("package.json", packageJson(name, answers, devDependencies)),
    rendered("tsconfig.json"),
    rendered("tsconfig.pulumi.json"),
    // npm leaves a file named .gitignore out of the package.
    rendered(".gitignore", "gitignore"),
    rendered(".gitattributes", "gitattributes"),
  ];
}

function privateNetworkPatches({ contract, cni }: StarterSpec): ProjectFile[] {
  const values = { hasKubeDocuments: minorOf(contract) >= 14, hasFlannel: cni === "flannel" };
  return ["all", "controlplane"].map((folder) => ({
    path: `patches/${folder}/10-private-network.yaml`,
    content: render(`stack/hcloud/${folder}.yaml`, values),
  }));
}

/** Not for a spec of the user's that lacks the controller, whose nodes would wait for it for good. */
function cloudControllerFiles({ contract, releases = [] }: StarterSpec): ProjectFile[] {
  if (!releases.some(({ chart }) => chart === `./${TOKEN_CHART}`)) return [];
  const patch = render("stack/hcloud/cloud-controller.yaml", { hasKubeDocuments: minorOf(contract) >= 14 });
  const chart = ["Chart.yaml", "templates/secret.yaml"].map((file) => `${TOKEN_CHART}/${file}`);
  return [
    { path: "patches/all/20-cloud-controller.yaml.tpl", content: patch },
    ...chart.map((path) => ({ path, content: readOwnFile(`templates/stack/hcloud/${path}`) })),
  ];
}

function packageJson(name: string, { platform, packageManager }: Answers, devDependencies: Record<string, string>) {
  return {
    // Yarn cannot tell a project named talos-stack from the runtime.
    name: name.toLowerCase().replace(/^talos-stack$/, "talos-stack-cluster"),
    private: true,
    packageManager: packageManager === "yarn-berry" ? YARN_BERRY : undefined,
    scripts: {
      typecheck: "tsc --noEmit",
      validate: "talos-stack validate",
      backup: "talos-stack backup",
      restore: "talos-stack restore",
    },
    dependencies: sortedByKey({ ...PROJECT_DEPENDENCIES, ...PLATFORM_SDKS[platform], "@pulumi/pulumi": pulumiRange() }),
    // Pulumi cannot load TypeScript 7.
    devDependencies: sortedByKey({ "@types/node": "^20.19.0", typescript: "~5.9.3", ...devDependencies }),
    // Yarn would give the other Pulumi packages an SDK of their own: the newest, even where Node cannot run it.
    resolutions: packageManager.startsWith("yarn") ? { "@pulumi/pulumi": pulumiRange() } : undefined,
  };
}

/** Later SDKs need Node 22, and only npm picks a release by the Node that runs it. */
export function pulumiRange(): string {
  return parseInt(process.versions.node) < 22 ? "~3.248.0" : "^3.248.0";
}
