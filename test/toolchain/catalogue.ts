import { debianPackage, condaPackages, goTool, type Installer, npmPackage, talosctlRelease } from "./installers";

export interface Tool {
  /** The program's file name. */
  command: string;
  /** The folder in the cache that holds `bin/<command>`. */
  folder: string;
  /** Ways to install it. The first one whose own program is present is used, and its failure is final. */
  installers: Installer[];
  /** How to tell that a copy on PATH will do. Without it, any copy will. */
  suitable?: { args: string[]; version: string };
}

const kubernetes = (command: string): Tool => ({
  command,
  folder: "kubernetes-1.34.3",
  installers: [condaPackages("etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3")],
});

const fromConda = (command: string, version: string, name = command): Tool => ({
  command,
  folder: `${command}-${version}`,
  installers: [condaPackages(`${name}=${version}`)],
});

const fromNpm = (command: string, version: string, range: string): Tool => ({
  command,
  folder: `${command}-${version}`,
  installers: [npmPackage(command, version)],
  suitable: { args: ["--version"], version: range },
});

const talosctlVersion = ["version", "--client", "--short"];

export const catalogue = {
  pulumi: {
    command: "pulumi",
    folder: "pulumi-3.277.0",
    suitable: { args: ["version"], version: ">=3.277.0 <4" },
    installers: [
      goTool({
        command: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        version: "v3.277.0",
        edits: ["-require=github.com/pulumi/pulumi/sdk/v3@v3.277.0"],
        linkerFlags: "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0",
      }),
    ],
  },
  "talosctl-newer": {
    command: "talosctl",
    folder: "talosctl-1.14.1",
    suitable: { args: talosctlVersion, version: "~1.14.1" },
    installers: [
      goTool({
        command: "github.com/siderolabs/talos/cmd/talosctl",
        version: "v1.14.1",
        edits: [
          "-require=github.com/siderolabs/talos/pkg/machinery@v1.14.1",
          // Talos pins commits of these two that not every module proxy serves.
          "-require=github.com/jsimonetti/rtnetlink/v2@v2.3.0",
          "-replace=github.com/cosi-project/runtime=github.com/cosi-project/runtime@v1.14.1",
        ],
      }),
      talosctlRelease("v1.14.1"),
    ],
  },
  "talosctl-older": {
    command: "talosctl",
    folder: "talosctl-1.12.6",
    suitable: { args: talosctlVersion, version: "~1.12.6" },
    installers: [condaPackages("talosctl=1.12.6"), talosctlRelease("v1.12.6")],
  },
  // From 3.6 on, etcdctl cannot restore a snapshot.
  etcd: { ...kubernetes("etcd"), suitable: { args: ["--version"], version: "3.4 || 3.5" } },
  etcdctl: { ...kubernetes("etcdctl"), suitable: { args: ["version"], version: "3.4 || 3.5" } },
  "kube-apiserver": kubernetes("kube-apiserver"),
  kubectl: kubernetes("kubectl"),
  helm: fromConda("helm", "4.2.0", "kubernetes-helm"),
  sops: fromConda("sops", "3.13.1", "go-sops"),
  rclone: { ...fromConda("rclone", "1.73.3"), suitable: { args: ["version"], version: ">=1.69" } },
  actionlint: fromConda("actionlint", "1.7.12"),
  shellcheck: fromConda("shellcheck", "0.11.0"),
  node24: { ...fromConda("node", "24.16.0", "nodejs"), suitable: { args: ["--version"], version: "24" } },
  registry: { command: "docker-registry", folder: "docker-registry-2", installers: [debianPackage("docker-registry")] },
  pnpm: fromNpm("pnpm", "10.34.10", ">=10"),
  "pnpm-12": fromNpm("pnpm", "12.31.0", "12"),
  "npm-12": fromNpm("npm", "12.2.3", "12"),
  yarn: fromNpm("yarn", "1.22.22", "1"),
  "yarn-berry": {
    ...fromNpm("yarn", "4.18.1", ">=4"),
    installers: [npmPackage("@yarnpkg/cli-dist", "4.18.1")],
  },
  bun: fromNpm("bun", "1.5.0", ">=1.2"),
} satisfies Record<string, Tool>;

export type ToolName = keyof typeof catalogue;
