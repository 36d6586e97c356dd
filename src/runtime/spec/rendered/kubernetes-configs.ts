// Kubernetes's own configuration inside a machine config, which Talos passes on unread.
import { listOf, mapOf, recordsOf } from "../../support/json";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOf } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import type { ConfigFinding, Rendering } from "./finding";

export function* kubernetesFindings({ config }: Rendering): Iterable<ConfigFinding> {
  yield* duplicates(config);
  yield* missingDocuments(config);
}

/** A list whose entries have names, which the newer layout keeps as one document each. */
const entriesOf = (config: MachineConfig, setting: SettingName) => [
  ...recordsOf(config.list(setting)),
  ...config.documentsOf(setting).map(([, document]) => document),
];

interface UniqueList {
  readonly setting: SettingName;
  /** One entry, as in "the exempt namespace". */
  readonly what: string;
  readonly harm: string;
  readonly read: (config: MachineConfig) => unknown[];
}

const API_SERVER = "kube-apiserver exits";
const exempt = (key: string, what: string): UniqueList => ({
  setting: "admissionPlugins",
  what: `PodSecurity's exempt ${what}`,
  harm: API_SERVER,
  read: (config) =>
    entriesOf(config, "admissionPlugins")
      .filter(({ name }) => name === "PodSecurity")
      .flatMap(({ configuration }) => listOf(mapOf(mapOf(configuration).exemptions)[key])),
});
const mounts = (setting: SettingName, component: string): UniqueList => ({
  setting,
  what: "the mountPath",
  harm: `the pod of ${component} is not valid`,
  read: (config) => recordsOf(config.list(setting)).map(({ mountPath }) => mountPath),
});

const UNIQUE_LISTS: readonly UniqueList[] = [
  exempt("namespaces", "namespace"),
  exempt("runtimeClasses", "runtime class"),
  exempt("usernames", "user"),
  {
    setting: "authorizers",
    what: "the authorizer",
    harm: API_SERVER,
    read: (config) => entriesOf(config, "authorizers").map(({ name }) => name),
  },
  {
    setting: "authorizers",
    what: "the type of authorizer",
    harm: API_SERVER,
    read: (config) => entriesOf(config, "authorizers").flatMap(({ type }) => (type === "Webhook" ? [] : type)),
  },
  {
    setting: "authentication",
    what: "the issuer",
    harm: API_SERVER,
    read: (config) => recordsOf(config.map("authentication").jwt).map(({ issuer }) => mapOf(issuer).url),
  },
  mounts("apiServerVolumes", "kube-apiserver"),
  mounts("controllerManagerVolumes", "kube-controller-manager"),
  mounts("schedulerVolumes", "kube-scheduler"),
  {
    setting: "schedulerConfig",
    what: "the profile",
    harm: "kube-scheduler exits",
    read: (config) => recordsOf(config.map("schedulerConfig").profiles).map(({ schedulerName }) => schedulerName),
  },
];

const UNIQUE_ON_EVERY_NODE: readonly UniqueList[] = [
  {
    setting: "credentialProviders",
    what: "the credential provider",
    harm: "the kubelet exits",
    read: (config) => recordsOf(config.map("credentialProviders").providers).map(({ name }) => name),
  },
  {
    setting: "registrationTaints",
    what: "the taint",
    harm: "the Node cannot register",
    read: (config) => recordsOf(config.list("registrationTaints")).map(({ key, effect }) => [key, effect].join(":")),
  },
];

/** A patch appends to a list, so one that repeats a default or another patch lists that entry twice. */
function* duplicates(config: MachineConfig): Iterable<ConfigFinding> {
  const lists = [...(config.role === "controlplane" ? UNIQUE_LISTS : []), ...UNIQUE_ON_EVERY_NODE];
  for (const { setting, what, harm, read } of lists) {
    const entries = read(config).filter((entry) => typeof entry === "string");
    for (const value of new Set(entries.filter((entry, index) => entries.indexOf(entry) < index))) {
      yield {
        paths: placesOf(setting),
        value,
        message: `The config lists ${what} ${value} twice, so ${harm}. A patch adds to what Talos, the spec and earlier patches have listed.`,
        fix: `Take ${value} out of this patch.`,
        phrase: `accept ${value} twice`,
      };
    }
  }
}

/** The fields came with defaults. The documents that replace them have none, and need others beside them. */
function* missingDocuments(config: MachineConfig): Iterable<ConfigFinding> {
  if (config.get("clusterNetwork") === undefined) {
    yield {
      paths: placesOf("clusterNetwork"),
      message: "A patch removes the cluster's network, without which Talos starts no kubelet.",
      fix: "Have the patch change only the keys that it needs.",
      phrase: "accept no cluster network",
    };
  }
  if (config.role !== "controlplane") return;
  if (!config.hasDocument("apiServer")) {
    if (!config.hasDocument("authentication")) return;
    const message = "Talos reads KubeAuthenticationConfig only beside a KubeAPIServerConfig.";
    yield {
      paths: placesOf("authentication"),
      message,
      fix: "Configure the API server by that document, or by its flags alone.",
    };
    return;
  }
  const types = entriesOf(config, "authorizers").map(({ type }) => type);
  const lacking = [
    !config.hasDocument("authentication") && {
      setting: "authentication" as const,
      document: "KubeAuthenticationConfig",
      harm: API_SERVER,
      body: "configuration: { anonymous: { enabled: true, conditions: [{ path: /livez }, { path: /readyz }, { path: /healthz }] } }",
    },
    ...["Node", "RBAC"].map(
      (type) =>
        !types.includes(type) && {
          setting: "authorizers" as const,
          document: `KubeAuthorizerConfig of the type ${type}`,
          harm:
            types.length === 0 ? API_SERVER : `${type === "Node" ? "no kubelet" : "no controller or pod"} is let in`,
          body: `name: ${type.toLowerCase()} and type: ${type}`,
        },
    ),
  ];
  for (const { setting, document, harm, body } of lacking.filter((one) => one !== false)) {
    yield {
      paths: placesOf(setting, "apiServer"),
      message: `The config has a KubeAPIServerConfig and no ${document}, so ${harm}.`,
      fix: `Add one with ${body}.`,
      phrase: `accept no ${document}`,
    };
  }
}
