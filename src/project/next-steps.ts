import { shellWord } from "../runtime/support/shell";
import type { Answers, Platform } from "./answers";
import { commandsOf } from "./package-managers";

const PLATFORM_STEPS: Record<Platform, string[]> = {
  metal: [],
  hcloud: [
    "export HCLOUD_TOKEN=TOKEN",
    "pulumi config set --secret clusterToken         # another API token, for the cluster's own controllers",
    "pulumi config set --path 'adminCidrs[0]' CIDR   # where you and CI connect from",
  ],
  proxmox: ["export PROXMOX_VE_ENDPOINT=URL PROXMOX_VE_API_TOKEN=TOKEN"],
};

const loginStep = (backend?: string) => (backend ? `pulumi login ${shellWord(backend)}` : "pulumi login");

/** The commands that take a fresh clone to a stack that exists. */
export function joiningSteps({ packageManager, stacks, backend, organization }: Answers): string[] {
  const { exec, frozenInstall, noScripts } = commandsOf(packageManager);
  return [
    `${frozenInstall} ${noScripts}`,
    loginStep(backend),
    `pulumi stack select ${qualifiedStack(stacks[0]!, organization)}`,
    `${exec} talos-stack doctor`,
  ];
}

/** The commands that take an installed project to a running cluster. */
export function firstSteps({ packageManager, platform, stacks, backend, organization }: Answers): string[] {
  const cli = `${commandsOf(packageManager).exec} talos-stack`;
  return [
    `${cli} doctor`,
    `${cli} validate`,
    loginStep(backend),
    `pulumi stack init ${qualifiedStack(stacks[0]!, organization)}`,
    ...PLATFORM_STEPS[platform],
    "pulumi up",
    `${cli} kubeconfig --output kubeconfig`,
  ];
}

export function qualifiedStack(stack: string, organization?: string): string {
  return organization && !stack.includes("/") ? `${organization}/${stack}` : stack;
}
