// The patches that make contract 1.14 mean what the former contract did: they turn its own new defaults off, and
// bring back the sections that have to stay in the older layout. Workers refuse some of that, so there are two.
import { minorOf } from "../../support/versions";
import { placesOf } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import { planNodes } from "../node-plan";
import type { Spec } from "../schema";
import { vlanOf } from "../vip-vlan";

/** It sorts before the usual names, so that the project's own patches apply on top of it. */
export const DEFAULTS_NAME = "0-contract-defaults.yaml";

/** A document takes the place of each of these as a whole. So one field without a successor keeps all of it back. */
export const WHOLE_SECTIONS = ["kubelet", "apiServer", "controllerManager", "scheduler", "proxy"] as const;
export type Section = (typeof WHOLE_SECTIONS)[number];

/** The documents that Talos refuses beside the section, or that would win over it. */
export function kindsKeptBy(section: Section): string[] {
  const others: Partial<Record<Section, SettingName[]>> = {
    kubelet: ["credentialProviders"],
    apiServer: ["authorizers"],
  };
  return [section, ...(others[section] ?? [])].map((name) => placesOf(name)[0]![0]!);
}

export interface DefaultsInput {
  /** Of every stack, under the former contract. */
  readonly specs: readonly Spec[];
  /** Each section that stays, with the field that keeps it back. */
  readonly sections: ReadonlyMap<Section, string>;
  /** One of the project's patches has a VolumeConfig for EPHEMERAL. */
  readonly hasEphemeral: boolean;
}

const HEADING = `# talos-stack upgrade-contract wrote this, so that the move to contract v1.14 changes nothing.
# Once every node has moved, delete the pieces that you want one at a time, each with a pulumi up.
`;
const VERSION = "${cluster.kubernetesVersion}";

const document = (kind: string, body: string) => `apiVersion: v1alpha1\nkind: ${kind}\n${body}\n`;
const deleted = (kind: string, name?: string) => document(kind, `${name ? `name: ${name}\n` : ""}$patch: delete`);
const about = (comment: string, text: string) => `${comment.replace(/^/gm, "# ")}\n${text}`;
const indented = (text: string) => text.replace(/^(?=.)/gm, "  ");

/** Undefined where the stacks differ, since they share the patches. */
function shared<T>(values: readonly T[]): T | undefined {
  return new Set(values.map((value) => JSON.stringify(value))).size === 1 ? values[0] : undefined;
}

/** By the folder of `patches/`, each with its file name. */
export function defaultsPatches(input: DefaultsInput): Record<"all" | "controlplane", { name: string; text: string }> {
  const named = (pieces: readonly (string | false)[]) => {
    const text = HEADING + "\n" + pieces.filter(Boolean).join("---\n");
    return { name: text.includes(VERSION) ? `${DEFAULTS_NAME}.tpl` : DEFAULTS_NAME, text };
  };
  return { all: named(forAll(input)), controlplane: named(forControlPlanes(input)) };
}

const stays = (section: Section, cause: string) =>
  `${placesOf(section).at(-1)!.join(".")} stays in the older layout, for ${cause}. Keep this while a patch has that.`;

const isUpTo = ({ specs }: DefaultsInput, minor: number) => specs.every(({ contract }) => minorOf(contract) <= minor);

function forAll(input: DefaultsInput): (string | false)[] {
  const kubelet = input.sections.get("kubelet");
  return [
    about(
      "Runs the container runtime, the kubelet and all pods in namespaces of their own. It needs a reboot.",
      deleted("SecurityProfileConfig"),
    ),
    about("Trims the file systems every week.", deleted("FilesystemTrimConfig")),
    about(
      "Mounts /var with nosuid and nodev.",
      input.hasEphemeral
        ? deleted("VolumeConfig", "EPHEMERAL")
        : document("VolumeConfig", "name: EPHEMERAL\nmount:\n  secure: false"),
    ),
    isUpTo(input, 7) &&
      about(
        "Sends the queries of CoreDNS to the node's own resolver.",
        document("ResolverConfig", "hostDNS:\n  forwardKubeDNSToHost: false"),
      ),
    ...(kubelet
      ? [
          about(stays("kubelet", kubelet), deleted("KubeletConfig")),
          `machine:
  kubelet:
    image: ghcr.io/siderolabs/kubelet:${VERSION}
    defaultRuntimeSeccompProfileEnabled: true
    disableManifestsDirectory: true
`,
        ]
      : []),
  ];
}

function forControlPlanes(input: DefaultsInput): (string | false)[] {
  const { specs, sections } = input;
  const kept = WHOLE_SECTIONS.filter((section) => section !== "kubelet" && sections.has(section));
  const sans = shared(specs.map(({ extraSANs }) => extraSANs)) ?? [];
  const ofSpec: Partial<Record<Section, string | false>> = {
    apiServer: sans.length > 0 && `# The spec's extraSANs no longer reach this.\ncertSANs: ${JSON.stringify(sans)}\n`,
    proxy: specs.every(({ cni }) => cni === "cilium") && "disabled: true\n",
  };
  const sectionOf = (section: Section) => {
    const component = section === "apiServer" ? "apiserver" : section.replace("Manager", "-manager");
    return `${section}:\n${indented(`image: registry.k8s.io/kube-${component}:${VERSION}\n${ofSpec[section] || ""}`)}`;
  };
  const fields = vipDhcp(input) + (kept.length > 0 ? `cluster:\n${indented(kept.map(sectionOf).join(""))}` : "");
  return [
    ...(sections.has("apiServer")
      ? []
      : [
          about(
            "Probes the API server, which has to answer /livez, /readyz and /healthz without a login for that.\n" +
              "Delete this document together with the next.",
            document("KubeAPIServerConfig", "startupProbes: false"),
          ),
          document("KubeAuthenticationConfig", "configuration:\n  anonymous:\n    enabled: false"),
        ]),
    isUpTo(input, 7) &&
      about(
        "Keeps external load balancers away from the control planes.",
        document(
          "KubeNodeConfig",
          "labels:\n  node.kubernetes.io/exclude-from-external-load-balancers:\n    $patch: delete",
        ),
      ),
    ...kept.flatMap((section) => [
      about(stays(section, sections.get(section)!), deleted(kindsKeptBy(section)[0]!)),
      ...(section === "apiServer"
        ? [
            deleted("KubeAuthenticationConfig"),
            ...["node", "rbac"].map((name) => deleted("KubeAuthorizerConfig", name)),
          ]
        : []),
    ]),
    fields,
  ];
}

/** Up to contract 1.11 the spec's VIP named its link, whose DHCP then sends no client id, as the default one does. */
function vipDhcp(input: DefaultsInput): string {
  const linksOf = (spec: Spec) =>
    planNodes(spec)
      .filter(({ role }) => role === "controlplane")
      .map(({ vipLink = spec.vip?.link, patches }) => (spec.vip && !vlanOf(vipLink!, patches) ? vipLink : undefined));
  const link = isUpTo(input, 11) && shared(input.specs.flatMap(linksOf));
  if (!link) return "";
  return about(
    "Asks DHCP with the MAC address as a client id, which may give the node another lease.",
    `machine:\n  network:\n    interfaces:\n      - interface: ${JSON.stringify(link)}\n        dhcp: true\n`,
  );
}
